//! A party's usage, which all its requests and connections add to.

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::party::Party;
use super::share::Share;
use super::usage::{Bucket, Excess, Stock, Usage};

/// Streams pause at this percentage of the unread bytes, which leaves room for a heartbeat.
const PAUSING: u64 = 50;

/// How often the log says that a party is still being turned away.
const NOTICE_INTERVAL: Duration = Duration::from_mins(10);

/// The tabs of the parties that have used something lately.
#[derive(Default)]
pub(super) struct Tabs(HashMap<Party, Arc<Tab>>);

impl Tabs {
    pub(super) fn open(&mut self, party: Party, share: &Share, now: Instant) -> Arc<Tab> {
        if let Some(tab) = self.0.get(&party) {
            return Arc::clone(tab);
        }
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, tab| Arc::strong_count(tab) > 1 || !tab.usage.lock().is_rested(now));
            self.0.reserve(self.0.len());
        }
        let household = party.household.map(|member| {
            self.open(Party { household: None, member, ..party }, &share.of_household(), now)
        });
        let tab = Arc::new(Tab {
            usage: Mutex::new(Usage::new(*share, now)),
            household,
            seats: Semaphore::new(share.seats as usize),
            drained: Notify::new(),
            next_notice: Mutex::new(now),
        });
        self.0.insert(party, Arc::clone(&tab));
        tab
    }
}

pub(super) struct Tab {
    usage: Mutex<Usage>,
    /// It is charged for everything too.
    household: Option<Arc<Tab>>,
    seats: Semaphore,
    drained: Notify,
    next_notice: Mutex<Instant>,
}

/// Part of a stock, which goes back when this is dropped.
pub(crate) struct Loan {
    tab: Arc<Tab>,
    stock: Stock,
    amount: u64,
}

impl Tab {
    fn and_household(&self) -> impl Iterator<Item = &Self> {
        iter::once(self).chain(self.household.as_deref())
    }

    /// Waits for one of its own seats, and then for one of its household's.
    pub(super) async fn take_seats(&self) -> [Option<SemaphorePermit<'_>>; 2] {
        let own = self.seats.acquire().await.ok();
        let Some(household) = &self.household else { return [own, None] };
        [own, household.seats.acquire().await.ok()]
    }

    pub(super) fn check(&self, bucket: Bucket, now: Instant) -> Result<(), Excess> {
        self.and_household().try_for_each(|tab| tab.usage.lock().check(bucket, now))
    }

    pub(super) fn spend(&self, bucket: Bucket, amount: u64, now: Instant) {
        if amount > 0 {
            self.and_household().for_each(|tab| tab.usage.lock().spend(bucket, amount, now));
        }
    }

    pub(super) fn is_past(&self, stock: Stock, percent: u64) -> bool {
        self.and_household().any(|tab| tab.usage.lock().is_past(stock, percent))
    }

    pub(super) fn check_stock(&self, stock: Stock) -> Result<(), Excess> {
        if self.is_past(stock, 100) { Err(Excess::Full(stock)) } else { Ok(()) }
    }

    /// Counts what is already in use, whether or not it fits.
    pub(super) fn hold(self: &Arc<Self>, stock: Stock, amount: u64) -> Loan {
        self.and_household().for_each(|tab| tab.usage.lock().hold(stock, amount));
        Loan { tab: Arc::clone(self), stock, amount }
    }

    pub(super) fn borrow(self: &Arc<Self>, stock: Stock, amount: u64) -> Result<Loan, Excess> {
        let loan = self.hold(stock, amount);
        self.check_stock(stock).map(|()| loan)
    }

    /// Whether its streams must wait for it to read.
    pub(super) fn is_clogged(&self) -> bool {
        self.is_past(Stock::Unread, PAUSING)
    }

    pub(super) async fn until_unclogged(self: Arc<Self>) {
        for tab in self.and_household() {
            let drained = tab.drained.notified();
            if tab.usage.lock().is_past(Stock::Unread, PAUSING) {
                drained.await;
            }
        }
    }

    pub(super) fn is_notice_due(&self, now: Instant) -> bool {
        let mut next = self.next_notice.lock();
        let is_due = *next <= now;
        if is_due {
            *next = now + NOTICE_INTERVAL;
        }
        is_due
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        for tab in self.tab.and_household() {
            let mut usage = tab.usage.lock();
            let was_clogged = usage.is_past(Stock::Unread, PAUSING);
            usage.give_back(self.stock, self.amount);
            let has_drained = was_clogged && !usage.is_past(Stock::Unread, PAUSING);
            drop(usage);
            if has_drained {
                tab.drained.notify_waiters();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::flow::Shares;

    fn party(household: Option<u64>, member: u64) -> Party {
        Party { household, member, ..Party::default() }
    }

    #[test]
    fn a_household_has_four_shares_and_takes_nothing_from_another() {
        let (mut tabs, now) = (Tabs::default(), Instant::now());
        let share = Share { watches: 1, ..Shares::default().pod };
        let mut watch = |household, member| {
            tabs.open(party(Some(household), member), &share, now).borrow(Stock::Watches, 1).ok()
        };
        let mut loans: Vec<_> = [1, 1, 2, 3, 4, 5].map(|member| watch(7, member)).into();
        let granted: Vec<_> = loans.iter().map(Option::is_some).collect();
        assert_eq!(granted, [true, false, true, true, true, false]);
        assert!(watch(8, 1).is_some());
        loans.remove(0);
        assert!(watch(7, 5).is_some());
    }

    #[test]
    fn many_accounts_bring_a_household_no_more_seats_than_four() {
        let (mut tabs, now) = (Tabs::default(), Instant::now());
        let share = Share { seats: 1, ..Shares::default().pod };
        let callers = [(7, 1), (7, 1), (7, 2), (7, 3), (7, 4), (7, 5), (8, 1)]
            .map(|(household, member)| tabs.open(party(Some(household), member), &share, now));
        let mut seats: Vec<_> = callers.iter().map(|tab| tab.take_seats().now_or_never()).collect();
        let granted: Vec<_> = seats.iter().map(Option::is_some).collect();
        assert_eq!(granted, [true, false, true, true, true, false, true]);
        seats.remove(0);
        assert!(callers[5].take_seats().now_or_never().is_some());
    }

    #[test]
    fn only_parties_that_hold_and_owe_nothing_are_forgotten() {
        let (mut tabs, start) = (Tabs::default(), Instant::now());
        let share = Share { watches: 1, ..Shares::default().node };
        let _watch = tabs.open(party(None, 0), &share, start).borrow(Stock::Watches, 1);
        tabs.open(party(None, 1), &share, start).spend(Bucket::Events, u64::MAX, start);
        for second in 2..1000 {
            let now = start + Duration::from_secs(second);
            tabs.open(party(None, second), &share, now).spend(Bucket::Rate, 1, now);
        }
        assert!(tabs.0.len() < 20);
        assert!(tabs.open(party(None, 0), &share, start).borrow(Stock::Watches, 1).is_err());
        assert!(tabs.open(party(None, 1), &share, start).check(Bucket::Events, start).is_err());
    }
}
