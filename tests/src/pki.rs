//! Certificates for the tests' servers, and a client that trusts them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// A certificate authority. Each default one is new, with a key of its own.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Default for Authority {
    fn default() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test authority");
        Self(CertifiedIssuer::self_signed(params, new_key()).unwrap())
    }
}

impl Authority {
    /// Its own certificate, for a client to trust.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for loopback, and its key.
    pub fn issue(&self) -> (String, String) {
        let (params, key) = (CertificateParams::new(["127.0.0.1".into(), "localhost".into()]).unwrap(), new_key());
        (params.signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem())
    }

    /// A certificate that expires after this long, without its key.
    pub fn issue_for(&self, lifetime: Duration) -> String {
        let mut params = CertificateParams::new(["localhost".into()]).unwrap();
        params.not_after = (SystemTime::now() + lifetime).into();
        params.signed_by(&new_key(), &self.0).unwrap().pem()
    }

    /// TLS with a new certificate for loopback. A client's certificate, if one is shown, has to be from this authority.
    pub fn server_config(&self, demands_client_certificate: bool) -> Arc<rustls::ServerConfig> {
        let ((certificate, key), mut roots) = (self.issue(), rustls::RootCertStore::empty());
        roots.add(self.0.der().clone()).unwrap();
        let verifier = rustls::server::WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
        let verifier = if demands_client_certificate { verifier } else { verifier.allow_unauthenticated() };
        let builder =
            rustls::ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
        let (chain, key) =
            (CertificateDer::from_pem_slice(certificate.as_bytes()), PrivateKeyDer::from_pem_slice(key.as_bytes()));
        builder
            .with_client_cert_verifier(verifier.build().unwrap())
            .with_single_cert(vec![chain.unwrap()], key.unwrap())
            .unwrap()
            .into()
    }
}

/// A server's TLS with a certificate that is its own authority, as `openssl req -x509` makes them, and that
/// certificate. It is valid for `name`, until the start of `last_year`.
pub fn self_signed(name: &str, last_year: i32) -> (Arc<rustls::ServerConfig>, String) {
    let (mut params, key) = (CertificateParams::new([name.into()]).unwrap(), new_key());
    (params.is_ca, params.not_after) =
        (IsCa::Ca(BasicConstraints::Unconstrained), rcgen::date_time_ymd(last_year, 1, 1));
    let certificate = params.self_signed(&key).unwrap();
    let builder =
        rustls::ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
    let key = PrivateKeyDer::from_pem_slice(key.serialize_pem().as_bytes()).unwrap();
    let config = builder.with_no_client_auth().with_single_cert(vec![certificate.der().clone()], key).unwrap();
    (config.into(), certificate.pem())
}

/// On P-256, the usual curve.
fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

#[expect(deprecated, reason = "the operator's provider is the only one built")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    let mut provider = rustls::crypto::ring::default_provider();
    // Left to itself, a rustls server turns X25519 down for P-384.
    provider.kx_groups.retain(|group| group.name() != rustls::NamedGroup::secp384r1);
    provider.into()
}

/// An HTTP client that uses no proxy. Trusts this authority alone, or without one any certificate.
pub fn client(authority: Option<&Authority>) -> reqwest::blocking::Client {
    let _ = Arc::unwrap_or_clone(provider()).install_default();
    let trusted = authority.map(|authority| reqwest::Certificate::from_pem(authority.pem().as_bytes()).unwrap());
    let builder = reqwest::blocking::Client::builder().no_proxy().no_gzip().timeout(crate::PATIENCE);
    builder.tls_danger_accept_invalid_certs(trusted.is_none()).tls_certs_only(trusted).build().unwrap()
}
