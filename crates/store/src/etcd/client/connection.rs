//! Where an etcd cluster is, and how to prove who is calling.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};

use super::failure::causes;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// etcd hangs up on clients that ping more often than every five seconds.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

/// How to reach etcd.
#[derive(Clone, Default)]
pub struct Connection {
    /// The members' client URLs: all `http://HOST:PORT`, or all `https://HOST:PORT`.
    pub endpoints: Vec<String>,
    /// The authorities that sign the members' certificates, in PEM. HTTPS needs it.
    pub ca_file: Option<PathBuf>,
    /// A client certificate in PEM, whose common name etcd takes for the user.
    pub cert_file: Option<PathBuf>,
    /// That certificate's key.
    pub key_file: Option<PathBuf>,
    /// A user to log in as, whatever the certificate says.
    pub password: Option<Password>,
}

/// An etcd user's name and password.
#[derive(Clone)]
pub struct Password {
    /// The name.
    pub user: String,
    /// The password.
    pub password: String,
}

/// A [`Connection`] that could never work. Nothing was sent.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// An endpoint is malformed.
    #[error("{0:?} is not an etcd endpoint; write it as https://HOST:PORT or http://HOST:PORT")]
    Endpoint(String),
    /// The settings contradict each other.
    #[error("cannot connect to etcd: {0}")]
    Settings(&'static str),
    /// A file cannot be read.
    #[error("cannot read {path} to connect to etcd: {cause}")]
    File {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file is not what it was given as.
    #[error("cannot use the certificates for etcd: {0}; check that each file holds what it should")]
    Tls(String),
}

impl Connection {
    /// A channel to each endpoint, which connects when it is first used.
    pub(super) fn channels(&self) -> Result<Vec<Channel>, ConnectError> {
        if self.endpoints.is_empty() {
            return Err(ConnectError::Settings("no endpoint was given"));
        }
        let tls = self.tls()?;
        self.endpoints.iter().map(|url| channel(url, tls.clone())).collect()
    }

    fn tls(&self) -> Result<Option<ClientTlsConfig>, ConnectError> {
        let identity = match (&self.cert_file, &self.key_file) {
            (Some(certificate), Some(key)) => {
                Some(Identity::from_pem(read_pem(certificate)?, read_pem(key)?))
            }
            (None, None) => None,
            _ => return Err(ConnectError::Settings("give a client certificate with its key")),
        };
        let Some(authorities) = &self.ca_file else {
            return match identity {
                Some(_) => Err(ConnectError::Settings("a client certificate needs a CA file too")),
                None => Ok(None),
            };
        };
        let tls = ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(read_pem(authorities)?))
            .timeout(CONNECT_TIMEOUT);
        Ok(Some(identity.into_iter().fold(tls, ClientTlsConfig::identity)))
    }
}

fn channel(url: &str, tls: Option<ClientTlsConfig>) -> Result<Channel, ConnectError> {
    let malformed = || ConnectError::Endpoint(url.into());
    let endpoint = Endpoint::from_shared(url.to_owned()).map_err(|_| malformed())?;
    let uri = endpoint.uri();
    if uri.port().is_none() || uri.path() != "/" || url.contains(['@', '?', '#']) {
        return Err(malformed());
    }
    let endpoint = match (uri.scheme_str(), tls) {
        (Some("http"), None) => endpoint,
        (Some("https"), Some(tls)) => {
            endpoint.tls_config(tls).map_err(|error| ConnectError::Tls(causes(&error)))?
        }
        (Some("http"), Some(_)) => {
            return Err(ConnectError::Settings("with a CA file, every endpoint must be https://"));
        }
        (Some("https"), None) => {
            return Err(ConnectError::Settings("an https:// endpoint needs a CA file"));
        }
        _ => return Err(malformed()),
    };
    Ok(endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        // A stream that nobody reads must not starve the others.
        .initial_connection_window_size(i32::MAX.unsigned_abs())
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .connect_lazy())
}

fn read_pem(path: &Path) -> Result<String, ConnectError> {
    let failed = |cause| ConnectError::File { path: path.into(), cause };
    let text = fs::read_to_string(path).map_err(failed)?;
    // Otherwise an empty CA file would pass, and trust nobody.
    if !text.contains("-----BEGIN ") {
        return Err(failed(io::Error::other("it is not in PEM format")));
    }
    Ok(text)
}
