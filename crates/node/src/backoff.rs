//! Waiting between attempts to reach the server.

use std::time::Duration;

use tokio::time::Instant;

/// Short, so that a server that merely restarts is found again at once.
const FIRST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(8);

/// Doubling delays with jitter, so that nodes that lost the server together do not return together.
#[derive(Debug, Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Counts a failure, and returns how long to wait after it.
    pub(crate) fn next(&mut self) -> Duration {
        let ceiling = doubled(FIRST, self.failures, LONGEST);
        self.failures = self.failures.saturating_add(1);
        ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
    }

    /// Counts a failure, and waits.
    pub(crate) async fn wait(&mut self) {
        tokio::time::sleep(self.next()).await;
    }

    /// Whether nothing has failed since the last success.
    pub(crate) fn is_clear(&self) -> bool {
        self.failures == 0
    }

    /// Records a success.
    pub(crate) fn clear(&mut self) {
        self.failures = 0;
    }

    /// Records that a stream has ended. One that ends as soon as it begins is no success.
    pub(crate) fn clear_if_it_lasted(&mut self, opened: Instant) {
        if opened.elapsed() > Duration::from_secs(1) {
            self.clear();
        }
    }
}

/// `first`, doubled so many times, but no more than `longest`.
pub(crate) fn doubled(first: Duration, times: u32, longest: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(times)).min(longest)
}
