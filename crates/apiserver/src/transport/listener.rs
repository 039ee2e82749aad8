//! The network side: TLS only, with HTTP/2 and HTTP/1.1.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use authority::certificate::Peer;
use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use objects::enrolment::AGENT_MARK;
use rustls::ServerConfig;
use rustls::server::Acceptor;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::coop::unconstrained;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;
use tower::{BoxError, ServiceExt};

use super::Local;
use super::socket::Socket;
use crate::authentication::Caller;
use crate::flow::Link;
use crate::limits;
use crate::server::Shared;

/// How often a silent peer is asked whether it is still there, so that its watches are let go.
const PING_INTERVAL: Duration = Duration::from_secs(60);

/// The kernel's whole queue. That is first come, first served, and when it is full a caller tries
/// again only after a second. With the runtime's own budget of 128, a herd would keep it full.
const ACCEPTS_AT_ONCE: u64 = 4096;

/// The pause after a failed accept, which mostly means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// How long the streams of a revoked certificate get to send their 401.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub(crate) async fn listen(server: Arc<Shared>, listener: TcpListener, tls: ServerConfig) {
    let tls = Arc::new(tls);
    for count in 1_u64.. {
        if count.is_multiple_of(ACCEPTS_AT_ONCE) {
            tokio::task::yield_now().await;
        }
        let accepting = server.stopping.run_until_cancelled(unconstrained(listener.accept()));
        let Some(accepted) = accepting.await else { return };
        match accepted {
            Ok((stream, address)) => {
                let link = server.flow.link(address.ip());
                let (shared, tls) = (Arc::clone(&server), Arc::clone(&tls));
                server.tasks.spawn(async move {
                    let ending = tokio::select! {
                        ending = connect(shared, tls, stream, address, Arc::clone(&link)) => ending,
                        () = link.closed() => Err("it used more than its share".into()),
                    };
                    if let Err(error) = ending {
                        tracing::debug!(%address, "a connection ended: {error}");
                    }
                });
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

/// Each step takes its address's turn. Waiting for the client takes none, so a slow one costs little.
async fn shake_hands(
    server: &Shared,
    tls: Arc<ServerConfig>,
    socket: Socket,
    source: SocketAddr,
) -> io::Result<Box<TlsStream<Socket>>> {
    let hello = LazyConfigAcceptor::new(Acceptor::default(), socket).await?;
    let is_agent =
        hello.client_hello().alpn().is_some_and(|mut all| all.any(|it| it == AGENT_MARK));
    let mut handshake = pin!(async { hello.into_stream(tls).await });
    loop {
        let seat = server.flow.handshake_turn(source.ip(), is_agent).await;
        seat.settle().await;
        if let Poll::Ready(outcome) = futures::poll!(&mut handshake) {
            return outcome.map(Box::new);
        }
        drop(seat);
        // The socket wakes this task.
        futures::pending!();
    }
}

async fn connect(
    server: Arc<Shared>,
    tls: Arc<ServerConfig>,
    stream: TcpStream,
    source: SocketAddr,
    link: Arc<Link>,
) -> Result<(), BoxError> {
    let socket = Socket::new(stream, Arc::clone(&link))?;
    let stopping = server.stopping.clone();
    // Here and below, boxes keep an open connection from having room for what it no longer does.
    let handshake = Box::pin(shake_hands(&server, tls, socket, source));
    let handshake = tokio::time::timeout(limits::HANDSHAKE_TIMEOUT, handshake);
    let Some(stream) = stopping.run_until_cancelled(handshake).await else { return Ok(()) };
    let stream = stream??;
    let session = stream.get_ref().1;
    let certificate = session.peer_certificates().and_then(<[_]>::first);
    let peer = certificate.map(|certificate| Peer::from_der(certificate)).transpose()?;
    let (peer, storage) = (peer.map(Caller::certified).map(Arc::new), Arc::clone(&server.storage));
    if let Some(peer) = peer.as_deref().filter(|peer| storage.vouch_for(peer).is_ok()) {
        link.belongs_to(&server.flow.payer(&storage, Some(peer), None));
    }
    let local = Local { server, peer: peer.clone() };
    let service =
        TowerToHyperService::new(local.map_request(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(source);
            request.extensions_mut().insert(Arc::clone(&link));
            request
        }));
    // One that is made with a revoked certificate stays open, so that it can be told why.
    let revoked = async {
        match &peer {
            Some(peer) => storage.revocation_of(peer).await,
            None => std::future::pending().await,
        }
    };

    // Asks a connection to finish its requests and close, once the server stops or its certificate
    // is revoked.
    macro_rules! serve {
        ($connection:expr) => {{
            let mut connection = Box::pin($connection);
            tokio::select! {
                outcome = connection.as_mut() => outcome,
                () = stopping.cancelled() => {
                    connection.as_mut().graceful_shutdown();
                    connection.await
                }
                () = revoked => {
                    connection.as_mut().graceful_shutdown();
                    tokio::time::timeout(LAST_WORDS, connection).await.unwrap_or(Ok(()))
                }
            }
        }};
    }
    if session.alpn_protocol() == Some(b"h2") {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .max_header_list_size(limits::HEADER_BYTES)
            .max_concurrent_streams(limits::STREAMS);
        Ok(serve!(builder.serve_connection(TokioIo::new(stream), service))?)
    } else {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(limits::HANDSHAKE_TIMEOUT);
        Ok(serve!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades())?)
    }
}
