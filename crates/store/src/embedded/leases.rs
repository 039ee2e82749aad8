//! When each lease ends.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub(super) struct Lease {
    pub(super) granted: Duration,
    pub(super) deadline: Instant,
}

impl Lease {
    pub(super) fn starting_now(granted: Duration) -> Self {
        Self { granted, deadline: Instant::now() + granted }
    }
}

#[derive(Default)]
pub(super) struct Leases {
    by_id: BTreeMap<i64, Lease>,
    by_deadline: BTreeSet<(Instant, i64)>,
}

impl Leases {
    pub(super) fn get(&self, id: i64) -> Option<Lease> {
        self.by_id.get(&id).copied()
    }

    /// Adds, replaces or removes a lease, and returns what was there.
    pub(super) fn set(&mut self, id: i64, lease: Option<Lease>) -> Option<Lease> {
        let old = self.by_id.remove(&id);
        if let Some(old) = old {
            self.by_deadline.remove(&(old.deadline, id));
        }
        if let Some(lease) = lease {
            self.by_id.insert(id, lease);
            self.by_deadline.insert((lease.deadline, id));
        }
        old
    }

    /// Deadlines and ids, the soonest first.
    pub(super) fn queue(&self) -> impl Iterator<Item = (Instant, i64)> {
        self.by_deadline.iter().copied()
    }
}
