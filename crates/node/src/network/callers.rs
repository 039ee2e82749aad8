//! Who may use what the agent serves at [`AGENT_ADDRESS`], and how much of it.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};

use super::{AGENT_ADDRESS, Network};
use crate::backoff::Backoff;

/// Each turn holds a socket or two, and the agent needs its share of file descriptors.
const MOST_FOR_ONE: usize = 64;
const MOST_FOR_ALL: usize = 192;

/// The callers that are being served, once for each turn.
pub(super) struct Callers<'a> {
    network: &'a Network,
    served: Mutex<Vec<IpAddr>>,
}

/// One connection or one forwarded query.
pub(super) struct Turn<'a>(&'a Mutex<Vec<IpAddr>>, IpAddr);

impl<'a> Callers<'a> {
    pub(super) fn new(network: &'a Network) -> Self {
        Self { network, served: Mutex::default() }
    }

    /// Whether this is the node or one of its pods. A neighbour can route to the address too.
    pub(super) fn knows(&self, caller: SocketAddr) -> bool {
        matches!(caller.ip(), IpAddr::V4(address)
            if address == AGENT_ADDRESS || self.network.attachments.lock().has(address))
    }

    pub(super) fn turn(&self, caller: SocketAddr) -> Option<Turn<'_>> {
        let mut served = self.served.lock();
        let own = served.iter().filter(|other| **other == caller.ip()).count();
        (own < MOST_FOR_ONE && served.len() < MOST_FOR_ALL).then(|| {
            served.push(caller.ip());
            Turn(&self.served, caller.ip())
        })
    }

    /// Has `serve` take each connection of a known caller whose turn it is.
    pub(super) async fn accept<F: Future>(
        &self,
        listener: &TcpListener,
        serve: impl Fn(TcpStream) -> F,
    ) -> Infallible {
        let (mut connections, mut backoff) = (FuturesUnordered::new(), Backoff::default());
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                Some(()) = connections.next() => continue,
            };
            let Ok((stream, caller)) = accepted else {
                backoff.wait().await;
                continue;
            };
            backoff.clear();
            if let Some(turn) = self.knows(caller).then(|| self.turn(caller)).flatten() {
                let _ = stream.set_nodelay(true);
                let serving = serve(stream);
                connections.push(async move {
                    serving.await;
                    drop(turn);
                });
            }
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut served = self.0.lock();
        if let Some(index) = served.iter().position(|other| *other == self.1) {
            served.swap_remove(index);
        }
    }
}
