//! Which revision is due to be compacted. No I/O.

use std::collections::VecDeque;
use std::time::Instant;

use crate::Retention;

/// History goes in steps of this fraction of what is kept.
const STEPS: u32 = 10;

pub(super) struct Schedule {
    retention: Retention,
    /// Revisions that were the newest once, and when.
    samples: VecDeque<(Instant, i64)>,
    /// The newest revision that is known to be old enough.
    aged: i64,
    compacted: i64,
}

impl Schedule {
    pub(super) fn new(retention: Retention) -> Self {
        // Nothing comes before the first revision.
        Self { retention, samples: VecDeque::new(), aged: 0, compacted: 1 }
    }

    pub(super) fn is_on(&self) -> bool {
        self.retention != Retention::default()
    }

    /// Takes note of the store's revision. The answer stays due until it is [`done`](Self::done).
    pub(super) fn due(&mut self, now: Instant, newest: i64) -> Option<i64> {
        if let Some(age) = self.retention.age {
            if self.samples.back().is_none_or(|(when, _)| now - *when >= age / STEPS) {
                self.samples.push_back((now, newest));
            }
            while let Some((_, revision)) =
                self.samples.pop_front_if(|(when, _)| now - *when >= age)
            {
                self.aged = revision;
            }
        }
        let surplus = self.retention.revisions.and_then(|kept| {
            let kept = i64::try_from(kept).ok()?;
            Some(newest - kept)
                .filter(|surplus| *surplus >= self.compacted + kept / i64::from(STEPS))
        });
        Some(self.aged.max(surplus.unwrap_or(0))).filter(|target| *target > self.compacted)
    }

    pub(super) fn done(&mut self, revision: i64) {
        self.compacted = revision;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// What is compacted at each second, for a store that is at these revisions.
    fn play(retention: Retention, revisions: &[i64]) -> Vec<i64> {
        let (mut schedule, start) = (Schedule::new(retention), Instant::now());
        let step = |(second, newest): (u64, &i64)| {
            let due = schedule.due(start + Duration::from_secs(second), *newest);
            due.inspect(|revision| schedule.done(*revision)).unwrap_or(0)
        };
        (0..).zip(revisions).map(step).collect()
    }

    #[test]
    fn history_goes_once_it_passes_either_limit_and_never_sooner() {
        let (age, revisions) = (Some(Duration::from_secs(2)), Some(100));
        let store = [5, 50, 120, 125, 400, 400, 400, 400];
        assert_eq!(play(Retention::default(), &store), [0; 8]);
        assert_eq!(
            play(Retention { age, revisions: None }, &store),
            [0, 0, 5, 50, 120, 125, 400, 0]
        );
        assert_eq!(play(Retention { age: None, revisions }, &store), [0, 0, 20, 0, 300, 0, 0, 0]);
        assert_eq!(play(Retention { age, revisions }, &store), [0, 0, 20, 50, 300, 0, 400, 0]);
    }
}
