//! Keeps one caller from using up the server, and many from holding up the rest.
//!
//! Each request belongs to a [`party`], which has a [`share`]. Its [`tab`] counts its [`usage`]
//! against that, and a request's [`ticket`] is what it has borrowed there, until its [`reply`] has
//! been read. Work is done from one of the [`seats`], which are handed on in [`fair`] turns.
//! A connection is a [`link`], and waits in the [`lobby`] until it has shown whose it is.
//! In the [`rush`] after a start, nodes go before the controllers.

mod fair;
mod link;
mod lobby;
mod party;
mod reply;
mod rush;
mod seats;
mod share;
mod tab;
mod ticket;
mod usage;

use std::hash::RandomState;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

pub(crate) use self::link::Link;
use self::lobby::Lobby;
use self::party::{Class, Party};
use self::reply::Replies;
use self::rush::Rush;
use self::seats::{Order, Seat, Seats};
pub use self::share::{Pace, Share, Shares};
use self::tab::Tabs;
pub(crate) use self::ticket::{Payer, Ticket};
use crate::authentication::Caller;
use crate::metrics::FlowMetrics;
use crate::storage::Storage;

/// The requests that are worked on at once. They are what an administrator's has to wait behind.
const SEATS: usize = 128;
/// Likewise, the steps of TLS handshakes that are not an agent's.
const HANDSHAKE_SEATS: usize = 32;

pub(crate) struct Flow {
    shares: Shares,
    /// Parties are known by their hash, since callers choose how long their names are.
    hasher: RandomState,
    tabs: Mutex<Tabs>,
    seats: Seats,
    handshakes: Seats,
    lobby: Arc<Mutex<Lobby<tokio_util::sync::CancellationToken>>>,
    replies: Replies,
    rush: Rush,
    metrics: FlowMetrics,
}

impl Flow {
    pub(crate) fn new(shares: Shares, metrics: FlowMetrics) -> Self {
        let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        Self {
            lobby: Arc::new(Mutex::new(Lobby::new(shares.lobby_bytes, descriptors))),
            shares,
            hasher: RandomState::new(),
            tabs: Mutex::default(),
            seats: Seats::new(SEATS, Order::OldestFirst),
            // In a herd, the oldest are the likeliest to have given up.
            handshakes: Seats::new(HANDSHAKE_SEATS, Order::NewestFirst),
            replies: Replies::default(),
            rush: Rush::new(),
            metrics,
        }
    }

    /// Who pays for what `caller` does. Without one, that is its address.
    pub(crate) fn payer(
        &self,
        storage: &Storage,
        caller: Option<&Caller>,
        source: Option<IpAddr>,
    ) -> Payer {
        let party = match caller.filter(|caller| !caller.identity.is_anonymous()) {
            Some(caller) => storage.with_policy(|state| Party::of(caller, state, &self.hasher)),
            None => Party::stranger(source, &self.hasher),
        };
        let share = self.shares.of(party.class);
        let tab = share.map(|share| self.tabs.lock().open(party, share, Instant::now()));
        Payer { party, tab }
    }

    /// Waits until a handshake with `source` may take a step.
    ///
    /// All agents' handshakes stand among the nodes' requests, as one more node. Each brings twenty
    /// requests, so a herd is let in as fast as it is served, and nobody else's is behind it.
    pub(crate) async fn handshake_turn(&self, source: IpAddr, is_agent: bool) -> Seat<'_> {
        let stranger = Party::stranger(Some(source), &self.hasher);
        if !is_agent {
            return self.handshakes.take(stranger.path()).await;
        }
        let herd = Party { class: Class::Node, household: Some(0), ..stranger };
        let seat = self.seats.take(herd.path()).await;
        self.rush.note_return();
        seat
    }

    /// How many requests wait for a seat.
    pub(crate) fn waiting(&self) -> usize {
        self.seats.waiting()
    }

    /// Breaks off the replies that nobody reads, for ever.
    pub(crate) async fn tend(&self) {
        loop {
            tokio::time::sleep(reply::SWEEP_INTERVAL).await;
            self.replies.sweep();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_herds_handshakes_hold_up_no_others_and_take_one_nodes_turns() {
        let flow = Flow::new(Shares::default(), FlowMetrics::default());
        let turn = |number: u32, is_agent| {
            Box::pin(flow.handshake_turn(IpAddr::from(number.to_be_bytes()), is_agent))
        };
        let mut herd = Vec::from_iter((0..5000).map(|number| turn(number, true)));
        let mut seated = Vec::from_iter(herd.iter_mut().filter_map(FutureExt::now_or_never));
        assert!(turn(5000, true).now_or_never().is_none());
        assert!(turn(5000, false).now_or_never().is_some());

        let node = |member| Party { class: Class::Node, household: None, member };
        let mut requests = [1, 2, 3].map(|member| Box::pin(flow.seats.take(node(member).path())));
        assert!(requests.iter_mut().all(|it| it.now_or_never().is_none()));
        seated.truncate(SEATS - requests.len() - 1);
        assert!(requests.map(FutureExt::now_or_never).iter().all(Option::is_some));
    }
}
