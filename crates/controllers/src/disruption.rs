//! Counts how many of each disruption budget's pods may be evicted. The server spends that count.

mod budget;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use objects::meta::Meta;
use serde_json::Value;

use self::budget::{Budget, Counts, Limit};
use crate::amount::Amount;
use crate::control::{
    self, Api, Cache, Demand, Key, Outline, Plan, Reconciler, Resource, Update, Write,
};
use crate::labels::Labels;
use crate::shared::Text;
use crate::{Controller, Rule};

const BUDGETS: Resource = Resource::v1("policy", "PodDisruptionBudget", "poddisruptionbudgets");
/// The workloads that say how many pods there should be.
const SCALED: [Resource; 4] = [
    Resource::DEPLOYMENTS,
    Resource::REPLICA_SETS,
    Resource::REPLICATION_CONTROLLERS,
    Resource::STATEFUL_SETS,
];
/// How long a pod whose eviction was granted counts as gone, if it is never in fact deleted.
const DELETION_TIME: SignedDuration = SignedDuration::from_mins(2);

pub(crate) const CONTROLLER: Controller = Controller {
    name: "disruption-controller",
    rules: &[
        Rule::new(&["list", "watch"], BUDGETS),
        Rule::new(&["patch"], BUDGETS).subresource("status"),
        Rule::new(&["list", "watch"], Resource::PODS),
        Rule::new(&["list", "watch"], SCALED[0]),
        Rule::new(&["list", "watch"], SCALED[1]),
        Rule::new(&["list", "watch"], SCALED[2]),
        Rule::new(&["list", "watch"], SCALED[3]),
    ],
    events: Some("disruption-controller"),
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    let workloads = SCALED.map(|resource| {
        let updates = api.watch(resource, "", |workload| Some(Workload::read(workload)));
        updates.map(move |update| News::Workload(resource, update)).boxed()
    });
    let pods = api.watch_outline(Resource::PODS, "", &Pod::outline(), |pod| Some(Pod::read(pod)));
    let others =
        stream::select_all(workloads.into_iter().chain([pods.map(News::Pod).boxed()])).boxed();
    let (demand, budgets) = Demand::raised_by(&api, BUDGETS, |it| Some(Budget::read(it)), |_| true);
    let news = stream::select(budgets.map(News::Budget), demand.then(others)).boxed();
    control::reconcile(&api, Budgets::default(), news).await;
}

enum News {
    Budget(Update<Budget>),
    Pod(Update<Pod>),
    Workload(Resource, Update<Workload>),
}

/// A reference to an object's controller.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Owner {
    /// `None` for a kind that is not among [`SCALED`].
    resource: Option<&'static Resource>,
    name: Text,
    uid: Text,
}

impl Owner {
    fn of(object: &Value) -> Option<Self> {
        let owner = object.controller()?;
        let is_named =
            |it: &&Resource| owner["kind"] == it.kind && owner["apiVersion"] == it.api_version();
        let [name, uid] = ["/name", "/uid"].map(|field| owner.text(field).into());
        Some(Self { resource: SCALED.iter().find(is_named), name, uid })
    }
}

#[derive(PartialEq)]
struct Pod {
    labels: Labels,
    owner: Option<Owner>,
    is_ready: bool,
    is_terminating: bool,
}

impl Pod {
    fn outline() -> Outline {
        Outline::of(&[
            "/metadata/deletionTimestamp",
            "/metadata/labels",
            "/metadata/ownerReferences",
            "/status/conditions/status",
            "/status/conditions/type",
        ])
    }

    fn read(pod: &Value) -> Self {
        Self {
            labels: Labels::of(pod),
            owner: Owner::of(pod),
            is_ready: pod.condition_holds("Ready"),
            is_terminating: pod.is_terminating(),
        }
    }
}

#[derive(PartialEq)]
struct Workload {
    uid: Text,
    replicas: i64,
    owner: Option<Owner>,
}

impl Workload {
    fn read(workload: &Value) -> Self {
        let replicas = workload.integer("/spec/replicas").unwrap_or(1);
        Self { uid: workload.uid().into(), replicas, owner: Owner::of(workload) }
    }
}

#[derive(Default)]
struct Budgets {
    budgets: Cache<Budget>,
    pods: Cache<Pod>,
    workloads: BTreeMap<Resource, Cache<Workload>>,
}

impl Budgets {
    /// How many pods the controllers of these pods want. Those without one add nothing.
    fn scale(&self, budget: &Key, pods: &[(&Key, &Pod)]) -> Result<i64, String> {
        let find = |owner: &Owner| {
            let workload = self.workloads.get(owner.resource?)?.get(&budget.sibling(&owner.name));
            workload.filter(|workload| workload.uid == owner.uid)
        };
        let owners = BTreeSet::from_iter(pods.iter().filter_map(|(_, pod)| pod.owner.as_ref()));
        let scales = owners.into_iter().map(|owner| {
            let workload = find(owner).ok_or_else(|| {
                format!(
                    "The number of replicas of {:?}, which controls some of the pods, is unknown. \
                     Give minAvailable as a number of pods.",
                    owner.name
                )
            })?;
            // All of a Deployment's ReplicaSets share its replicas.
            let workload = workload.owner.as_ref().and_then(find).unwrap_or(workload);
            Ok((&workload.uid, workload.replicas))
        });
        Ok(scales.collect::<Result<BTreeMap<_, _>, String>>()?.values().sum())
    }

    /// How many pods there should be, and how many of them must be healthy.
    fn needs(&self, key: &Key, limit: Limit, pods: &[(&Key, &Pod)]) -> Result<[i64; 2], String> {
        let expected = match limit {
            Limit::MinAvailable(Amount::Pods(_)) => pods.len().try_into().unwrap_or(i64::MAX),
            Limit::None => 0,
            _ => self.scale(key, pods)?,
        };
        Ok([expected, limit.healthy_of(expected)])
    }
}

impl Reconciler for Budgets {
    type Key = Key;
    type News = News;
    type Action = Write;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Key>) {
        match news {
            News::Budget(update) => control::observe_each(&mut self.budgets, update, touched),
            News::Pod(update) => self.pods.apply(update, |pod, old, new| {
                for (key, budget) in self.budgets.in_namespace(&pod.namespace) {
                    if old.into_iter().chain(new).any(|pod| budget.covers(&pod.labels)) {
                        touched.insert(key.clone());
                    }
                }
            }),
            News::Workload(resource, update) => {
                self.workloads.entry(resource).or_default().apply(update, |workload, _, _| {
                    let budgets = self.budgets.in_namespace(&workload.namespace);
                    touched.extend(budgets.map(|(key, _)| key.clone()));
                });
            }
        }
    }

    fn is_ready(&self) -> bool {
        self.budgets.is_listed() && self.pods.is_listed() && self.workloads.len() == SCALED.len()
    }

    fn plan(&mut self, key: &Key, now: Timestamp) -> Plan {
        let mut plan = Plan::default();
        let Some(budget) = self.budgets.get(key) else { return plan };
        let pods = self.pods.in_namespace(&key.namespace);
        let pods = Vec::from_iter(pods.filter(|(_, pod)| budget.covers(&pod.labels)));

        let (mut healthy, mut disrupted) = (0, BTreeSet::new());
        for (Key { name, .. }, pod) in pods.iter().filter(|(_, pod)| !pod.is_terminating) {
            let granted =
                budget.disrupted.get(&**name).and_then(|it| it.checked_add(DELETION_TIME).ok());
            if let Some(expiry) = granted.filter(|expiry| *expiry > now) {
                disrupted.insert(&**name);
                plan.wake_at(expiry);
            } else if pod.is_ready {
                healthy += 1;
            }
        }
        let counts = self.needs(key, budget.limit, &pods);
        let counts = counts.map(|[expected, desired]| Counts::new(expected, desired, healthy));
        let warning = counts
            .as_ref()
            .err()
            .map(|why| budget.subject(key).warning("CalculateExpectedPodCountFailed", why));
        let event = warning.or_else(|| {
            pods.is_empty()
                .then(|| budget.subject(key).normal("NoPods", "The selector matches no pods."))
        });
        if let Some(write) = budget.correct_status(key, counts, &disrupted, now) {
            plan.then([event.into_iter().fold(write, Write::noting)]);
        }
        plan
    }
}
