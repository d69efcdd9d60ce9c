//! The choice of cryptography for TLS.

use rustls::NamedGroup;
use rustls::crypto::CryptoProvider;

/// The one TLS implementation, for clients and servers.
#[expect(deprecated, reason = "it has no post-quantum key exchange, but it is kube's default and the only one built")]
pub fn provider() -> CryptoProvider {
    let mut provider = rustls::crypto::ring::default_provider();
    // A client starts with the first group, and one on P-384 costs more than all the rest of a handshake.
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    provider
}
