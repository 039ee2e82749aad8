//! The order in which this process offers TLS algorithms.

use rustls::crypto::CryptoProvider;
use rustls::{CipherSuite, NamedGroup};

/// The provider's own algorithms, with those first that stock's clients choose.
///
/// A client sends a key for its first group. Left alone that is P-384, which Bulkhead's server
/// declines for its cost, so each handshake would have to start over.
pub(crate) fn provider() -> CryptoProvider {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with plain C")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    provider.cipher_suites.sort_by_key(|it| it.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    provider
}
