//! Keeps each ResourceQuota's `status.used` true.
//!
//! Admission adds to it, and only a [`recount`] takes from it. The watches here count nothing: they
//! say when a recount is due, and are open only for the resources that some quota limits.

mod recount;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use objects::meta::Meta;
use serde_json::Value;

use self::recount::{Recount, counted_by, is_weighed, usage};
use crate::control::{
    self, Api, Cache, Key, Outline, Plan, Reconciler, Resource, Roster, Throttle, Update,
};
use crate::discovery::{self, Served, qualified};
use crate::{Controller, Rule};

const QUOTAS: Resource = Resource::v1("", "ResourceQuota", "resourcequotas");

/// The fields that can change and that decide which scopes an object is in.
const SCOPED_BY: [&str; 4] = [
    "/spec/activeDeadlineSeconds",
    "/spec/volumeAttributesClassName",
    "/status/currentVolumeAttributesClassName",
    "/status/modifyVolumeStatus",
];

pub(crate) const CONTROLLER: Controller = Controller {
    name: "resourcequota-controller",
    rules: &[
        Rule::new(&["get"], QUOTAS),
        Rule::new(&["patch"], QUOTAS).subresource("status"),
        Rule::new(&["list", "watch"], discovery::EVERYTHING),
    ],
    events: None,
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    let watcher = api.clone();
    let (roster, objects) = Roster::new(move |&resource: &Resource| {
        let project = move |object: &Value| Some(Charge::of(resource, object, Timestamp::now()));
        if resource == Resource::PODS {
            watcher.watch_outline(resource, "", &Charge::pod_outline(), project)
        } else if is_weighed(resource) {
            watcher.watch(resource, "", project)
        } else {
            watcher.watch_metadata(resource, "", project)
        }
    });
    let news = stream::select_all([
        discovery::watch(&api).map(News::Served).boxed(),
        api.watch(QUOTAS, "", |quota| Some(Quota::of(quota))).map(News::Quota).boxed(),
        objects.map(|(resource, update)| News::Objects(resource, update)).boxed(),
    ]);
    control::reconcile(&api, Ledgers { roster, ..Ledgers::default() }, news.boxed()).await;
}

#[derive(PartialEq)]
struct Quota {
    /// The resources that it limits, as `plural.group`.
    limited: BTreeSet<String>,
    version: String,
}

impl Quota {
    fn of(quota: &Value) -> Self {
        let limited = quota.entries("/spec/hard").filter_map(|(item, _)| counted_by(item));
        Self {
            limited: limited.map(String::from).collect(),
            version: quota.resource_version().into(),
        }
    }
}

/// Changes when an object's part in any quota may have.
#[derive(PartialEq)]
struct Charge {
    digest: u64,
    /// When a pod that is stuck on a lost node stops counting.
    lapses: Option<Timestamp>,
}

impl Charge {
    fn pod_outline() -> Outline {
        Outline::of(&[
            "/metadata/deletionGracePeriodSeconds",
            "/metadata/deletionTimestamp",
            "/spec/activeDeadlineSeconds",
            "/spec/containers/resources",
            "/spec/initContainers/resources",
            "/spec/initContainers/restartPolicy",
            "/spec/overhead",
            "/spec/resources",
            "/status/phase",
        ])
    }

    fn of(resource: Resource, object: &Value, now: Timestamp) -> Self {
        let mut hasher = DefaultHasher::new();
        for (item, amount) in usage(resource, object, now) {
            (item, amount.millis()).hash(&mut hasher);
        }
        (object.uid(), SCOPED_BY.map(|field| object.at(field))).hash(&mut hasher);
        let grace = object.integer("/metadata/deletionGracePeriodSeconds").unwrap_or(0);
        let due = object.time("/metadata/deletionTimestamp").filter(|_| resource == Resource::PODS);
        let wait = SignedDuration::from_secs(grace.saturating_add(1));
        Self { digest: hasher.finish(), lapses: due.and_then(|due| due.checked_add(wait).ok()) }
    }
}

enum News {
    Served(Vec<Served>),
    Quota(Update<Quota>),
    Objects(Resource, Update<Charge>),
}

#[derive(Default)]
struct Ledgers {
    /// The namespaced resources, by `plural.group`.
    served: Option<BTreeMap<String, Resource>>,
    quotas: Cache<Quota>,
    charges: BTreeMap<Resource, Cache<Charge>>,
    roster: Roster<Resource>,
    throttle: Throttle,
}

impl Ledgers {
    fn resources<'a>(&'a self, quota: &'a Quota) -> impl Iterator<Item = Resource> + 'a {
        quota.limited.iter().filter_map(|name| self.served.as_ref()?.get(name).copied())
    }

    fn watch_what_is_limited(&mut self) {
        let limited = self.quotas.iter().flat_map(|(_, quota)| self.resources(quota));
        let limited = BTreeSet::from_iter(limited);
        self.charges.retain(|resource, _| limited.contains(resource));
        self.roster.set(limited);
    }
}

impl Reconciler for Ledgers {
    type Key = Key;
    type News = News;
    type Action = Recount;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Key>) {
        match news {
            News::Served(all) => {
                let resources = all.iter().filter(|it| it.is_namespaced).map(|it| it.resource);
                let served = resources.map(|of| (qualified(of.plural, of.group), of)).collect();
                let before = self.served.replace(served).unwrap_or_default();
                let is_affected = |quota: &Quota| {
                    let old = quota.limited.iter().filter_map(|name| before.get(name).copied());
                    old.ne(self.resources(quota))
                };
                let affected = self.quotas.iter().filter(|(_, quota)| is_affected(quota));
                touched.extend(affected.map(|(key, _)| key.clone()));
                self.watch_what_is_limited();
            }
            News::Quota(update) => {
                let mut has_new_limits = false;
                self.quotas.apply(update, |key, old, new| {
                    has_new_limits |= old.map(|it| &it.limited) != new.map(|it| &it.limited);
                    touched.insert(key.clone());
                });
                if has_new_limits {
                    self.watch_what_is_limited();
                }
            }
            News::Objects(resource, update) => {
                let (name, quotas) = (qualified(resource.plural, resource.group), &self.quotas);
                let mut touch = |(key, quota): (&Key, &Quota)| {
                    if quota.limited.contains(&name) {
                        touched.insert(key.clone());
                    }
                };
                // An object that was counted may have gone before the list, which then lacks it.
                if matches!(update, Update::All(_)) {
                    quotas.iter().for_each(&mut touch);
                }
                self.charges.entry(resource).or_default().apply(update, |key, _, _| {
                    quotas.in_namespace(&key.namespace).for_each(&mut touch);
                });
            }
        }
    }

    fn is_ready(&self) -> bool {
        self.served.is_some() && self.quotas.is_listed()
    }

    fn plan(&mut self, key: &Key, now: Timestamp) -> Plan<Recount> {
        let Some(quota) = self.quotas.get(key) else {
            self.throttle.forget(key);
            return Plan::default();
        };
        let resources = Vec::from_iter(self.resources(quota));
        let pods =
            self.charges.get(&Resource::PODS).filter(|_| resources.contains(&Resource::PODS));
        let recount = Recount { key: key.clone(), limited: quota.limited.clone(), resources };
        let mut plan = self.throttle.plan(key, now, recount);
        let pods = pods.into_iter().flat_map(|pods| pods.in_namespace(&key.namespace));
        let lapses = pods.filter_map(|(_, charge)| charge.lapses).filter(|&time| time > now);
        lapses.for_each(|time| plan.wake_at(time));
        plan
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ledgers(hard: Value) -> Ledgers {
        let quota = json!({"metadata": {"namespace": "shop", "name": "q"}, "spec": {"hard": hard}});
        let served = [Resource::PODS, Resource::SECRETS, Resource::JOBS];
        let served = served.map(|resource| Served { resource, is_namespaced: true });
        let (mut ledgers, touched) = (Ledgers::default(), &mut BTreeSet::new());
        ledgers.observe(News::Served(served.into()), touched);
        ledgers.observe(News::Quota(Update::listing(&[quota], |it| Some(Quota::of(it)))), touched);
        ledgers
    }

    #[test]
    fn only_what_a_quota_limits_is_watched() {
        let mut ledgers =
            ledgers(json!({"cpu": "1", "count/jobs.batch": "1", "count/x.test": "1"}));
        assert_eq!(Vec::from_iter(ledgers.roster.iter()), [&Resource::PODS, &Resource::JOBS]);
        let gone = Update::One(Key::new("shop", "q"), None);
        ledgers.observe(News::Quota(gone), &mut BTreeSet::new());
        assert_eq!(ledgers.roster.iter().count(), 0);
    }

    #[test]
    fn a_recount_is_due_when_a_pod_of_the_namespace_counts_for_something_else() {
        let (mut ledgers, now) = (ledgers(json!({"pods": "1"})), Timestamp::UNIX_EPOCH);
        let mut is_due_after = |update| {
            let mut touched = BTreeSet::new();
            ledgers.observe(News::Objects(Resource::PODS, update), &mut touched);
            !touched.is_empty()
        };
        assert!(is_due_after(Update::All(BTreeMap::new())));
        let stuck =
            json!({"deletionTimestamp": "1970-01-01T00:01:00Z", "deletionGracePeriodSeconds": 30});
        for (namespace, pod, is_due) in [
            ("shop", json!({"status": {"phase": "Pending"}}), true),
            ("shop", json!({"status": {"phase": "Running"}}), false),
            ("shop", json!({"status": {"phase": "Succeeded"}}), true),
            ("other", json!({}), false),
            ("shop", json!({"metadata": stuck}), true),
        ] {
            let charge = Some(Charge::of(Resource::PODS, &Charge::pod_outline().trim(&pod), now));
            assert_eq!(
                is_due_after(Update::One(Key::new(namespace, "p"), charge)),
                is_due,
                "{pod}"
            );
        }
        assert_eq!(ledgers.plan(&Key::new("shop", "q"), now).wake, Timestamp::from_second(91).ok());
    }
}
