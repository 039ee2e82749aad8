//! One connection: whose it is, and whether it is still heard.

use std::net::IpAddr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::lobby::{Guest, Lobby};
use super::party::{Class, Party};
use super::tab::Loan;
use super::usage::{Excess, Stock};
use super::{Flow, Payer};
use crate::metrics::Counted;

/// Saying no costs something too, so after each refusal nothing is read for this long.
const PAUSE: Duration = Duration::from_millis(100);
/// Well within any client's patience for the answer to a ping.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// After this many refusals, a connection in the lobby is closed. Another takes a handshake, which
/// waits for its address's turn.
const REFUSALS_IN_LOBBY: u32 = 16;
/// About what the server keeps for a request, which HTTP/2 can make in a few bytes.
const REQUEST_BYTES: usize = 8 << 10;

pub(crate) struct Link {
    lobby: Arc<Mutex<Lobby<CancellationToken>>>,
    guest: Guest,
    /// Set when it leaves the lobby, and counts among its first caller's connections instead.
    claimed: OnceLock<(Payer, Option<Loan>)>,
    refusals: AtomicU32,
    /// The refusals that it has not paused for yet.
    pauses: AtomicU32,
    closed: CancellationToken,
    _counted: Counted,
}

impl Flow {
    /// Takes in a new connection, if need be at the cost of another.
    pub(crate) fn link(&self, source: IpAddr) -> Arc<Link> {
        let (source, closed) =
            (Party::stranger(Some(source), &self.hasher), CancellationToken::new());
        let guest = self.lobby.lock().enter(source.member, closed.clone());
        let link = Link {
            lobby: Arc::clone(&self.lobby),
            guest,
            claimed: OnceLock::new(),
            refusals: AtomicU32::new(0),
            pauses: AtomicU32::new(0),
            closed,
            _counted: Counted::among(&self.metrics.connections),
        };
        link.has_sent(0);
        Arc::new(link)
    }
}

impl Link {
    /// Takes it out of the lobby, if `payer` has a credential and room for a connection.
    pub(super) fn claim(&self, payer: &Payer) -> Result<(), Excess> {
        if self.claimed.get().is_none() && payer.party.class != Class::Stranger {
            let loan = payer.tab.as_ref().map(|tab| tab.borrow(Stock::Connections, 1));
            match loan.transpose() {
                Ok(loan) => drop(self.claimed.set((payer.clone(), loan))),
                // Another of its requests may have taken the last one for it.
                Err(_) if self.claimed.get().is_some() => {}
                Err(excess) => return Err(excess),
            }
            self.lobby.lock().leave(self.guest);
        }
        Ok(())
    }

    /// Its first caller, once it has left the lobby.
    pub(super) fn owner(&self) -> Option<&Payer> {
        self.claimed.get().map(|(owner, _)| owner)
    }

    /// Notes the certificate's holder. If they have no room, the first request is told so.
    pub(crate) fn belongs_to(&self, payer: &Payer) {
        let _ = self.claim(payer);
    }

    pub(crate) fn has_sent(&self, bytes: usize) {
        if self.claimed.get().is_none() {
            let mut lobby = self.lobby.lock();
            lobby.grow(self.guest, bytes as u64);
            while let Some(closed) = lobby.evict() {
                closed.cancel();
            }
        }
    }

    /// Counts a request that is on no tab yet. While the store is away, none gets onto one.
    pub(super) fn has_asked(&self, head_bytes: u64) {
        self.has_sent(REQUEST_BYTES + head_bytes as usize);
    }

    /// Undoes one [`has_asked`](Self::has_asked).
    pub(super) fn has_found_payer(&self, head_bytes: u64) {
        if self.claimed.get().is_none() {
            self.lobby.lock().shrink(self.guest, REQUEST_BYTES as u64 + head_bytes);
        }
    }

    pub(super) fn was_refused(&self) {
        self.pauses.fetch_add(1, Relaxed);
        if self.claimed.get().is_none() && self.refusals.fetch_add(1, Relaxed) >= REFUSALS_IN_LOBBY
        {
            self.close();
        }
    }

    /// How long to wait before the next read.
    pub(crate) fn take_pause(&self) -> Option<Duration> {
        let pauses = self.pauses.swap(0, Relaxed);
        (pauses > 0).then(|| LONGEST_PAUSE.min(PAUSE * pauses))
    }

    pub(super) fn close(&self) {
        self.closed.cancel();
    }

    /// Resolves once the connection must be dropped.
    pub(crate) async fn closed(&self) {
        self.closed.cancelled().await;
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.lobby.lock().leave(self.guest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::Shares;
    use crate::metrics::FlowMetrics;

    #[test]
    fn requests_take_room_in_the_lobby_until_someone_pays_for_them() {
        for is_paid in [true, false] {
            let shares = Shares { lobby_bytes: 64 << 10, ..Shares::default() };
            let link = Flow::new(shares, FlowMetrics::default()).link(IpAddr::from([192, 0, 2, 1]));
            for _ in 0..100 {
                link.has_asked(500);
                if is_paid {
                    link.has_found_payer(500);
                }
            }
            assert_eq!(link.closed.is_cancelled(), !is_paid);
        }
    }
}
