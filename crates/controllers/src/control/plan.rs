//! What to do for one object, and how it is carried out.

use std::fmt::Display;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::sync::Semaphore;

use super::{Api, Event, Failure, Write};

/// The [weight](Write::weight) at which a step takes no more creations. Each holds a copy of a
/// user's template, and a burst of large ones would take gigabytes before any quota is asked.
const HEAVIEST_STEP: usize = 50_000;

/// Something to do. It displays as what it tries: "delete Pod shop/web".
///
/// Most are a [`Write`]. One that must read before it writes is a type of its own.
pub(crate) trait Action: Display + Send + Sync {
    fn perform(&self, api: &Api) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// Steps to take in order, and when to look again if there is no news.
#[derive(Debug, PartialEq)]
pub(crate) struct Plan<A = Write> {
    steps: Vec<(Pace, Vec<A>)>,
    pub(crate) events: Vec<Event>,
    pub(crate) wake: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Pace {
    Together,
    SlowStart,
    Regardless,
}

/// An action that failed.
pub(crate) struct Setback<A> {
    pub(crate) action: A,
    pub(crate) failure: Failure,
}

impl<A> Default for Plan<A> {
    fn default() -> Self {
        Self { steps: Vec::new(), events: Vec::new(), wake: None }
    }
}

impl<A> FromIterator<A> for Plan<A> {
    fn from_iter<I: IntoIterator<Item = A>>(actions: I) -> Self {
        let mut plan = Self::default();
        plan.then(actions);
        plan
    }
}

impl<A> Plan<A> {
    /// Tries all of these at once, if every earlier step succeeded.
    pub(crate) fn then(&mut self, actions: impl IntoIterator<Item = A>) {
        self.add(Pace::Together, actions);
    }

    /// Tries these even if an earlier step failed.
    pub(crate) fn regardless(&mut self, actions: impl IntoIterator<Item = A>) {
        self.add(Pace::Regardless, actions);
    }

    /// Records an Event that depends on no action.
    pub(crate) fn note(&mut self, event: Event) {
        self.events.push(event);
    }

    /// Asks to be planned again at `time`, or at an earlier time already asked for.
    pub(crate) fn wake_at(&mut self, time: Timestamp) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }

    /// Every action, in order.
    pub(crate) fn actions(&self) -> impl Iterator<Item = &A> {
        self.steps.iter().flat_map(|(_, actions)| actions)
    }

    fn add(&mut self, pace: Pace, actions: impl IntoIterator<Item = A>) {
        let actions = Vec::from_iter(actions);
        if !actions.is_empty() {
            self.steps.push((pace, actions));
        }
    }
}

impl Plan {
    /// As [`Self::then`], but tries one, then two, then four, and stops at a failure, so that a
    /// thousand pods that a quota refuses cost one request.
    ///
    /// Says whether it took them all. Those past [`HEAVIEST_STEP`] are left for the next plan.
    pub(crate) fn slow_start(&mut self, writes: impl IntoIterator<Item = Write>) -> bool {
        let (mut writes, mut taken, mut weight) = (writes.into_iter(), Vec::new(), 0);
        while weight < HEAVIEST_STEP
            && let Some(write) = writes.next()
        {
            weight += write.weight();
            taken.push(write);
        }
        self.add(Pace::SlowStart, taken);
        weight < HEAVIEST_STEP || writes.next().is_none()
    }
}

impl<A: Action> Plan<A> {
    /// Returns the first failure, unless that is a lost race and a later one is not.
    pub(super) async fn carry_out(self, api: &Api, requests: &Semaphore) -> Option<Setback<A>> {
        let mut worst = None::<Setback<A>>;
        for (pace, actions) in self.steps {
            let mut size = if pace == Pace::SlowStart { 1 } else { actions.len() };
            let mut actions = actions.into_iter();
            while actions.len() > 0 && (worst.is_none() || pace == Pace::Regardless) {
                let mut batch = FuturesUnordered::new();
                for action in actions.by_ref().take(size) {
                    batch.push(attempt(action, api, requests));
                }
                while let Some(setback) = batch.next().await {
                    if worst.as_ref().is_none_or(|worst| worst.failure.is_lost_race()) {
                        worst = setback.or(worst);
                    }
                }
                size *= 2;
            }
        }
        worst
    }
}

async fn attempt<A: Action>(action: A, api: &Api, requests: &Semaphore) -> Option<Setback<A>> {
    let _permit = requests.acquire().await;
    // Boxed, so that an action that waits for its turn is small.
    let failure = Box::pin(action.perform(api)).await.err()?;
    Some(Setback { action, failure })
}
