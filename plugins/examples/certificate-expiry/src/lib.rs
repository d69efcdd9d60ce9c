//! A TLS Secret of the release is degraded once its certificate is about to expire.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use shturval_plugin_sdk::health::{Health, Opinion, Scope};
use shturval_plugin_sdk::{Error, Result, Service, Value, export_health, group_and_kind, host};
use x509_cert::Certificate;

const DAY: u64 = 24 * 60 * 60;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Expiry {
    minimum_days: u64,
}

impl Health for Expiry {
    fn scope(&self) -> Scope {
        Scope::OBJECTS
    }

    fn check_object(&self, _: &Service, object: &Value) -> Result<Opinion> {
        let (("", "Secret"), Some(encoded)) = (group_and_kind(object), object["data"]["tls.crt"].as_str()) else {
            return Ok(Opinion::none());
        };
        if encoded.is_empty() {
            return Ok(Opinion::unknown(
                "tls.crt is blank: it is not issued yet, or there is no read grant for Secret",
            ));
        }
        let chain = Certificate::load_pem_chain(&BASE64_STANDARD.decode(encoded)?)?;
        let expiry = chain.iter().map(|certificate| certificate.tbs_certificate.validity.not_after.to_unix_duration());
        let expiry = expiry.min().ok_or(Error::failed("tls.crt holds no certificate"))?;
        let days = expiry.saturating_sub(host::now()).as_secs() / DAY;
        let opinion = match days >= self.minimum_days {
            true => Opinion::healthy(""),
            false => Opinion::degraded(format!("the certificate has {days} days left")),
        };
        Ok(opinion.recheck_after(Duration::from_secs(DAY / 24)))
    }
}

export_health!(Expiry);
