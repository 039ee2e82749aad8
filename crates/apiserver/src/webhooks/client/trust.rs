//! Which certificates a webhook may show.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::client::verify_server_name;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{CertificateError, ClientConfig, Error, RootCertStore};
use tower::BoxError;

use crate::transport::{Shown, judging};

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
    if roots.is_empty() {
        return Err("there is no certificate to trust it by; set its caBundle".into());
    }
    let judge = move |Shown { certificate, name, chain }: Shown| {
        match chain {
            // A CA that is itself in the bundle may serve, as it may to Go: `openssl req -x509`
            // makes those. Its dates have been checked by then, and have errors of their own.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if bundle.iter().any(|own| **own == **certificate) => {}
            chain => chain?,
        }
        verify_server_name(&certificate.try_into()?, name)
    };
    Ok(judging(roots, judge)?.with_no_client_auth())
}
