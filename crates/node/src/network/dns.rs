//! The cluster's name server. Each agent answers its own node's pods, and nobody else.

mod reply;
mod upstream;
pub mod zone;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::yield_now;
use tokio::time::timeout;
use tracing::warn;

pub use self::reply::{Reply, Transport};
pub use self::upstream::Upstreams;
use super::callers::Callers;
use super::{AGENT_ADDRESS, Flags, Network};
use crate::backoff::Backoff;

/// The domain of all names in the cluster.
pub const DOMAIN: &str = "cluster.local";

pub const PORT: u16 = 53;
/// The largest datagram that is taken or sent.
const LARGEST_DATAGRAM: u16 = 4096;
/// How long a connection may take over one query and its answer.
const PATIENCE: Duration = Duration::from_secs(10);

struct Server<'a> {
    network: &'a Network,
    upstreams: Option<&'a Upstreams>,
}

pub(super) async fn serve(network: &Network, flags: &Flags) -> Infallible {
    let mut backoff = Backoff::default();
    let (datagrams, listener) = loop {
        match bind().await {
            Ok(sockets) => break sockets,
            Err(error) if backoff.is_clear() => warn!(
                "cluster DNS cannot listen on {AGENT_ADDRESS}:{PORT}, and will keep trying: \
                 {error}; have other name servers on this machine listen on single addresses"
            ),
            Err(_) => {}
        }
        backoff.wait().await;
    };
    let server = Server { network, upstreams: flags.dns_upstream.as_ref() };
    let callers = Callers::new(network);
    tokio::select! {
        never = server.answer_datagrams(&datagrams, &callers) => never,
        never = callers.accept(&listener, |stream| server.answer_stream(stream)) => never,
    }
}

async fn bind() -> io::Result<(UdpSocket, TcpListener)> {
    let address = SocketAddr::from((AGENT_ADDRESS, PORT));
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::DGRAM, flags, None)?;
    sockopt::set_socket_reuseaddr(&socket, true)?;
    rustix::net::bind(&socket, &address)?;
    Ok((UdpSocket::from_std(socket.into())?, TcpListener::bind(address).await?))
}

impl Server<'_> {
    async fn answer_datagrams(&self, socket: &UdpSocket, callers: &Callers<'_>) -> Infallible {
        let mut buffer = vec![0; LARGEST_DATAGRAM.into()];
        let mut forwarded = FuturesUnordered::new();
        loop {
            let received = tokio::select! {
                received = socket.recv_from(&mut buffer) => received,
                Some(()) = forwarded.next() => continue,
            };
            let Some((length, caller)) = received.ok().filter(|it| callers.knows(it.1)) else {
                continue;
            };
            // What cannot be sent at once is dropped, as a full network would.
            let send = move |answer: &[u8]| drop(socket.try_send_to(answer, caller));
            match self.reply(&buffer[..length], Transport::Udp).await {
                Reply::Nothing => {}
                Reply::Ready(answer) => send(&answer),
                Reply::Ask(question) => {
                    forwarded.extend(callers.turn(caller).map(|turn| async move {
                        send(&upstream::complete(self.upstreams, question).await);
                        drop(turn);
                    }))
                }
            }
        }
    }

    async fn answer_stream(&self, mut stream: TcpStream) {
        while let Ok(Ok(())) = timeout(PATIENCE, self.answer_next(&mut stream)).await {}
    }

    async fn answer_next(&self, stream: &mut TcpStream) -> io::Result<()> {
        let answer = match self.reply(&read_framed(stream).await?, Transport::Tcp).await {
            Reply::Nothing => return Err(io::ErrorKind::InvalidData.into()),
            Reply::Ready(answer) => answer,
            Reply::Ask(question) => upstream::complete(self.upstreams, question).await,
        };
        write_framed(stream, &answer).await
    }

    async fn reply(&self, query: &[u8], transport: Transport) -> Reply {
        // The agent has one thread, which a pod that never stops asking must not keep to itself.
        yield_now().await;
        Reply::to(query, transport, &self.network.cluster.read())
    }
}

async fn read_framed(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut message = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut message).await?;
    Ok(message)
}

async fn write_framed(stream: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    let length = u16::try_from(message.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), message].concat()).await
}
