//! Which certificates a webhook may show.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use tower::BoxError;

use crate::transport::provider;

/// Trusts the certificates in a `caBundle`, or without one the machine's, which it reads from disk.
pub(super) fn config(ca_bundle: &str) -> Result<ClientConfig, BoxError> {
    let pem = BASE64_STANDARD.decode(ca_bundle)?;
    let bundle = Vec::from_iter(CertificateDer::pem_slice_iter(&pem).filter_map(Result::ok));
    let mut roots = RootCertStore::empty();
    if pem.is_empty() {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    } else {
        roots.add_parsable_certificates(bundle.iter().cloned());
    }
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
    let chains = chains.map_err(|_| "there is no certificate to trust it by; set its caBundle")?;
    Ok(ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { chains, bundle }))
        .with_no_client_auth())
}

/// The usual checks, but a CA that is itself in the bundle may serve, as it may to Go. That is
/// what `openssl req -x509` makes.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    bundle: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chains.verify_server_cert(shown, intermediates, name, ocsp, now) {
            // Its dates have passed by then, and have errors of their own.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if self.bundle.contains(shown) =>
            {
                verify_server_name(&shown.try_into()?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, shown, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, shown, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
