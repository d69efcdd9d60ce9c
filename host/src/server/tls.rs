//! The servers' certificates: files that may be renewed at any time, or a self-signed one.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::TlsAcceptor;

use crate::crypto;

/// The TLS settings of one server. Clients are not asked for a certificate.
#[derive(Clone)]
pub struct Tls(pub(super) TlsAcceptor);

impl Tls {
    /// Serves the certificate in these PEM files.
    /// The files need not exist yet: cert-manager, which makes them, may be among the services to install.
    pub fn from_files(certificate: PathBuf, key: PathBuf, http2: bool) -> Result<Self> {
        let files = Files { certificate, key, last: Mutex::default() };
        if let Err(error) = files.read() {
            tracing::warn!(%error, "no usable certificate at {} yet; its server refuses connections until there is", files.certificate.display());
        }
        Self::new(Arc::new(files), http2)
    }

    pub fn self_signed(http2: bool) -> Result<Self> {
        let made = rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()])?;
        let key = certified(made.cert.pem().as_bytes(), made.signing_key.serialize_pem().as_bytes())?;
        Self::new(Arc::new(SingleCertAndKey::from(key)), http2)
    }

    fn new(resolver: Arc<dyn ResolvesServerCert>, http2: bool) -> Result<Self> {
        let builder = rustls::ServerConfig::builder_with_provider(crypto::provider().into());
        let mut config =
            builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_cert_resolver(resolver);
        config.alpn_protocols = http2.then(|| b"h2".to_vec()).into_iter().chain([b"http/1.1".to_vec()]).collect();
        Ok(Self(Arc::new(config).into()))
    }
}

fn certified(certificate: &[u8], key: &[u8]) -> Result<CertifiedKey> {
    let chain = CertificateDer::pem_slice_iter(certificate).collect::<Result<_, _>>()?;
    Ok(CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(key)?, &crypto::provider())?)
}

/// Read at each handshake. Those are rare, and a renewal needs no watcher.
#[derive(Debug)]
struct Files {
    certificate: PathBuf,
    key: PathBuf,
    /// Serves while the two files do not match, in the middle of a renewal.
    last: Mutex<Option<Arc<CertifiedKey>>>,
}

impl Files {
    fn read(&self) -> Result<CertifiedKey> {
        certified(&std::fs::read(&self.certificate)?, &std::fs::read(&self.key)?)
    }
}

impl ResolvesServerCert for Files {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        let (current, mut last) = (self.read().ok().map(Arc::new), self.last.lock());
        *last = current.or(last.take());
        last.clone()
    }
}
