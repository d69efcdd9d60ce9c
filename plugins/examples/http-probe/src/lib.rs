//! A service is degraded while its own endpoint does not answer with success.

use std::time::Duration;

use shturval_plugin_sdk::health::{Health, Judged, Opinion, Scope};
use shturval_plugin_sdk::host::{self, AccessError};
use shturval_plugin_sdk::{Error, Result, Service, export_health};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Probe {
    url: String,
    period_seconds: Option<u64>,
}

impl Health for Probe {
    fn scope(&self) -> Scope {
        Scope::SERVICE
    }

    fn check_service(&self, _: &Service, _: &[Judged]) -> Result<Opinion> {
        let opinion = match host::http_get(&self.url, &[]) {
            // No opinion, so that the objects' verdicts still count.
            Ok(reply) if (200..300).contains(&reply.status) => Opinion::none(),
            Ok(reply) => Opinion::degraded(format!("the probe got HTTP {}", reply.status)),
            Err(AccessError::Denied(why)) => return Err(Error::failed(why)),
            Err(error) => Opinion::degraded(format!("the probe failed: {}", error.message())),
        };
        Ok(opinion.recheck_after(Duration::from_secs(self.period_seconds.unwrap_or(30))))
    }
}

export_health!(Probe);
