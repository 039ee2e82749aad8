//! The conditions in a pod's status. No I/O.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, PodCondition, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::history::{Dismissal, Verdict};
use super::{Pod, Role, State};

/// Whether a condition holds, and the reason and message if it has them.
type Finding = (bool, Option<&'static str>, Option<String>);

const HOLDS: Finding = (true, None, None);

/// The pod's conditions with the node's own brought up to date, given the rest of `status`.
pub(super) fn of(
    pod: &Pod,
    state: &State,
    status: &PodStatus,
    now: Timestamp,
) -> Vec<PodCondition> {
    let statuses = [&status.init_container_statuses, &status.container_statuses];
    let roles = pod.containers().map(|(role, _)| role);
    let containers: Vec<_> = roles.zip(statuses.into_iter().flatten().flatten()).collect();
    let those = |lags: fn(Role, &ContainerStatus) -> bool| {
        names(containers.iter().filter(|(role, each)| lags(*role, each)).map(|(_, each)| *each))
    };
    let uninitialized = those(|role, each| match role {
        Role::Init => !each.ready,
        Role::Sidecar => each.started != Some(true),
        Role::Main => false,
    });

    let main_has_run =
        pod.spec.containers.iter().any(|main| state.history.latest(&main.name).is_some());
    let initialized = match uninitialized {
        _ if status.phase.as_deref() == Some("Succeeded") => (true, Some("PodCompleted"), None),
        Some(names) if !main_has_run => {
            (false, Some("ContainersNotInitialized"), Some(format!("waiting for {names}")))
        }
        _ => HOLDS,
    };
    let containers_ready =
        match (status.phase.as_deref(), those(|role, each| role != Role::Init && !each.ready)) {
            (Some("Succeeded"), _) => (false, Some("PodCompleted"), None),
            (Some("Failed"), _) => (false, Some("PodFailed"), None),
            (_, Some(names)) => {
                (false, Some("ContainersNotReady"), Some(format!("not ready: {names}")))
            }
            (_, None) => HOLDS,
        };
    let ready = if containers_ready.0 { gates(pod) } else { containers_ready.clone() };

    let disruption = match &state.history.verdict {
        Some(Verdict::Dismissed(Dismissal { message, is_disruption: true, .. })) => {
            Some(("DisruptionTarget", (true, Some("TerminationByKubelet"), Some(message.clone()))))
        }
        _ => None,
    };

    let mut conditions = pod.status.conditions.clone().unwrap_or_default();
    let findings = [
        ("PodReadyToStartContainers", (state.sandbox.is_some(), None, None)),
        ("Initialized", initialized),
        ("Ready", ready),
        ("ContainersReady", containers_ready),
        ("PodScheduled", HOLDS),
    ];
    for (kind, (holds, reason, message)) in findings.into_iter().chain(disruption) {
        let status = if holds { "True" } else { "False" };
        let old = conditions.iter_mut().find(|old| old.type_ == kind);
        let since = old.as_ref().filter(|old| old.status == status);
        let since = since.and_then(|old| old.last_transition_time.clone());
        let new = PodCondition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.map(Into::into),
            message,
            observed_generation: pod.metadata.generation,
            last_transition_time: since.or(Some(Time(now))),
            last_probe_time: None,
        };
        match old {
            Some(old) => *old = new,
            None => conditions.push(new),
        }
    }
    conditions
}

fn names<'a>(containers: impl Iterator<Item = &'a ContainerStatus>) -> Option<String> {
    let names: Vec<_> = containers.map(|container| container.name.as_str()).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

fn gates(pod: &Pod) -> Finding {
    let is_open = |kind: &str| {
        pod.status
            .conditions
            .iter()
            .flatten()
            .any(|each| each.type_ == kind && each.status == "True")
    };
    let gates = pod.spec.readiness_gates.iter().flatten().map(|gate| gate.condition_type.as_str());
    let closed: Vec<_> = gates.filter(|kind| !is_open(kind)).collect();
    if closed.is_empty() {
        return HOLDS;
    }
    (false, Some("ReadinessGatesNotReady"), Some(format!("not True: {}", closed.join(", "))))
}
