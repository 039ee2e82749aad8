//! The network side: gRPC, and the pages for health and metrics, with or without [`tls`].

mod calls;
mod pages;
mod tls;

use std::convert::Infallible;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tower::BoxError;

use self::calls::Calls;
use self::tls::Acceptor;
use crate::caller::Peer;
use crate::{Config, Shared, StartError, service};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a silent peer is asked whether it is still there, so that its watches are let go.
const PING_INTERVAL: Duration = Duration::from_secs(60);
/// The pause after a failed accept, which mostly means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const STREAMS_PER_CONNECTION: u32 = 4096;

/// Where to listen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Url {
    /// Whether it is `https`.
    pub secure: bool,
    /// Port 0 takes any free port.
    pub address: SocketAddr,
}

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (scheme, address) = text.trim_end_matches('/').split_once("://")?;
            let secure = ["http", "https"].iter().position(|known| *known == scheme)? == 1;
            let address = match address.strip_prefix("localhost:") {
                Some(port) => (Ipv4Addr::LOCALHOST, port.parse::<u16>().ok()?).into(),
                None => address.parse().ok()?,
            };
            Some(Self { secure, address })
        };
        parse().ok_or("give http:// or https://, an IP address and a port: https://10.0.0.1:2379")
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.secure { "https" } else { "http" }, self.address)
    }
}

/// A port that is bound, but not yet served.
pub(crate) struct Listener {
    socket: TcpListener,
    url: Url,
    door: Door,
}

/// How one listener treats its connections.
#[derive(Clone)]
struct Door {
    tls: Option<Acceptor>,
    serves_calls: bool,
    /// Whether nothing but users and roles keeps the network out.
    exposed: bool,
}

impl Listener {
    pub(crate) fn bind_all(config: &Config) -> Result<Vec<Self>, StartError> {
        let acceptor = config.tls.as_ref().map(Acceptor::new).transpose()?;
        let demands_certificate =
            config.tls.as_ref().is_some_and(|it| it.trusted_ca_file.is_some());
        let bind = |(&url, serves_calls): (&Url, bool)| {
            let guarded = !url.address.ip().to_canonical().is_loopback() && !config.allow_insecure;
            let tls = match url.secure {
                true => Some(acceptor.clone().ok_or(StartError::NoCertificate(url))?),
                false if guarded => return Err(StartError::Unencrypted(url)),
                false => None,
            };
            let door = Door { tls, serves_calls, exposed: guarded && !demands_certificate };
            Self::bind(url, door).map_err(|cause| StartError::Listen { url, cause })
        };
        let clients = config.listen.iter().map(|url| (url, true));
        clients.chain(config.listen_metrics.iter().map(|url| (url, false))).map(bind).collect()
    }

    fn bind(url: Url, door: Door) -> std::io::Result<Self> {
        let socket = std::net::TcpListener::bind(url.address)?;
        socket.set_nonblocking(true)?;
        let url = Url { address: socket.local_addr()?, ..url };
        Ok(Self { socket: TcpListener::from_std(socket)?, url, door })
    }

    pub(crate) fn client_url(&self) -> Option<Url> {
        self.door.serves_calls.then_some(self.url)
    }

    /// Its URL, if nothing but users and roles keeps the network out.
    pub(crate) fn exposed_url(&self) -> Option<Url> {
        self.door.exposed.then_some(self.url)
    }

    pub(crate) async fn run(self, gate: Arc<Shared>) {
        while let Some(accepted) = gate.stopping.run_until_cancelled(self.socket.accept()).await {
            match accepted {
                Ok((stream, address)) => {
                    let connection = self.door.clone().admit(Arc::clone(&gate), stream, address);
                    gate.tasks.spawn(async move {
                        if let Err(error) = connection.await {
                            tracing::info!(%address, "a connection ended: {error}");
                        }
                    });
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection on {}: {error}", self.url);
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}

impl Door {
    async fn admit(
        self,
        gate: Arc<Shared>,
        stream: TcpStream,
        address: SocketAddr,
    ) -> Result<(), BoxError> {
        stream.set_nodelay(true)?;
        let origin = gate.origins.of(address.ip().to_canonical());
        let peer = |user| Peer::new(origin, user, self.exposed);
        let Some(tls) = &self.tls else { return self.serve(gate, stream, peer(None)).await };
        let (stream, user) = timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await??;
        self.serve(gate, stream, peer(user)).await
    }

    async fn serve(
        &self,
        gate: Arc<Shared>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: Peer,
    ) -> Result<(), BoxError> {
        let (stopping, peer, serves_calls) =
            (gate.stopping.clone(), Arc::new(peer), self.serves_calls);
        let service = service_fn(move |request: http::Request<Incoming>| {
            let (gate, peer) = (Arc::clone(&gate), Arc::clone(&peer));
            async move {
                Ok::<_, Infallible>(if serves_calls && is_call(&request) {
                    service::answer(gate, peer, request).await
                } else {
                    Box::pin(pages::answer(&gate, request.uri().path())).await
                })
            }
        });
        let (intake, calls) = Calls::new();
        let mut builder = auto::Builder::new(intake);
        builder.http1().timer(TokioTimer::new()).header_read_timeout(HANDSHAKE_TIMEOUT);
        (builder.http2().timer(TokioTimer::new()))
            .auto_date_header(false)
            .keep_alive_interval(PING_INTERVAL)
            .max_concurrent_streams(STREAMS_PER_CONNECTION);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        let serve = async {
            if let Some(outcome) = stopping.run_until_cancelled(connection.as_mut()).await {
                return outcome;
            }
            connection.as_mut().graceful_shutdown();
            connection.await
        };
        calls.run_beside(serve).await
    }
}

/// A web page can make its browser post to loopback, but not with this media type.
fn is_call(request: &http::Request<Incoming>) -> bool {
    let media_type = request.headers().get(http::header::CONTENT_TYPE);
    request.method() == http::Method::POST
        && media_type.is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
}
