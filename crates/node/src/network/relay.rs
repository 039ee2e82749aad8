//! Carries the `kubernetes` Service to the agent's own server while it has no endpoint, which is
//! when the server listens on loopback. TLS passes through unopened.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddrV4;

use rustix::net::sockopt::set_socket_keepalive;
use tokio::net::{TcpListener, TcpStream};
use tracing::warn;

use super::AGENT_ADDRESS;
use super::callers::Callers;
use crate::agent::Agent;

pub(super) struct Relay(Option<TcpListener>);

impl Relay {
    pub(super) fn bind() -> Self {
        let bound = std::net::TcpListener::bind((AGENT_ADDRESS, 0)).and_then(|listener| {
            listener.set_nonblocking(true)?;
            TcpListener::from_std(listener)
        });
        let complain = |error| warn!("pods cannot reach a server on loopback: {error}");
        Self(bound.map_err(complain).ok())
    }

    pub(super) fn address(&self) -> Option<SocketAddrV4> {
        Some(SocketAddrV4::new(AGENT_ADDRESS, self.0.as_ref()?.local_addr().ok()?.port()))
    }

    pub(super) async fn serve(&self, agent: &Agent) -> Infallible {
        let Some(listener) = &self.0 else { return std::future::pending().await };
        Callers::new(&agent.network).accept(listener, |stream| carry(agent, stream)).await
    }
}

async fn carry(agent: &Agent, mut pod: TcpStream) -> io::Result<()> {
    // A pod that is disconnected says no goodbye.
    set_socket_keepalive(&pod, true)?;
    let server = agent.client.server_address().ok_or(io::ErrorKind::InvalidInput)?;
    let mut server = TcpStream::connect(server).await?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut pod, &mut server).await.map(drop)
}
