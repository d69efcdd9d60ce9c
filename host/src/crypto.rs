//! The choice of cryptography for TLS.

use rustls::crypto::CryptoProvider;

/// The one TLS implementation, for clients and servers.
#[expect(deprecated, reason = "it has no post-quantum key exchange, but it is kube's default and the only one built")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
