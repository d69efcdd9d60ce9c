//! TLS settings from credentials. A server's own certificate may be given as `ca.crt`: Go's client, and so Helm, trusts
//! such a certificate as it is, while rustls wants a separate authority above it.

use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use crate::credentials::Credentials;

const BAD_AUTHORITIES: &str = "the Secret's ca.crt holds no PEM certificate";
const BAD_IDENTITY: &str = "the Secret's tls.crt and tls.key are no PEM certificate and key";

impl Credentials {
    /// Trusts the system's authorities and its own, or with `insecure` any certificate.
    pub fn tls_config(&self, insecure: bool) -> Result<ClientConfig> {
        let provider = CryptoProvider::get_default().context("no TLS provider is installed")?;
        let given = self.authorities.as_deref().map(|pem| certificates(pem).context(BAD_AUTHORITIES)).transpose()?;
        let verifier: Arc<dyn ServerCertVerifier> = match given {
            _ if insecure => Arc::new(Credulous(provider.signature_verification_algorithms.supported_schemes())),
            None => Arc::new(rustls_platform_verifier::Verifier::new(provider.clone())?),
            Some(given) => {
                let usual = rustls_platform_verifier::Verifier::new_with_extra_roots(given.clone(), provider.clone());
                Arc::new(Verifier { usual: usual.context(BAD_AUTHORITIES)?, given })
            }
        };
        let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
        let Some(pem) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let (chain, key) = certificates(pem).zip(PrivateKeyDer::from_pem_slice(pem).ok()).context(BAD_IDENTITY)?;
        builder.with_client_auth_cert(chain, key).context(BAD_IDENTITY)
    }
}

fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().ok()?;
    (!found.is_empty()).then_some(found)
}

#[derive(Debug)]
struct Verifier {
    usual: rustls_platform_verifier::Verifier,
    given: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.given.contains(certificate) && lacks_only_an_issuer(certificate, now) {
            rustls::client::verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
            return Ok(ServerCertVerified::assertion());
        }
        self.usual.verify_server_cert(certificate, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// webpki checks a certificate's dates before it gives either of these errors.
fn lacks_only_an_issuer(certificate: &CertificateDer, now: UnixTime) -> bool {
    webpki::EndEntityCert::try_from(certificate).is_ok_and(|parsed| {
        let path = parsed.verify_for_usage(&[], &[], &[], now, webpki::KeyUsage::server_auth(), None, None);
        matches!(path, Err(webpki::Error::CaUsedAsEndEntity | webpki::Error::UnknownIssuer))
    })
}

/// Accepts any certificate. It holds the signature schemes to offer.
#[derive(Debug)]
struct Credulous(Vec<SignatureScheme>);

type Signed = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for Credulous {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.clone()
    }
}
