//! How much work waits for each controller.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

/// The queues of the controllers that have run. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Queues(Arc<Mutex<BTreeMap<&'static str, Arc<AtomicUsize>>>>);

impl Queues {
    /// Each controller's name, and how many objects it is working on, has yet to, or will retry.
    pub fn depths(&self) -> Vec<(&'static str, usize)> {
        self.0.lock().iter().map(|(name, depth)| (*name, depth.load(Ordering::Relaxed))).collect()
    }

    pub(super) fn backlog_of(&self, controller: &'static str) -> Backlog {
        Backlog { total: Arc::clone(self.0.lock().entry(controller).or_default()), own: 0 }
    }
}

/// One loop's part of its controller's queue. It goes with the loop.
pub(super) struct Backlog {
    total: Arc<AtomicUsize>,
    own: usize,
}

impl Backlog {
    pub(super) fn set(&mut self, depth: usize) {
        self.total.fetch_add(depth.wrapping_sub(self.own), Ordering::Relaxed);
        self.own = depth;
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_is_the_sum_of_its_running_loops() {
        let queues = Queues::default();
        let [mut one, mut two, mut other] = ["a", "a", "b"].map(|name| queues.backlog_of(name));
        one.set(5);
        two.set(2);
        other.set(1);
        one.set(3);
        assert_eq!(queues.depths(), [("a", 5), ("b", 1)]);
        drop((one, other));
        assert_eq!(queues.depths(), [("a", 2), ("b", 0)]);
    }
}
