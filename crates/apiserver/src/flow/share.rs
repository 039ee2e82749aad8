//! What each kind of caller may use.

use super::party::Class;

/// How many shares the callers of one household have between them.
const HOUSEHOLD_SHARES: u64 = 4;

/// A bucket that holds `burst`, and refills steadily.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub per_second: u64,
    pub burst: u64,
}

/// What one caller may use.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// In requests. One that stores or fetches much counts as several.
    pub rate: Pace,
    /// In the bytes by which it makes Events grow.
    pub events: Pace,
    pub connections: u64,
    pub watches: u64,
    /// Other requests, until their replies have been sent.
    pub requests: u64,
    /// How many of those are worked on at once.
    pub seats: u64,
    /// The URLs, headers and bodies of its open requests.
    pub sent_bytes: u64,
    /// Replies that wait for it to read them. Streams pause at half of this.
    pub unread_bytes: u64,
}

/// The share of each kind of caller. Administrators and the controllers are held to none.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    pub node: Share,
    /// Of one service account on one node.
    pub pod: Share,
    pub user: Share,
    /// Of the callers without a valid credential at one address.
    pub stranger: Share,
    /// For all connections that have shown no credential yet.
    pub lobby_bytes: u64,
}

impl Default for Shares {
    fn default() -> Self {
        // An agent that restarts makes three requests for each Secret and ConfigMap that it watches.
        let node = Share {
            rate: Pace { per_second: 500, burst: 30_000 },
            events: Pace { per_second: 8 << 10, burst: 8 << 20 },
            connections: 64,
            watches: 8192,
            requests: 8192,
            seats: 16,
            sent_bytes: 64 << 20,
            unread_bytes: 64 << 20,
        };
        // Over HTTP/1.1, each watch and each exec takes a connection.
        let pod = Share { connections: 1024, watches: 4096, requests: 2048, ..node };
        let user = Share {
            rate: Pace { per_second: 2000, burst: 60_000 },
            events: Pace { per_second: 256 << 10, burst: 64 << 20 },
            connections: 2048,
            seats: 64,
            sent_bytes: 256 << 20,
            unread_bytes: 256 << 20,
            ..node
        };
        let stranger = Share {
            rate: Pace { per_second: 100, burst: 2000 },
            requests: 256,
            watches: 256,
            seats: 4,
            sent_bytes: 4 << 20,
            unread_bytes: 4 << 20,
            ..node
        };
        Self { node, pod, user, stranger, lobby_bytes: 256 << 20 }
    }
}

impl Shares {
    /// Multiplies the shares of those who have a credential.
    #[must_use]
    pub fn times(self, factor: u64) -> Self {
        let [node, pod, user] = [self.node, self.pod, self.user].map(|share| share.times(factor));
        Self { node, pod, user, ..self }
    }

    pub(super) fn of(&self, class: Class) -> Option<&Share> {
        match class {
            Class::Administrator | Class::Controller => None,
            Class::Node => Some(&self.node),
            Class::Pod => Some(&self.pod),
            Class::User => Some(&self.user),
            Class::Stranger => Some(&self.stranger),
        }
    }
}

impl Share {
    pub(super) fn of_household(&self) -> Self {
        Self { seats: self.seats.saturating_mul(HOUSEHOLD_SHARES), ..self.times(HOUSEHOLD_SHARES) }
    }

    /// Seats stay as they are: the server has no more of them.
    fn times(&self, factor: u64) -> Self {
        let more = |amount: u64| amount.saturating_mul(factor);
        let faster =
            |pace: Pace| Pace { per_second: more(pace.per_second), burst: more(pace.burst) };
        Self {
            rate: faster(self.rate),
            events: faster(self.events),
            connections: more(self.connections),
            watches: more(self.watches),
            requests: more(self.requests),
            seats: self.seats,
            sent_bytes: more(self.sent_bytes),
            unread_bytes: more(self.unread_bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nodes_watches_cannot_fill_its_connection() {
        assert!(Shares::default().node.watches < u64::from(crate::limits::STREAMS));
    }
}
