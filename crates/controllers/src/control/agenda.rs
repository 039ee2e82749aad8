//! Which keys to plan, and when.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::backoff::Backoff;
use super::echo::Echo;

/// The least time between two plans that write for one object, so that news comes in batches.
const PAUSE: Duration = Duration::from_millis(20);
/// How long a healthy watch may take to report a write.
const PATIENCE: Duration = Duration::from_secs(30);
/// Timers do not follow the wall clock when it is set, so a long wait is taken in parts.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub(super) struct Agenda<K> {
    pub(super) touched: BTreeSet<K>,
    /// Keys whose last plan is running, or has not been reported by the watches.
    held: BTreeMap<K, Hold>,
    /// The held keys that wait only for their echoes.
    waiting: BTreeSet<K>,
    backoffs: BTreeMap<K, Backoff>,
    alarms: BTreeMap<K, Instant>,
    /// The alarms and the ends of holds, by time.
    times: BTreeSet<(Instant, Timer, K)>,
}

#[derive(Default)]
struct Hold {
    is_touched: bool,
    /// When its pause or backoff ended.
    rested: Option<Instant>,
    echoes: Vec<Echo>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Alarm,
    Rested,
}

impl<K: Clone + Ord> Agenda<K> {
    pub(super) fn new() -> Self {
        Self {
            touched: BTreeSet::new(),
            held: BTreeMap::new(),
            waiting: BTreeSet::new(),
            backoffs: BTreeMap::new(),
            alarms: BTreeMap::new(),
            times: BTreeSet::new(),
        }
    }

    pub(super) fn next(&mut self) -> Option<K> {
        loop {
            let key = self.touched.pop_first()?;
            match self.held.get_mut(&key) {
                Some(hold) => hold.is_touched = true,
                None => return Some(key),
            }
        }
    }

    /// The keys that are still to be planned, or whose last plan failed.
    pub(super) fn waiting(&self) -> usize {
        self.touched.len() + self.backoffs.len()
    }

    pub(super) fn set_alarm(&mut self, key: &K, wait: Option<Duration>) {
        if let Some(old) = self.alarms.remove(key) {
            self.times.remove(&(old, Timer::Alarm, key.clone()));
        }
        if let Some(time) = wait.map(|wait| Instant::now() + wait.clamp(PAUSE, LONGEST_SLEEP)) {
            self.alarms.insert(key.clone(), time);
            self.times.insert((time, Timer::Alarm, key.clone()));
        }
    }

    pub(super) fn next_alarm(&self) -> Option<Instant> {
        let overdue = (!self.waiting.is_empty()).then(|| Instant::now() + PATIENCE / 10);
        self.times.first().map(|(time, ..)| *time).into_iter().chain(overdue).min()
    }

    /// Keeps a key from being planned while its plan runs.
    pub(super) fn hold(&mut self, key: K) {
        self.held.insert(key, Hold::default());
    }

    pub(super) fn succeed(&mut self, key: &K) {
        self.backoffs.remove(key);
    }

    pub(super) fn fail(&mut self, key: &K) -> &Backoff {
        self.touched.insert(key.clone());
        let backoff = self.backoffs.entry(key.clone()).or_default();
        backoff.fail();
        backoff
    }

    /// Goes on holding a key whose plan has ended: for a pause or its backoff, and for its echoes.
    pub(super) fn rest(&mut self, key: K, started: Instant, echoes: Vec<Echo>) {
        let until = self.backoffs.get(&key).map_or(started + PAUSE, Backoff::until);
        self.held.entry(key.clone()).or_default().echoes = echoes;
        self.times.insert((until, Timer::Rested, key));
    }

    /// Rings the alarms that are due, and ends the holds that have nothing left to wait for.
    pub(super) fn release(&mut self, now: Instant) {
        while self.times.first().is_some_and(|(time, ..)| *time <= now) {
            match self.times.pop_first() {
                Some((_, Timer::Alarm, key)) => {
                    self.alarms.remove(&key);
                    self.touched.insert(key);
                }
                Some((_, Timer::Rested, key)) => {
                    self.held.entry(key.clone()).or_default().rested = Some(now);
                    self.waiting.insert(key);
                }
                None => {}
            }
        }
        self.waiting.retain(|key| {
            let Some(hold) = self.held.get_mut(key) else { return false };
            let is_overdue = hold.rested.is_some_and(|rested| now >= rested + PATIENCE);
            hold.echoes.retain(|echo| echo.is_awaited(is_overdue));
            if !hold.echoes.is_empty() {
                return true;
            }
            if self.held.remove(key).is_some_and(|hold| hold.is_touched) {
                self.touched.insert(key.clone());
            }
            false
        });
    }
}
