//! TLS, and the user that a client's certificate names.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::{StartError, Tls};

#[derive(Clone)]
pub(super) struct Acceptor {
    acceptor: TlsAcceptor,
    names_user: bool,
}

impl Acceptor {
    pub(super) fn new(tls: &Tls) -> Result<Self, StartError> {
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but signs here already"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let clients = match &tls.trusted_ca_file {
            Some(file) => {
                let mut roots = RootCertStore::empty();
                for certificate in certificates(file)? {
                    roots.add(certificate).map_err(unusable(file))?;
                }
                WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
                    .build()
                    .map_err(unusable(file))?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let chain = certificates(&tls.cert_file)?;
        let key = PrivateKeyDer::from_pem_file(&tls.key_file).map_err(unusable(&tls.key_file))?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|it| it.with_client_cert_verifier(clients).with_single_cert(chain, key))
            .map_err(unusable(&tls.key_file))?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self { acceptor: Arc::new(config).into(), names_user: tls.names_user })
    }

    pub(super) async fn accept(
        &self,
        stream: TcpStream,
    ) -> io::Result<(TlsStream<TcpStream>, Option<String>)> {
        let stream = self.acceptor.accept(stream).await?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let user = certificate.filter(|_| self.names_user).and_then(|it| common_name(it));
        Ok((stream, user))
    }
}

/// A certificate with several names no user, since its issuer may have checked only one of them.
fn common_name(der: &[u8]) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    let mut names = certificate.subject().iter_common_name();
    let name = names.next()?.as_str().ok()?;
    (names.next().is_none() && !name.is_empty()).then(|| name.to_owned())
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, StartError> {
    let found: Vec<_> =
        CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(unusable(file))?;
    if found.is_empty() { Err(unusable(file)("it holds no certificate")) } else { Ok(found) }
}

fn unusable<E: Display>(file: &Path) -> impl Fn(E) -> StartError {
    move |cause| StartError::Tls { file: file.into(), cause: cause.to_string() }
}
