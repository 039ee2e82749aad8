//! Empties a namespace that is being deleted, and then lets it go.
//!
//! A [`sweep`] deletes what it finds, and says in the namespace's [`conditions`] what is left.
//! Whatever is left is watched, and its news brings the next sweep.

mod conditions;
mod sweep;

use std::collections::BTreeSet;

use futures::channel::mpsc;
use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use objects::meta::Meta;
use serde_json::Value;

use self::sweep::Sweep;
use crate::control::{self, Api, Cache, Key, Plan, Reconciler, Resource, Roster, Throttle, Update};
use crate::{Controller, Rule, discovery};

const FINALIZER: &str = "kubernetes";
/// The watch of a resource whose definition is deleted may end without news.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(1);

pub(crate) const CONTROLLER: Controller = Controller {
    name: "namespace-controller",
    rules: &[
        Rule::new(&["get"], Resource::NAMESPACES),
        Rule::new(&["patch"], Resource::NAMESPACES).subresource("status"),
        Rule::new(&["update"], Resource::NAMESPACES).subresource("finalize"),
        Rule::new(&["list", "watch", "deletecollection"], discovery::EVERYTHING),
    ],
    events: None,
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    let watcher = api.clone();
    let (roster, contents) = Roster::new(move |(namespace, resource): &(Key, Resource)| {
        let fields = format!("metadata.namespace={}", namespace.name);
        watcher.watch_metadata(*resource, &fields, |_| None::<()>)
    });
    let (reports, reported) = mpsc::unbounded();
    let news = stream::select_all([
        api.watch(Resource::NAMESPACES, "", doomed).map(News::Namespace).boxed(),
        contents.map(|((namespace, _), _)| News::Stirred(namespace)).boxed(),
        reported.boxed(),
    ]);
    control::reconcile(&api, Deletions::new(roster, reports), news.boxed()).await;
}

/// The uid of a namespace that waits to be emptied.
fn doomed(namespace: &Value) -> Option<String> {
    let waits = namespace.texts("/spec/finalizers").any(|finalizer| finalizer == FINALIZER);
    (namespace.is_terminating() && waits).then(|| namespace.uid().to_owned())
}

enum News {
    Namespace(Update<String>),
    /// A sweep has left objects of these resources.
    Left(Key, Vec<Resource>),
    /// One of those has changed or gone.
    Stirred(Key),
}

struct Deletions {
    doomed: Cache<String>,
    roster: Roster<(Key, Resource)>,
    reports: mpsc::UnboundedSender<News>,
    throttle: Throttle,
}

impl Deletions {
    fn new(roster: Roster<(Key, Resource)>, reports: mpsc::UnboundedSender<News>) -> Self {
        Self { doomed: Cache::default(), roster, reports, throttle: Throttle::default() }
    }

    fn watch_only(&mut self, namespace: &Key, left: &[Resource]) {
        let others = self.roster.iter().filter(|(other, _)| other != namespace).cloned();
        let own = left.iter().map(|&resource| (namespace.clone(), resource));
        self.roster.set(others.chain(own).collect());
    }
}

impl Reconciler for Deletions {
    type Key = Key;
    type News = News;
    type Action = Sweep;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Key>) {
        match news {
            News::Namespace(update) => control::observe_each(&mut self.doomed, update, touched),
            News::Left(key, left) if self.doomed.get(&key).is_some() => {
                self.watch_only(&key, &left)
            }
            News::Left(..) => {}
            News::Stirred(key) => _ = touched.insert(key),
        }
    }

    fn is_ready(&self) -> bool {
        self.doomed.is_listed()
    }

    fn plan(&mut self, key: &Key, now: Timestamp) -> Plan<Sweep> {
        let Some(uid) = self.doomed.get(key) else {
            self.throttle.forget(key);
            self.watch_only(key, &[]);
            return Plan::default();
        };
        let sweep = Sweep { key: key.clone(), uid: uid.clone(), reports: self.reports.clone() };
        let mut plan = self.throttle.plan(key, now, sweep);
        plan.wake_at(now + LONGEST_WAIT);
        plan
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn namespace(deleted: bool, finalizers: &[&str]) -> Value {
        let deleted = deleted.then_some("2025-01-01T00:00:00Z");
        json!({"metadata": {"name": "shop", "deletionTimestamp": deleted}, "spec": {"finalizers": finalizers}})
    }

    #[test]
    fn only_a_deleted_namespace_that_waits_for_it_is_swept_and_watched() {
        let key = Key::new("", "shop");
        let mut deletions = Deletions::new(Roster::default(), mpsc::unbounded().0);
        for (namespace, expected) in [
            (namespace(false, &[FINALIZER]), 0),
            (namespace(true, &["example.com/hold", FINALIZER]), 1),
            (namespace(true, &["example.com/hold"]), 0),
        ] {
            let mut touched = BTreeSet::new();
            deletions.observe(News::Namespace(Update::listing(&[namespace], doomed)), &mut touched);
            deletions.observe(News::Left(key.clone(), vec![Resource::PODS]), &mut touched);
            let sweeps = deletions.plan(&key, Timestamp::UNIX_EPOCH).actions().count();
            assert_eq!((sweeps, deletions.roster.iter().count()), (expected, expected));
        }
    }
}
