//! Time that passes only while the controller is there to see it.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

/// Counts the time since the controller started, but no more than one `step` between two readings.
///
/// A process that was suspended has heard no heartbeats through no fault of the nodes. With this
/// clock the suspension, however long, costs them a step.
pub(super) struct Clock {
    step: Duration,
    last_read: Instant,
    elapsed: Duration,
}

impl Clock {
    pub(super) fn new(step: Duration) -> Self {
        Self { step, last_read: Instant::now(), elapsed: Duration::ZERO }
    }

    pub(super) fn now(&mut self) -> Duration {
        let now = Instant::now();
        self.elapsed += self.step.min(now - self.last_read);
        self.last_read = now;
        self.elapsed
    }

    /// When to look again, so as to see `wait` pass.
    pub(super) fn alarm(&self, now: Timestamp, wait: Duration) -> Timestamp {
        now + wait.min(self.step)
    }
}
