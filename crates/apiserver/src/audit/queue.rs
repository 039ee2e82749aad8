//! The entries that wait for the disk.

use std::mem;

use parking_lot::{Condvar, Mutex};

/// One of the two logs. Each has a queue and files of its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lane {
    Main,
    Overflow,
}

impl Lane {
    pub(super) fn file_name(self) -> &'static str {
        match self {
            Self::Main => "audit.log",
            Self::Overflow => "overflow.log",
        }
    }

    fn most_bytes_waiting(self) -> usize {
        match self {
            Self::Main => 8 << 20,
            Self::Overflow => 2 << 20,
        }
    }
}

#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    batches: [Batch; 2],
    is_closed: bool,
}

#[derive(Default)]
pub(super) struct Batch {
    pub(super) lines: Vec<String>,
    /// How many entries found no room.
    pub(super) turned_away: u64,
    bytes: usize,
}

impl Queue {
    pub(super) fn push(&self, lane: Lane, line: String) {
        let batch = &mut self.state.lock().batches[lane as usize];
        if batch.bytes < lane.most_bytes_waiting() {
            batch.bytes += line.len();
            batch.lines.push(line);
        } else {
            batch.turned_away += 1;
        }
        self.changed.notify_one();
    }

    /// Waits for entries, and takes all of each lane. Gives nothing once it is closed and empty.
    pub(super) fn take(&self) -> Option<[Batch; 2]> {
        let is_empty = |state: &State| state.batches.iter().all(|batch| batch.lines.is_empty());
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| is_empty(state) && !state.is_closed);
        (!is_empty(&state)).then(|| mem::take(&mut state.batches))
    }

    pub(super) fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_lane_counts_what_it_turns_away_and_leaves_the_other_alone() {
        let queue = Queue::default();
        (0..5).for_each(|_| queue.push(Lane::Overflow, "x".repeat(1 << 20)));
        queue.push(Lane::Main, "kept".to_owned());
        queue.close();
        let counts = queue.take().unwrap().map(|batch| (batch.lines.len(), batch.turned_away));
        assert_eq!(counts, [(1, 0), (2, 3)]);
        assert!(queue.take().is_none());
    }
}
