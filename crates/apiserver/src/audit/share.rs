//! How much of the main log one caller may fill.
//!
//! A share is a bucket that holds an eighth of a file and refills in an hour. One caller therefore
//! needs hours to cause one rotation, however fast it asks.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use super::Cause;

const SHARES_IN_A_FILE: u64 = 8;
const REFILL_TIME: Duration = Duration::from_hours(1);

/// How often the main log says that a caller is still beyond its share.
const NOTICE_INTERVAL: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Placement {
    Main,
    Overflow,
    /// The main log should say where the caller's entries have gone.
    OverflowWithNotice,
}

pub(super) struct Shares {
    bytes: u64,
    /// Callers are known by their hash, since they choose how long their names are.
    hasher: RandomState,
    buckets: HashMap<u64, Bucket>,
}

struct Bucket {
    /// When it will be as good as new.
    full_at: Instant,
    next_notice: Instant,
}

impl Shares {
    pub(super) fn of_file(file_bytes: u64) -> Self {
        let bytes = (file_bytes / SHARES_IN_A_FILE).max(1);
        Self { bytes, hasher: RandomState::new(), buckets: HashMap::new() }
    }

    /// Says where an entry of `bytes` goes, and charges the caller if that is the main log.
    pub(super) fn place(
        &mut self,
        caller: &str,
        cause: Cause,
        bytes: usize,
        now: Instant,
    ) -> Placement {
        if self.buckets.len() == self.buckets.capacity() {
            self.buckets.retain(|_, bucket| bucket.full_at.max(bucket.next_notice) > now);
            self.buckets.reserve(self.buckets.len());
        }
        let bucket = self.buckets.entry(self.hasher.hash_one((caller, cause)));
        let bucket = bucket.or_insert(Bucket { full_at: now, next_notice: now });
        let cost = REFILL_TIME.mul_f64(bytes as f64 / self.bytes as f64);
        let full_at = bucket.full_at.max(now) + cost;
        if full_at <= now + REFILL_TIME {
            bucket.full_at = full_at;
            Placement::Main
        } else if bucket.next_notice <= now {
            bucket.next_notice = now + NOTICE_INTERVAL;
            Placement::OverflowWithNotice
        } else {
            Placement::Overflow
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Placement::{Main, Overflow, OverflowWithNotice};
    use super::*;

    #[test]
    fn a_spent_share_diverts_only_its_caller_and_cause_until_it_refills() {
        let (mut shares, start) = (Shares::of_file(8000), Instant::now());
        for (minute, caller, cause, expected) in [
            (0, "a", Cause::Denial, Main),
            (0, "a", Cause::Denial, Main),
            (0, "a", Cause::Denial, OverflowWithNotice),
            (1, "a", Cause::Denial, Overflow),
            (1, "a", Cause::SecretRead, Main),
            (1, "b", Cause::Denial, Main),
            (11, "a", Cause::Denial, OverflowWithNotice),
            (30, "a", Cause::Denial, Main),
        ] {
            let now = start + Duration::from_mins(minute);
            assert_eq!(shares.place(caller, cause, 500, now), expected, "{caller} at {minute}");
        }
    }

    #[test]
    fn callers_that_have_gone_quiet_are_forgotten() {
        let (mut shares, start) = (Shares::of_file(8000), Instant::now());
        for hour in 0..1000 {
            shares.place(&hour.to_string(), Cause::Denial, 500, start + Duration::from_hours(hour));
        }
        assert!(shares.buckets.len() < 10);
    }
}
