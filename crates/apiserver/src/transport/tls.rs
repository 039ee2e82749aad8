//! TLS under the cluster's key: for those who call this server, and its calls to peers and kubelets.

use std::sync::Arc;

use authority::Credential;
use parking_lot::RwLock;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, NamedGroup, RootCertStore, ServerConfig};
use tower::BoxError;

use super::{Shown, judging};
use crate::Error;

/// The certificate that a server shows in each new handshake.
#[derive(Debug)]
pub struct ServingCertificate(RwLock<Arc<CertifiedKey>>);

impl ServingCertificate {
    pub fn new(credential: &Credential) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self(RwLock::new(certified(credential)?))))
    }

    /// Connections that are open go on. After an error the old certificate is still shown.
    pub fn replace(&self, credential: &Credential) -> Result<(), Error> {
        *self.0.write() = certified(credential)?;
        Ok(())
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(Arc::clone(&self.0.read()))
    }
}

fn certified(credential: &Credential) -> Result<Arc<CertifiedKey>, Error> {
    let paired = decode(credential)
        .and_then(|(chain, key)| Ok(CertifiedKey::from_der(chain, key, &provider())?));
    paired.map(Arc::new).map_err(|error| Error::Tls(error.to_string()))
}

/// A client may show a certificate from the cluster's CA, or none.
pub(crate) fn tls_config(
    ca_pem: &str,
    serving: Arc<ServingCertificate>,
) -> Result<ServerConfig, BoxError> {
    let clients = WebPkiClientVerifier::builder_with_provider(roots(ca_pem)?.into(), provider())
        .allow_unauthenticated()
        .build()?;
    // rustls would have every client start over with P-384, which costs each side over a
    // millisecond. All have X25519 or P-256, which are as strong as the certificates.
    let mut cheap = Arc::unwrap_or_clone(provider());
    cheap.kx_groups.retain(|group| group.name() != NamedGroup::secp384r1);
    let mut config = ServerConfig::builder_with_provider(cheap.into())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_cert_resolver(serving);
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// Both sides show a certificate from the cluster's CA.
pub(crate) fn peer_config(ca_pem: &str, own: &Credential) -> Result<ClientConfig, BoxError> {
    let (chain, key) = decode(own)?;
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots(ca_pem)?)
        .with_client_auth_cert(chain, key)?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(config)
}

/// Both sides show a certificate from the root for kubelets, and `judge` says whose the other's is.
/// Its refusal becomes an [`Error::General`](rustls::Error::General).
pub(crate) fn kubelet_config(
    ca_pem: &str,
    own: &Credential,
    judge: impl Fn(&CertificateDer) -> Result<(), String> + Send + Sync + 'static,
) -> Result<ClientConfig, BoxError> {
    let judge = move |shown: Shown| {
        shown.chain.and_then(|()| judge(shown.certificate).map_err(rustls::Error::General))
    };
    let (chain, key) = decode(own)?;
    Ok(judging(roots(ca_pem)?, judge)?.with_client_auth_cert(chain, key)?)
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but signs and seals here already"
)]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn roots(ca_pem: &str) -> Result<RootCertStore, BoxError> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(ca_pem.as_bytes())?)?;
    Ok(roots)
}

fn decode(
    credential: &Credential,
) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), BoxError> {
    let chain = CertificateDer::pem_slice_iter(credential.certificate_pem.as_bytes())
        .collect::<Result<_, _>>()?;
    Ok((chain, PrivateKeyDer::from_pem_slice(credential.key_pem.expose().as_bytes())?))
}
