//! Rolls a Deployment from one ReplicaSet to the next.
//!
//! [`model`] has the projections. A [`Rollout`] is one Deployment with its sets: [`revisions`] says
//! what the sets record, [`sizing`] how large each should be, and [`progress`] how it is going.

mod model;
mod progress;
mod revisions;
mod sizing;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use objects::meta::Meta;
use objects::{children, pod};
use serde_json::{Value, json};

use self::model::{Deployment, Set, SetState};
use self::progress::Step;
use super::family::Children;
use super::refusals::Refusals;
use crate::control::{
    self, Api, Cache, Demand, Index, Key, Outline, Plan, Reconciler, Resource, Setback, Update,
    Write,
};
use crate::{Controller, Rule};

const SETS: Resource = Resource::REPLICA_SETS;

pub(crate) const CONTROLLER: Controller = Controller {
    name: "deployment-controller",
    rules: &[
        Rule::new(&["get", "list", "watch"], Resource::DEPLOYMENTS),
        Rule::new(&["patch"], Resource::DEPLOYMENTS).subresource("status"),
        Rule::new(&["list", "watch", "create", "patch", "delete"], SETS),
        Rule::new(&["list", "watch"], Resource::PODS),
    ],
    events: Some("deployment-controller"),
    start: |api, _| Box::pin(run(api)),
};

async fn run(api: Api) {
    let recreates = |deployment: &Deployment| deployment.spec.strategy.rolling().is_none();
    let (demand, deployments) =
        Demand::raised_by(&api, Resource::DEPLOYMENTS, model::deployment, recreates);
    let news = stream::select_all([
        deployments.map(News::Deployment).boxed(),
        api.watch(SETS, "", |set| Some(model::set(set))).map(News::Set).boxed(),
        demand
            .then(api.watch_outline(Resource::PODS, "", &pod_outline(), set_of_running_pod))
            .map(News::Pod)
            .boxed(),
    ]);
    control::reconcile(&api, Deployments::new(), news.boxed()).await;
}

/// A set's status leaves out the pods that are still shutting down, and Recreate waits for those.
fn set_of_running_pod(pod: &Value) -> Option<Key> {
    let set = pod.controller().filter(|it| it["kind"] == SETS.kind && !pod::is_finished(pod))?;
    Some(Key::new(pod.namespace(), set.text("/name")))
}

fn pod_outline() -> Outline {
    Outline::of(&["/metadata/ownerReferences", "/status/phase"])
}

enum News {
    Deployment(Update<Deployment>),
    Set(Update<Set>),
    Pod(Update<Key>),
}

struct Deployments {
    deployments: Cache<Deployment>,
    sets: Children<SetState>,
    pods: Cache<Key>,
    pods_by_set: Index<Key>,
    refusals: Refusals,
}

impl Deployments {
    fn new() -> Self {
        Self {
            deployments: Cache::default(),
            sets: Children::new(SETS),
            pods: Cache::default(),
            pods_by_set: Index::default(),
            refusals: Refusals::default(),
        }
    }
}

impl Reconciler for Deployments {
    type Key = Key;
    type News = News;
    type Action = Write;

    fn observe(&mut self, news: News, touched: &mut BTreeSet<Key>) {
        match news {
            News::Deployment(update) => {
                control::observe_each(&mut self.deployments, update, touched)
            }
            News::Set(update) => self.sets.observe(update, &self.deployments, touched),
            News::Pod(update) => {
                if !self.pods.is_listed() {
                    touched.extend(self.deployments.iter().map(|(key, _)| key.clone()));
                }
                self.pods.apply(update, |pod, old, new| {
                    self.pods_by_set.refile(pod, old.cloned(), new.cloned());
                    touched.extend(old.and_then(|set| self.sets.all.get(set)).map(Set::heading));
                });
            }
        }
    }

    fn is_ready(&self) -> bool {
        self.deployments.is_listed() && self.sets.all.is_listed()
    }

    fn plan(&mut self, key: &Key, now: Timestamp) -> Plan {
        let Some(deployment) = self.deployments.get(key) else {
            self.refusals.forget(key);
            return Plan::default();
        };
        let mut old = match self.sets.claim(deployment, |_| true) {
            Ok(sets) => sets,
            Err(claiming) => return claiming,
        };
        old.sort_by_key(|set| set.seniority());
        let new = old.iter().position(|set| set.template == deployment.template);
        let new = new.map(|index| old.remove(index));
        let has_pods = |set: &&Set| {
            set.replicas > 0
                || set.status.replicas > 0
                || !set.is_observed
                || self.pods_by_set.get(&set.key).next().is_some()
        };
        let is_clear = !old.iter().any(has_pods) && (old.is_empty() || self.pods.is_listed());
        let refusal = self.refusals.get(key).filter(|(reason, _)| *reason == "FailedCreate");
        let rollout = Rollout { deployment, new, old, now };
        rollout.plan(is_clear, refusal.map(|(_, error)| error), &self.sets.all)
    }

    fn settle(&mut self, key: &Key, setback: Option<&Setback<Write>>) {
        self.refusals.note(key, setback);
    }
}

/// One Deployment and its ReplicaSets.
struct Rollout<'a> {
    deployment: &'a Deployment,
    /// The set that has the Deployment's template.
    new: Option<&'a Set>,
    /// The others, from the oldest.
    old: Vec<&'a Set>,
    now: Timestamp,
}

impl<'a> Rollout<'a> {
    fn sets(&self) -> impl Iterator<Item = &'a Set> {
        self.old.iter().copied().chain(self.new)
    }

    /// `is_clear` says that the old sets are known to have no pod that runs.
    fn plan(&self, is_clear: bool, refusal: Option<&str>, all: &Cache<Set>) -> Plan {
        let (deployment, mut plan) = (self.deployment, Plan::default());
        if deployment.is_terminating {
            self.report(&Step::Steady, &mut plan);
            return plan;
        }
        let sizes = self.sizes(is_clear);
        let size_of = |set: &Set| sizes.existing.get(&*set.key.name).copied();
        plan.then(self.sets().filter_map(|set| self.adjustment(set, size_of(set))));

        let mut step =
            self.new.filter(|new| self.is_revived(new)).map_or(Step::Steady, |_| Step::Found);
        if let Some(replicas) = sizes.first {
            let annotations = json!(self.annotations_of_new(None));
            let set = children::replica_set(&deployment.blueprint.open(), replicas, annotations);
            let name = set.name().to_owned();
            if all.get(&Key::of(&set)).is_some() {
                step = Step::Collided;
            } else {
                let create = Write::create(SETS, set);
                plan.then([self.noting_scale(create, &name, 0, replicas)]);
                step = refusal.map_or(Step::Created(name), Step::Refused);
            }
        }
        if self.report(&step, &mut plan) || deployment.spec.paused {
            plan.then(self.expired().map(|set| set.delete(SETS)));
        }
        plan
    }

    /// The one patch that gives a set its size and brings its records up to date, if it needs any.
    fn adjustment(&self, set: &Set, size: Option<i64>) -> Option<Write> {
        let is_new = self.new.is_some_and(|new| new.uid == set.uid);
        let mut annotations = if is_new { self.annotations_of_new(Some(set)) } else { [].into() };
        if size.is_some() {
            annotations.extend(self.size_annotations());
        }
        annotations.retain(|key, value| set.annotations.get(key) != Some(value));
        let replicas = size.unwrap_or(set.replicas);
        let min_ready =
            if is_new { self.deployment.spec.min_ready_seconds } else { set.min_ready_seconds };
        if annotations.is_empty() && (replicas, min_ready) == (set.replicas, set.min_ready_seconds)
        {
            return None;
        }
        let spec = json!({"replicas": replicas, "minReadySeconds": min_ready});
        let patch =
            set.patch(SETS, json!({"metadata": {"annotations": annotations}, "spec": spec}));
        Some(self.noting_scale(patch, &set.key.name, set.replicas, replicas))
    }

    fn noting_scale(&self, write: Write, set: &str, from: i64, to: i64) -> Write {
        if from == to {
            return write;
        }
        let direction = if to > from { "up" } else { "down" };
        let message = format!("Scaled {direction} replica set {set} from {from} to {to}");
        write.noting(self.deployment.subject.normal("ScalingReplicaSet", message))
    }
}
