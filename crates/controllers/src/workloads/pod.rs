//! What the workload controllers keep of a pod.

use std::cmp::Reverse;
use std::collections::HashMap;

use futures::stream::BoxStream;
use jiff::Timestamp;
use objects::children::daemon_set;
use objects::meta::Meta;
use serde_json::Value;

use super::family::{CHILD, Child, Tie};
use super::seconds::after;
use crate::Rule;
use crate::control::{Api, Outline, Plan, Resource, Update};
use crate::shared::Text;

/// The rights of a controller that makes pods.
pub(super) const RULE: Rule =
    Rule::new(&["list", "watch", "create", "patch", "delete"], Resource::PODS);

pub(super) type Pod = Child<PodState>;

#[derive(PartialEq)]
pub(super) struct PodState {
    /// The node that it is on or, for a daemon, is meant for. Empty if there is none.
    pub(super) node: Text,
    pub(super) is_bound: bool,
    pub(super) phase: Phase,
    pub(super) ready_since: Option<Timestamp>,
    pub(super) restarts: i64,
    deletion_cost: i32,
}

/// From the least worth keeping.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Failed,
    Succeeded,
    Pending,
    Unknown,
    Running,
}

/// Watches the pods that owners of this kind control, or might adopt.
pub(super) fn watch(api: &Api, owners: Resource) -> BoxStream<'static, Update<Pod>> {
    api.watch_outline(Resource::PODS, "", &outline(owners), move |pod| read(owners, pod))
}

/// The list that [`watch`] would open with.
#[cfg(test)]
pub(super) fn listing(owners: Resource, pods: &[Value]) -> Update<Pod> {
    Update::outlined(&outline(owners), pods, |pod| read(owners, pod))
}

fn outline(owners: Resource) -> Outline {
    PodState::outline().only_if(move |pod| Tie::read(owners, pod) != Tie::OtherKind)
}

fn read(owners: Resource, pod: &Value) -> Option<Pod> {
    (Tie::read(owners, pod) != Tie::OtherKind)
        .then(|| Child::read(owners, pod, PodState::read(pod)))
}

impl PodState {
    pub(super) fn outline() -> Outline {
        Outline::of(&CHILD).and(&[
            "/metadata/annotations",
            "/spec/affinity/nodeAffinity",
            "/spec/nodeName",
            "/status/conditions/lastTransitionTime",
            "/status/conditions/status",
            "/status/conditions/type",
            "/status/containerStatuses/restartCount",
            "/status/initContainerStatuses/restartCount",
            "/status/phase",
        ])
    }

    pub(super) fn read(pod: &Value) -> Self {
        let ready = pod.condition("Ready").filter(|ready| ready["status"] == "True");
        let statuses = ["/status/initContainerStatuses", "/status/containerStatuses"];
        let statuses = statuses.iter().flat_map(|list| pod.items(list));
        let cost = pod.annotation("controller.kubernetes.io/pod-deletion-cost");
        Self {
            node: daemon_set::node_of(pod).unwrap_or_default().into(),
            is_bound: pod.has("/spec/nodeName"),
            phase: match pod.text("/status/phase") {
                "Failed" => Phase::Failed,
                "Succeeded" => Phase::Succeeded,
                "Unknown" => Phase::Unknown,
                "Running" => Phase::Running,
                _ => Phase::Pending,
            },
            ready_since: ready.map(|ready| ready.time("/lastTransitionTime").unwrap_or_default()),
            restarts: statuses.filter_map(|status| status.integer("/restartCount")).sum(),
            deletion_cost: cost.and_then(|cost| cost.parse().ok()).unwrap_or(0),
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.phase <= Phase::Succeeded
    }

    pub(super) fn is_ready(&self) -> bool {
        self.ready_since.is_some()
    }
}

/// Judges whether pods have been ready for `minReadySeconds`.
#[derive(Clone, Copy)]
pub(super) struct Availability {
    pub(super) min_ready_seconds: i64,
    pub(super) now: Timestamp,
}

impl Availability {
    /// With no minimum, the clock of the pod's node has no say.
    pub(super) fn of(self, pod: &PodState) -> bool {
        let Self { min_ready_seconds: seconds, now } = self;
        pod.ready_since.is_some_and(|since| seconds == 0 || after(since, seconds) <= now)
    }

    /// Wakes the plan when the next of the ready pods becomes available.
    pub(super) fn await_next(self, pods: &[&Pod], plan: &mut Plan) {
        let waiting = pods.iter().filter(|pod| !self.of(pod)).filter_map(|pod| pod.ready_since);
        if let Some(since) = waiting.min() {
            plan.wake_at(after(since, self.min_ready_seconds));
        }
    }
}

/// How many of `items` pass `test`, as the API counts.
pub(super) fn count<T>(items: &[T], test: impl Fn(&T) -> bool) -> i64 {
    items.iter().map(|item| i64::from(test(item))).sum()
}

/// Puts first the pods whose loss costs least: those that do no work yet, that their users marked
/// as cheap, that share a node with the most others, and that are newest.
pub(super) fn sort_for_deletion<T>(pods: &mut [&Child<T>], state: impl Fn(&T) -> &PodState) {
    let mut crowds = HashMap::<Text, usize>::new();
    for pod in &*pods {
        *crowds.entry(state(pod).node.clone()).or_default() += 1;
    }
    // Only a node's surplus counts as crowded, or scaling down would empty the fullest node.
    pods.sort_by_key(|pod| Reverse((state(pod).ready_since, state(pod).restarts, pod.created)));
    pods.sort_by_key(|pod| (state(pod).is_ready(), state(pod).deletion_cost));
    let mut ranked = Vec::from_iter(pods.iter().map(|&pod| {
        let it = state(pod);
        let crowd = crowds.get_mut(&it.node).map_or(0, |left| std::mem::replace(left, *left - 1));
        ((it.is_bound, it.phase, it.is_ready(), it.deletion_cost, Reverse(crowd)), pod)
    }));
    ranked.sort_by_key(|(rank, _)| *rank);
    pods.iter_mut().zip(ranked).for_each(|(place, (_, pod))| *place = pod);
}
