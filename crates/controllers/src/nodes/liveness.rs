//! Tells a node that is lost from a control plane that is cut off.
//!
//! Silence alone proves nothing, since the fault may be ours. A node counts as lost only once Ready
//! nodes have been heard, without a break, for a whole grace period in which it was not well.

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::time::Duration;

use super::node::Readiness;

/// Times are by the controller's [`Clock`](super::Clock).
pub(super) struct Liveness {
    grace: Duration,
    nodes: HashMap<String, Record>,
    /// The nodes that are not Ready, and not yet lost.
    suspect: BTreeSet<String>,
    lost: BTreeSet<String>,
    /// The latest unbroken run of Ready nodes' heartbeats.
    contact: Option<Contact>,
}

struct Record {
    readiness: Readiness,
    /// Its last heartbeat, or else when it was first seen.
    heard: Duration,
}

#[derive(Clone, Copy)]
struct Contact {
    first: Duration,
    last: Duration,
}

impl Liveness {
    pub(super) fn new(grace: Duration) -> Self {
        let (nodes, suspect, lost) = Default::default();
        Self { grace, nodes, suspect, lost, contact: None }
    }

    /// Notes what a node's object says. That is no sign of life.
    pub(super) fn track(&mut self, name: &str, readiness: Readiness, now: Duration) {
        let record = self.nodes.entry(name.into()).or_insert(Record { readiness, heard: now });
        record.readiness = readiness;
        if readiness == Readiness::Ready {
            self.suspect.remove(name);
            self.lost.remove(name);
        } else if !self.lost.contains(name) {
            self.suspect.insert(name.into());
        }
    }

    pub(super) fn forget(&mut self, name: &str) {
        self.nodes.remove(name);
        self.suspect.remove(name);
        self.lost.remove(name);
    }

    /// Notes a heartbeat, and returns the other nodes that it shows to be lost.
    pub(super) fn hear(&mut self, name: &str, now: Duration) -> Vec<String> {
        let Some(record) = self.nodes.get_mut(name) else { return Vec::new() };
        record.heard = now;
        if record.readiness != Readiness::Ready {
            // It is back, and is about to say how it is.
            if record.readiness == Readiness::Unknown {
                self.suspect.extend(self.lost.take(name));
            }
            return Vec::new();
        }
        let first = self.contact(now).map(|contact| contact.first).unwrap_or_else(|| {
            // The others get as long to come back as they would have after a restart.
            self.suspect.extend(mem::take(&mut self.lost));
            now
        });
        self.contact = Some(Contact { first, last: now });
        let is_lost = |name: &String| {
            let record = &self.nodes[name];
            let is_silent = record.readiness == Readiness::Unknown;
            now - if is_silent { first.max(record.heard) } else { first } >= self.grace
        };
        let lost = Vec::from_iter(self.suspect.extract_if(.., is_lost));
        self.lost.extend(lost.iter().cloned());
        lost
    }

    /// How much longer a node may stay silent before it is marked so.
    pub(super) fn grace_left(&self, name: &str, now: Duration) -> Option<Duration> {
        self.grace.checked_sub(now - self.nodes.get(name)?.heard).filter(|left| !left.is_zero())
    }

    pub(super) fn is_lost(&self, name: &str) -> bool {
        self.lost.contains(name)
    }

    /// Whether a node's pods may be evicted for its state: it is lost, and others still are not.
    pub(super) fn may_clear(&self, name: &str, now: Duration) -> bool {
        self.is_lost(name) && self.contact(now).is_some()
    }

    fn contact(&self, now: Duration) -> Option<Contact> {
        self.contact.filter(|contact| now - contact.last < self.grace / 2)
    }
}
