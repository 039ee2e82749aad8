//! Keeps the number of pods that a ReplicaSet or a ReplicationController asks for.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use objects::children;
use objects::meta::Meta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::BURST;
use super::blueprint::Blueprint;
use super::condition::{Condition, Conditions};
use super::family::{Children, Owner};
use super::pod::{self, Availability, Pod, PodState, count};
use super::refusals::Refusals;
use crate::control::{
    self, Api, Cache, Demand, Key, Plan, Reconciler, Resource, Setback, Update, Write,
};
use crate::labels::Labels;
use crate::{Controller, Rule};

/// The condition that says why pods cannot be created or deleted.
pub(super) const FAILURE: &str = "ReplicaFailure";

pub(crate) const REPLICA_SETS: Controller = Controller {
    name: "replicaset-controller",
    rules: &rules(Resource::REPLICA_SETS),
    events: Some("replicaset-controller"),
    start: |api, _| Box::pin(run(api, Resource::REPLICA_SETS)),
};

pub(crate) const REPLICATION_CONTROLLERS: Controller = Controller {
    name: "replication-controller",
    rules: &rules(Resource::REPLICATION_CONTROLLERS),
    events: Some("replication-controller"),
    start: |api, _| Box::pin(run(api, Resource::REPLICATION_CONTROLLERS)),
};

const fn rules(sets: Resource) -> [Rule; 3] {
    [
        Rule::new(&["get", "list", "watch"], sets),
        Rule::new(&["patch"], sets).subresource("status"),
        pod::RULE,
    ]
}

async fn run(api: Api, resource: Resource) {
    let (demand, sets) =
        Demand::raised_by(&api, resource, move |set| read(resource, set), |_| true);
    let pods = demand.then(pod::watch(&api, resource));
    let news = stream::select(sets.map(News::Set), pods.map(News::Pod));
    control::reconcile(&api, Replicas::new(), news.boxed()).await;
}

#[derive(PartialEq)]
struct Set {
    replicas: usize,
    min_ready_seconds: i64,
    template_labels: Labels,
    /// Most sets are a Deployment's history, and make no pods.
    blueprint: Option<Blueprint>,
    status: Status,
}

/// The status of a ReplicaSet or a ReplicationController.
#[derive(Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) observed_generation: i64,
    pub(super) replicas: i64,
    pub(super) fully_labeled_replicas: i64,
    pub(super) ready_replicas: i64,
    pub(super) available_replicas: i64,
    pub(super) conditions: Conditions,
}

fn read(resource: Resource, set: &Value) -> Option<Owner<Set>> {
    let replicas = set.integer("/spec/replicas")?.try_into().ok()?;
    let detail = Set {
        replicas,
        min_ready_seconds: set.integer("/spec/minReadySeconds").unwrap_or(0),
        template_labels: Labels::of(set.at("/spec/template")),
        blueprint: (replicas > 0).then(|| Blueprint::of_owner(resource, set)),
        status: Status::deserialize(&set["status"]).unwrap_or_default(),
    };
    Owner::read(resource, set, detail)
}

enum News {
    Set(Update<Owner<Set>>),
    Pod(Update<Pod>),
}

struct Replicas {
    sets: Cache<Owner<Set>>,
    pods: Children<PodState>,
    refusals: Refusals,
}

impl Replicas {
    fn new() -> Self {
        let pods = Children::new(Resource::PODS);
        Self { sets: Cache::default(), pods, refusals: Refusals::default() }
    }
}

impl Reconciler for Replicas {
    type Key = Key;
    type News = News;
    type Action = Write;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Key>) {
        match news {
            News::Set(update) => control::observe_each(&mut self.sets, update, touched),
            News::Pod(update) => self.pods.observe(update, &self.sets, touched),
        }
    }

    fn is_ready(&self) -> bool {
        self.sets.is_listed() && self.pods.all.is_listed()
    }

    fn plan(&mut self, key: &Key, now: Timestamp) -> Plan {
        let Some(set) = self.sets.get(key) else {
            self.refusals.forget(key);
            return Plan::default();
        };
        let mut pods = match self.pods.claim(set, |_| true) {
            Ok(pods) => pods,
            Err(claiming) => return claiming,
        };
        pods.retain(|pod| !pod.is_terminating && !pod.is_finished());
        let mut plan = if set.is_terminating { Plan::default() } else { resize(set, &mut pods) };

        let mut conditions = set.status.conditions.clone();
        match self.refusals.get(key).filter(|_| pods.len() != set.replicas) {
            Some((reason, error)) => {
                conditions.set(Condition::new(FAILURE, "True", reason, error, now))
            }
            None => conditions.remove(FAILURE),
        }
        let available = Availability { min_ready_seconds: set.min_ready_seconds, now };
        let has_all_labels =
            |pod: &&Pod| set.template_labels.iter().all(|(key, it)| pod.label(key) == Some(it));
        let status = Status {
            observed_generation: set.generation,
            replicas: count(&pods, |_| true),
            fully_labeled_replicas: count(&pods, has_all_labels),
            ready_replicas: count(&pods, |pod| pod.is_ready()),
            available_replicas: count(&pods, |pod| available.of(pod)),
            conditions,
        };
        available.await_next(&pods, &mut plan);
        plan.regardless(set.status_write(&set.status, &status));
        plan
    }

    fn settle(&mut self, key: &Key, setback: Option<&Setback<Write>>) {
        self.refusals.note(key, setback);
    }
}

fn resize(set: &Owner<Set>, pods: &mut [&Pod]) -> Plan {
    let mut plan = Plan::default();
    if let Some(blueprint) = set.blueprint.as_ref().filter(|_| pods.len() < set.replicas) {
        let create = Write::create(Resource::PODS, children::replica(&blueprint.open()));
        let missing = BURST.min(set.replicas - pods.len());
        plan.slow_start(std::iter::repeat_n(create.on_behalf_of(&set.subject), missing));
    } else if pods.len() > set.replicas {
        pod::sort_for_deletion(pods, |state| state);
        let surplus = pods.iter().take(BURST.min(pods.len() - set.replicas));
        plan.then(surplus.map(|pod| pod.delete(Resource::PODS).on_behalf_of(&set.subject)));
    }
    plan
}
