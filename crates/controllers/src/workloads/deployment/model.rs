//! What the controller keeps of Deployments and ReplicaSets.

use std::collections::BTreeMap;

use objects::meta::Meta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::amount::Round;
use crate::control::Resource;
use crate::workloads::blueprint::{Blueprint, Fingerprint};
use crate::workloads::condition::Conditions;
use crate::workloads::family::{Child, Owner};
use crate::workloads::replicas;
use crate::workloads::strategy::Strategy;

pub(super) type Annotations = BTreeMap<String, String>;
pub(super) type Deployment = Owner<DeploymentState>;
pub(super) type Set = Child<SetState>;

#[derive(PartialEq)]
pub(super) struct DeploymentState {
    pub(super) spec: Spec,
    pub(super) status: Status,
    pub(super) annotations: Annotations,
    pub(super) template: Fingerprint,
    pub(super) blueprint: Blueprint,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) replicas: i64,
    pub(super) paused: bool,
    pub(super) min_ready_seconds: i64,
    pub(super) progress_deadline_seconds: i64,
    pub(super) revision_history_limit: usize,
    pub(super) strategy: Strategy,
}

impl Spec {
    /// The most pods that there may be.
    pub(super) fn ceiling(&self) -> i64 {
        self.replicas + self.allowance().0
    }

    /// The fewest pods that must be available.
    pub(super) fn floor(&self) -> i64 {
        (self.replicas - self.allowance().1).max(0)
    }

    fn allowance(&self) -> (i64, i64) {
        let rolling = self.strategy.rolling();
        rolling.map_or((0, 0), |rolling| rolling.allowance(self.replicas, Round::Down))
    }
}

#[derive(Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) observed_generation: i64,
    pub(super) replicas: i64,
    pub(super) updated_replicas: i64,
    pub(super) ready_replicas: i64,
    pub(super) available_replicas: i64,
    pub(super) unavailable_replicas: i64,
    pub(super) collision_count: Option<i64>,
    pub(super) conditions: Conditions,
}

#[derive(PartialEq)]
pub(super) struct SetState {
    pub(super) replicas: i64,
    pub(super) min_ready_seconds: i64,
    pub(super) status: replicas::Status,
    /// Whether the status is about the present spec.
    pub(super) is_observed: bool,
    pub(super) annotations: Annotations,
    pub(super) template: Fingerprint,
}

impl SetState {
    /// Pods beyond the set's size are about to go, whatever its status still says.
    pub(super) fn available(&self) -> i64 {
        self.status.available_replicas.min(self.replicas)
    }

    /// The number in an annotation.
    pub(super) fn number(&self, annotation: &str) -> Option<i64> {
        self.annotations.get(annotation)?.parse::<i32>().ok().map(i64::from)
    }
}

pub(super) fn deployment(deployment: &Value) -> Option<Deployment> {
    let state = DeploymentState {
        spec: Spec::deserialize(&deployment["spec"]).ok()?,
        status: Status::deserialize(&deployment["status"]).unwrap_or_default(),
        annotations: annotations(deployment),
        template: Fingerprint::of(deployment.at("/spec/template")),
        blueprint: Blueprint::of_owner(Resource::DEPLOYMENTS, deployment),
    };
    Owner::read(Resource::DEPLOYMENTS, deployment, state)
}

pub(super) fn set(set: &Value) -> Set {
    let state = SetState {
        replicas: set.integer("/spec/replicas").unwrap_or(0),
        min_ready_seconds: set.integer("/spec/minReadySeconds").unwrap_or(0),
        status: replicas::Status::deserialize(&set["status"]).unwrap_or_default(),
        is_observed: set.integer("/status/observedGeneration")
            >= set.integer("/metadata/generation"),
        annotations: annotations(set),
        template: Fingerprint::of(set.at("/spec/template")),
    };
    Child::read(Resource::DEPLOYMENTS, set, state)
}

fn annotations(object: &Value) -> Annotations {
    let all = object.entries("/metadata/annotations");
    all.filter(|(key, _)| *key != "kubectl.kubernetes.io/last-applied-configuration")
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into())))
        .collect()
}
