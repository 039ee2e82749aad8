//! What the controller keeps of a Node, and the taints that follow from its state.

use ipnet::Ipv4Net;
use jiff::Timestamp;
use objects::meta::Meta;
use objects::placement::Taint;
use serde_json::{Value, json};

use crate::control::{Change, Key, Patch, Resource, Subject, Write};

const NO_SCHEDULE: &str = "NoSchedule";
const NO_EXECUTE: &str = "NoExecute";

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
const CORDONED: &str = "node.kubernetes.io/unschedulable";
/// The conditions that keep new pods away while they hold, with their taints.
const TROUBLES: [(&str, &str); 4] = [
    ("DiskPressure", "node.kubernetes.io/disk-pressure"),
    ("MemoryPressure", "node.kubernetes.io/memory-pressure"),
    ("NetworkUnavailable", "node.kubernetes.io/network-unavailable"),
    ("PIDPressure", "node.kubernetes.io/pid-pressure"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Readiness {
    Ready,
    /// It says so, or has not said anything yet.
    NotReady,
    /// It has been marked as silent.
    Unknown,
}

#[derive(PartialEq)]
pub(super) struct Node {
    pub(super) uid: String,
    resource_version: String,
    pub(super) readiness: Readiness,
    last_heartbeat: String,
    /// The keys of the taints that it should have for anything but its readiness.
    troubles: Vec<&'static str>,
    taints: Vec<Value>,
    pub(super) ranges: Vec<String>,
}

impl Node {
    pub(super) fn read(node: &Value) -> Self {
        let ready = node.condition("Ready").unwrap_or(&Value::Null);
        let holding = TROUBLES.iter().filter(|(condition, _)| node.condition_holds(condition));
        let cordoned = node.flag("/spec/unschedulable").then_some(CORDONED);
        Self {
            uid: node.uid().into(),
            resource_version: node.resource_version().into(),
            readiness: match ready.text("/status") {
                "True" => Readiness::Ready,
                "Unknown" => Readiness::Unknown,
                _ => Readiness::NotReady,
            },
            last_heartbeat: ready.text("/lastHeartbeatTime").into(),
            troubles: holding.map(|(_, key)| *key).chain(cordoned).collect(),
            taints: node.items("/spec/taints").to_vec(),
            ranges: node.texts("/spec/podCIDRs").map(String::from).collect(),
        }
    }

    /// Whether the node has written its status, which counts as a heartbeat.
    pub(super) fn has_reported_since(&self, old: &Self) -> bool {
        self.readiness != Readiness::Unknown
            && (self.readiness != old.readiness || self.last_heartbeat != old.last_heartbeat)
    }

    /// The part of it on which the plans for its pods depend.
    pub(super) fn bearing_on_pods(&self) -> (Readiness, Vec<Taint>) {
        (self.readiness, self.evicting_taints(true).collect())
    }

    /// Whether anything may have to be done about its pods.
    pub(super) fn troubles_pods(&self) -> bool {
        self.readiness == Readiness::Unknown || self.evicting_taints(true).next().is_some()
    }

    /// Its NoExecute taints, with or without those that its readiness has earned it.
    pub(super) fn evicting_taints(&self, with_readiness: bool) -> impl Iterator<Item = Taint> {
        let taints = self.taints.iter().filter(|taint| taint["effect"] == NO_EXECUTE);
        taints.filter(move |taint| with_readiness || !is_ours(taint)).map(Taint::read)
    }

    pub(super) fn subject(&self, key: &Key) -> Subject {
        Subject::new(Resource::NODES, key, &self.uid)
    }

    pub(super) fn mark_silent(&self, key: &Key, now: Timestamp) -> Write {
        let message = "The node has stopped sending heartbeats.";
        let patch = json!({
            "metadata": {"resourceVersion": self.resource_version},
            "status": {"conditions": [{
                "type": "Ready",
                "status": "Unknown",
                "reason": "NodeStatusUnknown",
                "message": message,
                "lastTransitionTime": format!("{now:.0}"),
            }]},
        });
        Write::new(Resource::NODES, key, Change::Status(Patch::Strategic(patch)))
            .noting(self.subject(key).normal("NodeNotReady", message))
    }

    /// The write, if any is needed, that gives it `range` and the taints that its state calls for.
    pub(super) fn correct_spec(
        &self,
        key: &Key,
        range: Option<Ipv4Net>,
        is_lost: bool,
        now: Timestamp,
    ) -> Option<Write> {
        let taints = self.due_taints(is_lost, now);
        if range.is_none() && taints == self.taints {
            return None;
        }
        let mut spec = json!({"taints": taints});
        if let Some(range) = range {
            spec["podCIDRs"] = json!([range.to_string()]);
            spec["podCIDR"] = range.to_string().into();
        }
        // The list is replaced whole, so someone else's change to it must make this fail.
        let patch = json!({"metadata": {"resourceVersion": self.resource_version}, "spec": spec});
        Some(Write::patch(Resource::NODES, key, Patch::Merge(patch)))
    }

    fn due_taints(&self, is_lost: bool, now: Timestamp) -> Vec<Value> {
        let readiness = match self.readiness {
            Readiness::Ready => None,
            Readiness::NotReady => Some(NOT_READY),
            Readiness::Unknown => Some(UNREACHABLE),
        };
        let is_evicting = |taint: &Value| is_ours(taint) && taint["effect"] == NO_EXECUTE;
        let evicts = is_lost || self.taints.iter().any(is_evicting);
        let forbidding =
            self.troubles.iter().copied().chain(readiness).map(|key| (key, NO_SCHEDULE));
        let evicting = readiness.filter(|_| evicts).map(|key| (key, NO_EXECUTE));
        let due = Vec::from_iter(forbidding.chain(evicting));

        let is = |taint: &Value, (key, effect): (&str, &str)| {
            taint["key"] == key && taint["effect"] == effect
        };
        let mut taints = self.taints.clone();
        taints.retain(|taint| !is_ours(taint) || due.iter().any(|due| is(taint, *due)));
        for &(key, effect) in &due {
            if !self.taints.iter().any(|taint| is(taint, (key, effect))) {
                taints
                    .push(json!({"key": key, "effect": effect, "timeAdded": format!("{now:.0}")}));
            }
        }
        taints
    }
}

/// Whether the taint is one that this controller puts on and takes off.
fn is_ours(taint: &Value) -> bool {
    match (taint.text("/key"), taint.text("/effect")) {
        (NOT_READY | UNREACHABLE, NO_SCHEDULE | NO_EXECUTE) | (CORDONED, NO_SCHEDULE) => true,
        (key, NO_SCHEDULE) => TROUBLES.iter().any(|(_, own)| *own == key),
        _ => false,
    }
}
