//! What the controller keeps of DaemonSets and nodes, and which fit each other.

use objects::children::daemon_set;
use objects::meta::Meta;
use objects::placement::{Candidate, NodeChoice, Taint, Toleration};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::SETS;
use crate::labels::Labels;
use crate::workloads::blueprint::{Blueprint, Fingerprint};
use crate::workloads::family::Owner;
use crate::workloads::strategy::Strategy;

pub(super) type DaemonSet = Owner<SetState>;

#[derive(PartialEq)]
pub(super) struct SetState {
    pub(super) spec: Spec,
    pub(super) status: Status,
    pub(super) template: Fingerprint,
    pub(super) blueprint: Blueprint,
    only_node: Option<String>,
    choice: NodeChoice,
    tolerations: Vec<Toleration>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) min_ready_seconds: i64,
    pub(super) revision_history_limit: usize,
    pub(super) update_strategy: Strategy,
}

/// The numbers count nodes, not pods.
#[derive(Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) observed_generation: i64,
    pub(super) desired_number_scheduled: i64,
    pub(super) current_number_scheduled: i64,
    pub(super) updated_number_scheduled: i64,
    pub(super) number_misscheduled: i64,
    pub(super) number_ready: i64,
    pub(super) number_available: i64,
    pub(super) number_unavailable: i64,
}

pub(super) fn daemon_set(set: &Value) -> Option<DaemonSet> {
    let template = set.at("/spec/template");
    let state = SetState {
        spec: Spec::deserialize(&set["spec"]).ok()?,
        status: Status::deserialize(&set["status"]).unwrap_or_default(),
        template: Fingerprint::of(template),
        blueprint: Blueprint::of_owner(SETS, set),
        only_node: template.at("/spec/nodeName").as_str().map(String::from),
        choice: NodeChoice::read(template),
        tolerations: daemon_set::tolerations(set).iter().map(Toleration::read).collect(),
    };
    Owner::read(SETS, set, state)
}

/// Whether a daemon belongs on a node.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fit {
    Wanted,
    /// A taint keeps new pods out, but one that is there may stay.
    Suffered,
    Barred,
}

impl SetState {
    pub(super) fn fit(&self, node: &Node) -> Fit {
        let is_kept_out = |taints: &[Taint]| {
            taints.iter().any(|taint| !self.tolerations.iter().any(|it| it.excuses(taint)))
        };
        let is_chosen = self.only_node.as_ref().is_none_or(|only| *only == node.name);
        if !is_chosen || !self.choice.allows(node) || is_kept_out(&node.no_execute) {
            Fit::Barred
        } else if is_kept_out(&node.no_schedule) {
            Fit::Suffered
        } else {
            Fit::Wanted
        }
    }
}

#[derive(PartialEq)]
pub(super) struct Node {
    name: String,
    labels: Labels,
    no_schedule: Vec<Taint>,
    no_execute: Vec<Taint>,
}

impl Node {
    pub(super) fn read(node: &Value) -> Self {
        let taints = |effect: &str| {
            let all = node.items("/spec/taints").iter();
            all.filter(|taint| taint["effect"] == effect).map(Taint::read).collect()
        };
        Self {
            name: node.name().into(),
            labels: Labels::of(node),
            no_schedule: taints("NoSchedule"),
            no_execute: taints("NoExecute"),
        }
    }
}

impl Candidate for Node {
    fn node_name(&self) -> &str {
        &self.name
    }

    fn node_label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }
}
