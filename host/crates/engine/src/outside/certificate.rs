//! Reads the certificate that a server shows or a Secret holds. Nothing here verifies one.

use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use serde_json::Value;
use shturval_artifacts::{Credentials, secret_key};
use shturval_sandbox::{Certificate, Failure};
use tokio_rustls::TlsConnector;
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

use super::connect;

/// The one that `host:port` shows to a client that asks for that host.
pub(super) async fn served(address: &str) -> Result<Certificate> {
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    let connector = TlsConnector::from(Arc::new(Credentials::default().tls_config(true)?));
    let handshake = connector.connect(ServerName::try_from(host.to_owned())?, connect::open(address).await?);
    let stream = handshake.await.context("the TLS handshake has failed")?;
    parse(stream.get_ref().1.peer_certificates().and_then(<[_]>::first).context("it shows no certificate")?)
}

/// The one in `tls.crt` of the Secret with this name. None if there is no such Secret.
pub(super) fn stored(secret: Option<&Value>, namespace: &str, name: &str) -> Result<Certificate, Failure> {
    let read = || {
        let pem = secret_key(secret.context("does not exist")?, "tls.crt").context("has no tls.crt")?;
        let first = CertificateDer::from_pem_slice(&pem).ok().and_then(|der| parse(&der).ok());
        first.context("has no PEM certificate in tls.crt")
    };
    read().map_err(|error| Failure::NoAnswer(format!("Secret {namespace}/{name} {error}")))
}

fn parse(der: &[u8]) -> Result<Certificate> {
    let (_, parsed) = X509Certificate::from_der(der).context("its certificate is malformed")?;
    let names = parsed.subject_alternative_name().ok().flatten().into_iter().flat_map(|it| &it.value.general_names);
    let dns_name =
        |name: &GeneralName| if let GeneralName::DNSName(name) = name { Some(name.to_string()) } else { None };
    Ok(Certificate {
        not_before: parsed.validity().not_before.timestamp(),
        not_after: parsed.validity().not_after.timestamp(),
        subject: parsed.subject().to_string(),
        issuer: parsed.issuer().to_string(),
        dns_names: names.filter_map(dns_name).collect(),
    })
}
