//! The loop: plans for the objects that news has touched, each on its own schedule.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt::Display;

use futures::stream::{BoxStream, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

use super::agenda::Agenda;
use super::backoff::Backoff;
use super::{Action, Api, Cache, Failure, Key, Plan, Setback, Update};

const CONCURRENT_PLANS: usize = 32;
const CONCURRENT_REQUESTS: usize = 32;
/// How much news is taken in before plans get their turn.
const NEWS_AT_ONCE: usize = 256;
/// A stale cache explains a broken bound for about a second; after that it is a denial.
const HONEST_BREACHES: u32 = 8;

/// What a controller knows, and what follows from it. It does no I/O.
pub(crate) trait Reconciler {
    /// What one plan is about. Of those that wait, the least is planned first.
    type Key: Clone + Ord;
    /// News from one of its watches.
    type News;
    type Action: Action;

    /// Takes in news, and adds the keys whose plans it could change.
    fn observe(&mut self, news: Self::News, touched: &mut BTreeSet<Self::Key>);

    /// Whether every watch has listed. Nothing is planned before that.
    fn is_ready(&self) -> bool;

    /// What to do for `key`, which may be gone. The caches have seen the last plan's writes.
    fn plan(&mut self, key: &Self::Key, now: Timestamp) -> Plan<Self::Action>;

    /// Hears how a plan with actions ended. After a setback the key is planned again by itself.
    fn settle(&mut self, _key: &Self::Key, _setback: Option<&Setback<Self::Action>>) {}
}

/// Takes in news of objects that each have a plan of their own, and touches those.
pub(crate) fn observe_each<T: PartialEq>(
    cache: &mut Cache<T>,
    update: Update<T>,
    touched: &mut BTreeSet<Key>,
) {
    cache.apply(update, |key, _, _| _ = touched.insert(key.clone()));
}

/// Carries out a reconciler's plans until its news ends. With nothing to do, it sets no timer.
pub(crate) async fn reconcile<R: Reconciler>(
    api: &Api,
    mut reconciler: R,
    mut news: BoxStream<'static, R::News>,
) {
    let requests = &Semaphore::new(CONCURRENT_REQUESTS);
    let (mut agenda, mut running) = (Agenda::new(), FuturesUnordered::new());
    let mut backlog = api.backlog();
    loop {
        agenda.release(Instant::now());
        while running.len() < CONCURRENT_PLANS && reconciler.is_ready() {
            let Some(key) = agenda.next() else { break };
            // A list touches every object, and the server shares these threads.
            tokio::task::coop::consume_budget().await;
            let now = Timestamp::now();
            let mut plan = reconciler.plan(&key, now);
            plan.events.drain(..).for_each(|event| api.record(event));
            let wait = |wake: Timestamp| wake.duration_since(now).try_into().unwrap_or_default();
            agenda.set_alarm(&key, plan.wake.map(wait));
            if plan.actions().next().is_none() {
                agenda.succeed(&key);
                continue;
            }
            agenda.hold(key.clone());
            let (api, started) = (api.listening(), Instant::now());
            running.push(async move {
                let setback = plan.carry_out(&api, requests).await;
                (key, started, setback, api.take_echoes())
            });
        }
        backlog.set(agenda.waiting() + running.len());
        let alarm = agenda.next_alarm();
        tokio::select! {
            first = news.next() => {
                let Some(first) = first else { return };
                reconciler.observe(first, &mut agenda.touched);
                for _ in 1..NEWS_AT_ONCE {
                    let Some(more) = news.next().now_or_never() else { break };
                    let Some(more) = more else { return };
                    reconciler.observe(more, &mut agenda.touched);
                }
            }
            Some((key, started, setback, echoes)) = running.next() => {
                reconciler.settle(&key, setback.as_ref());
                match setback {
                    Some(Setback { action, failure }) => report(api, action, &failure, agenda.fail(&key)),
                    None => agenda.succeed(&key),
                }
                agenda.rest(key, started, echoes);
            }
            () = sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {}
        }
    }
}

pub(super) fn report(api: &Api, action: impl Display, failure: &Failure, backoff: &Backoff) {
    if !backoff.is_worth_telling() {
        return;
    }
    if failure.breaks_bound() && backoff.failures() >= HONEST_BREACHES {
        api.deny(action, failure);
    } else {
        api.report(action, failure);
    }
}
