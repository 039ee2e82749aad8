//! How long to wait after a failure.

use std::time::Duration;

use tokio::time::Instant;

const FIRST: Duration = Duration::from_millis(20);
/// Short, so that a controller catches up promptly once a right or a quota returns.
const LONGEST: Duration = Duration::from_secs(4);
const QUIET: Duration = Duration::from_secs(30);

/// Doubles with each failure, and starts over after a quiet spell.
#[derive(Default)]
pub(super) struct Backoff {
    failures: u32,
    delay: Duration,
    until: Option<Instant>,
}

impl Backoff {
    pub(super) fn fail(&mut self) {
        let now = Instant::now();
        let recent = self.until.is_some_and(|until| now < until + QUIET);
        self.failures = if recent { self.failures.saturating_add(1) } else { 1 };
        self.delay = if recent { LONGEST.min(2 * self.delay) } else { FIRST };
        // Jitter keeps things that failed together from returning together.
        self.until = Some(now + self.delay.mul_f32(0.5 + fastrand::f32() / 2.0));
    }

    /// How many failures there have been in a row.
    pub(super) fn failures(&self) -> u32 {
        self.failures
    }

    /// Thins out the reports of a lasting failure, to one every few minutes.
    pub(super) fn is_worth_telling(&self) -> bool {
        self.failures.is_power_of_two() || self.failures.is_multiple_of(64)
    }

    /// When to try again.
    pub(super) fn until(&self) -> Instant {
        self.until.unwrap_or_else(Instant::now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_a_limit() {
        let mut backoff = Backoff::default();
        let delays = [(); 11].map(|()| {
            backoff.fail();
            backoff.delay.as_millis()
        });
        assert_eq!(delays, [20, 40, 80, 160, 320, 640, 1280, 2560, 4000, 4000, 4000]);
    }
}
