//! What has been used of one share. No I/O, and no clock.

use std::time::Duration;

use tokio::time::Instant;

use super::share::{Pace, Share};

/// What refills with time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Bucket {
    Rate,
    Events,
}

/// What is held, and then given back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stock {
    Connections,
    Watches,
    Requests,
    Sent,
    Unread,
}

/// Why a request is turned away.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Excess {
    /// It will have something in it again after this long.
    Empty(Bucket, Duration),
    Full(Stock),
    /// No seat came free in time.
    Queue,
}

impl Excess {
    /// Its name in metrics, and its meaning for people.
    pub(super) fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Empty(Bucket::Rate, _) => ("rate", "has made too many requests"),
            Self::Empty(Bucket::Events, _) => ("events", "has written too many Events"),
            Self::Full(Stock::Connections) => ("connections", "has too many connections open"),
            Self::Full(Stock::Watches) => ("watches", "has too many watches open"),
            Self::Full(Stock::Requests) => ("requests", "has too many requests open"),
            Self::Full(Stock::Sent) => ("sent", "has too many bytes in open requests"),
            Self::Full(Stock::Unread) => ("unread", "has left too much of its replies unread"),
            Self::Queue => ("queue", "has waited too long for its turn"),
        }
    }
}

pub(super) struct Usage {
    share: Share,
    /// When each bucket will be as good as new.
    full_at: [Instant; 2],
    held: [u64; 5],
}

impl Usage {
    pub(super) fn new(share: Share, now: Instant) -> Self {
        Self { share, full_at: [now; 2], held: [0; 5] }
    }

    /// What a request costs is known only afterwards, so a bucket need only have something in it.
    pub(super) fn check(&self, bucket: Bucket, now: Instant) -> Result<(), Excess> {
        let pace = self.pace(bucket);
        let empty_until = self.full_at[bucket as usize].saturating_duration_since(now);
        match empty_until.checked_sub(time_for(pace, pace.burst.saturating_sub(1))) {
            Some(wait) if !wait.is_zero() => Err(Excess::Empty(bucket, wait)),
            _ => Ok(()),
        }
    }

    /// The debt is at most one more bucket, so a long download shuts nobody out for long.
    pub(super) fn spend(&mut self, bucket: Bucket, amount: u64, now: Instant) {
        let pace = self.pace(bucket);
        let full_at = &mut self.full_at[bucket as usize];
        let debt = full_at.saturating_duration_since(now) + time_for(pace, amount);
        *full_at = now + debt.min(2 * time_for(pace, pace.burst));
    }

    pub(super) fn hold(&mut self, stock: Stock, amount: u64) {
        self.held[stock as usize] += amount;
    }

    pub(super) fn give_back(&mut self, stock: Stock, amount: u64) {
        self.held[stock as usize] -= amount;
    }

    /// Whether more than `percent` of the share of `stock` is held.
    pub(super) fn is_past(&self, stock: Stock, percent: u64) -> bool {
        let most = match stock {
            Stock::Connections => self.share.connections,
            Stock::Watches => self.share.watches,
            Stock::Requests => self.share.requests,
            Stock::Sent => self.share.sent_bytes,
            Stock::Unread => self.share.unread_bytes,
        };
        self.held[stock as usize] * 100 > most.saturating_mul(percent)
    }

    /// Whether its buckets are as good as new.
    pub(super) fn is_rested(&self, now: Instant) -> bool {
        self.full_at.iter().all(|full_at| *full_at <= now)
    }

    fn pace(&self, bucket: Bucket) -> Pace {
        match bucket {
            Bucket::Rate => self.share.rate,
            Bucket::Events => self.share.events,
        }
    }
}

fn time_for(pace: Pace, amount: u64) -> Duration {
    Duration::from_nanos(amount.saturating_mul(1_000_000_000 / pace.per_second.max(1)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::Shares;

    fn share() -> Share {
        Share { rate: Pace { per_second: 10, burst: 3 }, watches: 4, ..Shares::default().node }
    }

    #[test]
    fn a_bucket_allows_its_burst_and_then_its_pace_and_says_how_long_to_wait() {
        let start = Instant::now();
        let mut usage = Usage::new(share(), start);
        // When, what it costs, and how long it is told to wait.
        for (millis, cost, wait) in [
            (0, 1, None),
            (0, 1, None),
            (0, 1, None),
            (0, 1, Some(100)),
            (60, 1, Some(40)),
            (100, 1, None),
            (100, 1, Some(100)),
            (60_000, 1_000_000, None),
            (60_000, 1, Some(400)),
            (60_400, 1, None),
        ] {
            let now = start + Duration::from_millis(millis);
            let excess = wait.map(|it| Excess::Empty(Bucket::Rate, Duration::from_millis(it)));
            assert_eq!(usage.check(Bucket::Rate, now).err(), excess, "at {millis}");
            if excess.is_none() {
                usage.spend(Bucket::Rate, cost, now);
            }
            assert_eq!(usage.check(Bucket::Events, now), Ok(()));
        }
    }

    #[test]
    fn a_stock_is_past_its_share_only_while_too_much_is_held() {
        let mut usage = Usage::new(share(), Instant::now());
        let past = |usage: &Usage| [50, 100, 200].map(|it| usage.is_past(Stock::Watches, it));
        usage.hold(Stock::Watches, 4);
        assert_eq!(past(&usage), [true, false, false]);
        usage.hold(Stock::Watches, 1);
        assert_eq!(past(&usage), [true, true, false]);
        assert!(!usage.is_past(Stock::Requests, 0));
        usage.give_back(Stock::Watches, 3);
        assert_eq!(past(&usage), [false; 3]);
    }
}
