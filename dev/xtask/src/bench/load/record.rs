//! What all the clients of one run have seen.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::link::Failure;
use super::scan::Needle;

/// Each timed write puts this in its pod, with a number of its own.
const MARK: &str = "change-";
static MARKS: Needle = Needle::new(MARK);

#[derive(Default)]
pub(crate) struct Record {
    /// How often each kind of thing went wrong, and how it did the first time.
    faults: Mutex<BTreeMap<String, (usize, String)>>,
    throttled: AtomicU64,
    last_mark: AtomicU64,
    /// The writes whose events have not arrived: for which node each is, and when it was sent.
    awaited: Mutex<HashMap<u64, (usize, Instant)>>,
    delays: Mutex<Vec<Duration>>,
    /// How many watches and tunnels are open, and when the latest was opened.
    streams: Mutex<(usize, Option<Instant>)>,
}

/// What ties an event to its write.
pub(super) struct Mark(u64);

/// Counts as an open stream until it is dropped.
pub(super) struct Open<'a>(&'a Record);

impl Record {
    pub(crate) fn note_fault(&self, kind: impl Into<String>, detail: impl Display) {
        self.faults.lock().entry(kind.into()).or_insert_with(|| (0, detail.to_string())).0 += 1;
    }

    pub(crate) fn note_failure(&self, request: &str, failure: &Failure) {
        let outcome = match failure {
            Failure::Refused { code, .. } => &format!("got {code}"),
            Failure::Unreachable(_) => "got no answer",
            Failure::Unreadable(_) => "got a bad answer",
        };
        self.note_fault(format!("{request} {outcome}"), failure);
    }

    /// A line for each kind of fault since the last call.
    pub(crate) fn take_faults(&self) -> Vec<String> {
        let line = |(kind, (count, first))| format!("{count} × {kind} (the first: {first})");
        mem::take(&mut *self.faults.lock()).into_iter().map(line).collect()
    }

    pub(super) fn note_throttled(&self) {
        self.throttled.fetch_add(1, Relaxed);
    }

    /// How many answers were 429 since the last call.
    pub(crate) fn take_throttled(&self) -> u64 {
        self.throttled.swap(0, Relaxed)
    }

    /// Starts the clock for a write whose event `node` must get.
    pub(super) fn mark(&self, node: usize) -> Mark {
        let number = self.last_mark.fetch_add(1, Relaxed);
        self.awaited.lock().insert(number, (node, Instant::now()));
        Mark(number)
    }

    /// A write that has failed may have no event.
    pub(super) fn withdraw(&self, mark: &Mark) {
        self.awaited.lock().remove(&mark.0);
    }

    pub(super) fn note_event(&self, node: usize, event: &[u8]) {
        let mut awaited = self.awaited.lock();
        for number in MARKS.numbers(event) {
            if let Some(&(_, sent)) = awaited.get(&number).filter(|(owner, _)| *owner == node) {
                awaited.remove(&number);
                self.delays.lock().push(sent.elapsed());
            }
        }
    }

    pub(crate) fn awaited_events(&self) -> usize {
        self.awaited.lock().len()
    }

    /// The times from write to event since the last call. An event that is still awaited is a fault,
    /// and counts with the time that it has taken so far.
    pub(crate) fn take_delays(&self) -> Times {
        let mut delays = mem::take(&mut *self.delays.lock());
        for (node, sent) in mem::take(&mut *self.awaited.lock()).into_values() {
            self.note_fault("an event never arrived", format_args!("for node {node}"));
            delays.push(sent.elapsed());
        }
        Times::new(delays)
    }

    pub(super) fn open(&self) -> Open<'_> {
        let mut streams = self.streams.lock();
        *streams = (streams.0 + 1, Some(Instant::now()));
        Open(self)
    }

    /// How many streams are open, and when the latest was opened.
    pub(crate) fn streams(&self) -> (usize, Option<Instant>) {
        *self.streams.lock()
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.streams.lock().0 -= 1;
    }
}

impl Display for Mark {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{MARK}{}", self.0)
    }
}

/// How long each of many things took.
pub(crate) struct Times(Vec<Duration>);

impl Times {
    pub(crate) fn new(mut times: Vec<Duration>) -> Self {
        times.sort_unstable();
        Self(times)
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    /// In milliseconds, by nearest rank. It is not a number if there are no times.
    pub(crate) fn percentile(&self, percent: usize) -> f64 {
        let rank = (self.0.len() * percent).div_ceil(100);
        self.0.get(rank.saturating_sub(1)).map_or(f64::NAN, |time| time.as_secs_f64() * 1000.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_counts_once_and_only_at_its_own_node() {
        let record = Record::default();
        let [arrives, strays] = [1, 2].map(|node| format!(r#""{}""#, record.mark(node)));
        for event in [&arrives, &arrives, &strays] {
            record.note_event(1, event.as_bytes());
        }
        assert_eq!(record.take_delays().count(), 2);
        assert_eq!(record.take_faults(), ["1 × an event never arrived (the first: for node 2)"]);
    }

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let times = |count| Times::new((1..=count).rev().map(Duration::from_secs).collect());
        assert_eq!([50, 99].map(|percent| times(200).percentile(percent)), [100e3, 198e3]);
        assert_eq!(times(3).percentile(99), 3e3);
        assert!(times(0).percentile(50).is_nan());
    }
}
