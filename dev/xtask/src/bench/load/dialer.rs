//! One identity's way to a server.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::Result;
use authority::Credential;
use base64::prelude::{BASE64_STANDARD, Engine};
use objects::codec::{self, Format};
use objects::enrolment::AGENT_MARK;
use objects::meta::Meta;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// The agent's.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Dialer {
    pub(super) address: SocketAddr,
    roots: Arc<RootCertStore>,
    tls: ClientConfig,
    /// Where it calls from, if it is a node's.
    node: Option<Ipv4Addr>,
}

impl Dialer {
    pub(crate) fn from_kubeconfig(path: &Path) -> Result<Self> {
        let config = codec::decode(&fs::read(path)?, Format::Yaml)?.value;
        let embedded = |pointer| BASE64_STANDARD.decode(config.text(pointer));
        let root = embedded("/clusters/0/cluster/certificate-authority-data")?;
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(&root)?)?;
        Self::new(
            config.text("/clusters/0/cluster/server").trim_start_matches("https://").parse()?,
            Arc::new(roots),
            &embedded("/users/0/user/client-certificate-data")?,
            &embedded("/users/0/user/client-key-data")?,
        )
    }

    /// Another identity's way to the same server.
    pub(crate) fn showing(&self, credential: &Credential) -> Result<Self> {
        let (certificate, key) = (&credential.certificate_pem, credential.key_pem.expose());
        Self::new(self.address, self.roots.clone(), certificate.as_bytes(), key.as_bytes())
    }

    /// As the agent of that node dials, from an address of its own.
    pub(crate) fn of_node(self, number: usize) -> Self {
        let address = Ipv4Addr::new(127, 1, 0, 1).to_bits() + number as u32;
        Self { node: Some(address.into()), ..self }
    }

    fn new(
        address: SocketAddr,
        roots: Arc<RootCertStore>,
        certificate: &[u8],
        key: &[u8],
    ) -> Result<Self> {
        let chain = CertificateDer::pem_slice_iter(certificate).collect::<Result<_, _>>()?;
        let tls = ClientConfig::builder_with_provider(Arc::new(super::tls::provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots.clone())
            .with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(key)?)?;
        Ok(Self { address, roots, tls, node: None })
    }

    pub(super) async fn dial(&self, protocol: &str) -> io::Result<TlsStream<TcpStream>> {
        let (socket, mut tls) = (TcpSocket::new_v4()?, self.tls.clone());
        tls.alpn_protocols = vec![protocol.into()];
        if let Some(node) = self.node {
            socket.bind((node, 0).into())?;
            tls.alpn_protocols.push(AGENT_MARK.into());
        }
        let socket = timeout(CONNECT_TIMEOUT, socket.connect(self.address)).await??;
        socket.set_nodelay(true)?;
        TlsConnector::from(Arc::new(tls)).connect(self.address.ip().into(), socket).await
    }
}
