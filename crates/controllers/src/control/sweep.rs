//! A loop for a plan that must weigh all objects against each other.

use std::collections::HashMap;
use std::fmt::Display;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, timeout_at};

use super::backoff::Backoff;
use super::reconcile::report;
use super::{Api, Failure, Key};

/// Plans are made afresh after this many actions, so that a long one does not run on old news.
const ROUND: usize = 256;
const CONCURRENT_REQUESTS: usize = 16;

/// What a controller knows, and what follows from it. It does no I/O.
pub(crate) trait Planner {
    /// News from one of its watches.
    type Update;
    /// One write. Followed by its key, it displays as what it tries to do: "bind pod" a/b.
    type Action: Clone + Display;

    /// Takes in news, and says whether it could change the plan.
    fn observe(&mut self, update: Self::Update) -> bool;

    /// The first `most` things that are left to do, with at most one action for each object.
    fn plan(&self, most: usize) -> Vec<(Key, Self::Action)>;

    /// How many objects a whole plan would weigh.
    fn waiting(&self) -> usize;

    /// Notes that an action succeeded, so that the next plan need not wait for the watch to say so.
    fn record(&mut self, key: Key, action: Self::Action);
}

/// Carries out a planner's actions until its updates end. With nothing to do, it sets no timer.
pub(crate) async fn run<P: Planner, F: Future<Output = Result<(), Failure>>>(
    api: &Api,
    mut planner: P,
    mut updates: BoxStream<'static, P::Update>,
    apply: impl Fn(Key, P::Action) -> F,
) {
    let mut retries = HashMap::<Key, Backoff>::new();
    let mut backlog = api.backlog();
    loop {
        while let Some(update) = updates.next().now_or_never() {
            let Some(update) = update else { return };
            planner.observe(update);
        }
        let (mut due, mut waiting) = (Vec::new(), HashMap::new());
        let now = Instant::now();
        // Enough for a full round even if all that have failed must still wait.
        let most = ROUND + retries.len();
        let plan = planner.plan(most);
        let is_cut_short = plan.len() == most;
        backlog.set(if is_cut_short { planner.waiting() } else { plan.len() });
        for (key, action) in plan {
            let retry = retries.remove_entry(&key);
            if retry.as_ref().is_none_or(|(_, backoff)| backoff.until() <= now) && due.len() < ROUND
            {
                due.push((key, action));
            }
            waiting.extend(retry);
        }
        waiting.extend(retries.drain().filter(|_| is_cut_short));
        retries = waiting;
        if due.is_empty() {
            let retry = retries.values().map(Backoff::until).min();
            let news = next_news(&mut planner, &mut updates);
            let open = match retry {
                Some(deadline) => timeout_at(deadline, news).await.unwrap_or(true),
                None => news.await,
            };
            if !open {
                return;
            }
            continue;
        }

        let attempts = due.into_iter().map(|(key, action)| {
            apply(key.clone(), action.clone()).map(|result| (key, action, result))
        });
        let mut results =
            stream::iter(Vec::from_iter(attempts)).buffer_unordered(CONCURRENT_REQUESTS);
        while let Some((key, action, result)) = results.next().await {
            match result {
                Ok(()) => {
                    retries.remove(&key);
                    planner.record(key, action);
                }
                Err(failure) => {
                    let backoff = retries.entry(key.clone()).or_default();
                    backoff.fail();
                    report(api, format_args!("{action} {key}"), &failure, backoff);
                }
            }
        }
    }
}

/// Waits for an update that matters. False means that there will be no more.
async fn next_news<P: Planner>(
    planner: &mut P,
    updates: &mut BoxStream<'static, P::Update>,
) -> bool {
    while let Some(update) = updates.next().await {
        if planner.observe(update) {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use tokio::sync::mpsc;

    use super::*;

    /// Each update names a chore, to be done once.
    struct Chores(BTreeSet<Key>);

    impl Planner for Chores {
        type Update = Key;
        type Action = &'static str;

        fn observe(&mut self, key: Key) -> bool {
            self.0.insert(key)
        }

        fn plan(&self, most: usize) -> Vec<(Key, &'static str)> {
            self.0.iter().take(most).map(|key| (key.clone(), "do")).collect()
        }

        fn waiting(&self) -> usize {
            self.0.len()
        }

        fn record(&mut self, key: Key, _: &'static str) {
            self.0.remove(&key);
        }
    }

    #[tokio::test]
    async fn a_failing_action_is_retried_and_holds_up_no_other() {
        let chores = (0..2 * ROUND).map(|n| Key::new("", &format!("{n:04}")));
        let updates = stream::iter(chores).chain(stream::pending()).boxed();
        let (attempted, mut attempts) = mpsc::unbounded_channel();
        let apply = move |key: Key, _| {
            let result = if key.name == "0000" { Err(Failure::TimedOut) } else { Ok(()) };
            attempted.send(key.name).unwrap();
            std::future::ready(result)
        };
        type Reply = Result<http::Response<kube::client::Body>, std::convert::Infallible>;
        let client = kube::Client::new(tower::service_fn(|_| std::future::pending::<Reply>()), "");
        let api = Api::new(
            client,
            "chores",
            mpsc::channel(1).0,
            mpsc::channel(1).0,
            crate::Queues::default(),
        );
        tokio::spawn(async move { run(&api, Chores(BTreeSet::new()), updates, apply).await });
        let (mut failures, mut done) = (0, BTreeSet::new());
        while failures < 3 || done.len() < 2 * ROUND - 1 {
            match attempts.recv().await.unwrap() {
                name if name == "0000" => failures += 1,
                name => assert!(done.insert(name), "a chore was done twice"),
            }
        }
    }
}
