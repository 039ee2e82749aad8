//! The status that follows from a pod's state, as stock Kubernetes would report it. No I/O.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    Container, ContainerState, ContainerStateRunning, ContainerStateTerminated,
    ContainerStateWaiting, ContainerStatus, HostIP, PodCondition, PodIP, PodStatus,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Map, Value, json};

use super::health::Health;
use super::history::{Dismissal, Run, Verdict};
use super::plan::{OVERDUE, REFUSED};
use super::state::{Problem, Stage};
use super::{Pod, Role, State, conditions};
use crate::machine::Machine;

/// Who reports, and when.
#[derive(Clone, Copy, Debug)]
pub struct Reporter<'a> {
    pub machine: &'a Machine,
    /// The runtime's name, which prefixes container ids.
    pub runtime: &'a str,
    pub now: Timestamp,
}

/// What a container's status shows.
pub(crate) struct Shown<'a> {
    /// The run in `state`, or why the container waits.
    pub(crate) current: Result<&'a Run, (&'static str, Option<&'a str>)>,
    /// The run in `lastState`.
    pub(crate) last: Option<&'a Run>,
}

/// The pod's status. Whatever in `pod.status` is not the node's to say is kept.
pub fn of(pod: &Pod, state: &State, reporter: Reporter) -> PodStatus {
    let statuses = |main: bool| {
        let containers = pod.containers().filter(|(role, _)| (*role == Role::Main) == main);
        let status = |(role, spec)| container(pod, state, role, spec, reporter.runtime);
        Some(containers.map(status).collect::<Vec<_>>()).filter(|list| !list.is_empty())
    };
    let host_ip = reporter.machine.address.to_string();
    let pod_ip = pod.address(reporter.machine, state.history.address);
    let mut status = PodStatus {
        phase: Some(phase(pod, state).into()),
        observed_generation: pod.metadata.generation,
        start_time: state.history.start_time.map(Time),
        host_ips: Some(vec![HostIP { ip: host_ip.clone() }]),
        host_ip: Some(host_ip),
        pod_ips: pod_ip.map(|ip| vec![PodIP { ip: ip.to_string() }]),
        pod_ip: pod_ip.map(|ip| ip.to_string()),
        init_container_statuses: statuses(false),
        container_statuses: statuses(true),
        ..pod.status.clone()
    };
    let explanation = match (&state.history.verdict, &state.refusal) {
        (Some(Verdict::Dismissed(Dismissal { reason, message, .. })), _) if state.is_released() => {
            Some([reason.as_str(), message])
        }
        (Some(Verdict::Overdue), _) if state.is_released() => Some(OVERDUE),
        (_, Some(refusal)) => Some([REFUSED, refusal]),
        _ => None,
    };
    if explanation.is_some() || status.reason.as_deref() == Some(REFUSED) {
        status.reason = explanation.map(|[reason, _]| reason.into());
        status.message = explanation.map(|[_, message]| message.into());
    }
    status.conditions = Some(conditions::of(pod, state, &status, reporter.now));
    // kubectl would show why a container waits, and not why the pod has failed.
    if state.history.is_rejected() {
        (status.init_container_statuses, status.container_statuses) = (None, None);
    }
    status
}

/// The strategic merge patch that turns `old` into `new`, unless they are the same.
pub fn patch(old: &PodStatus, new: &PodStatus) -> Option<Value> {
    let (before, after) = (json!(old), json!(new));
    let fields = [&before, &after].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    let changed = fields.filter(|&field| before[field] != after[field]).map(|field| {
        let mut value = after[field].clone();
        match (field.as_str(), &mut value) {
            ("conditions", _) => value = changed_conditions(old, new),
            ("hostIPs" | "podIPs", Value::Array(list)) => list.push(json!({"$patch": "replace"})),
            _ => {}
        }
        (field.clone(), value)
    });
    Some(changed.collect::<Map<_, _>>()).filter(|patch| !patch.is_empty()).map(Value::Object)
}

/// Conditions merge by type, so those that others write are left out and stay as they are.
fn changed_conditions(old: &PodStatus, new: &PodStatus) -> Value {
    let is_new = |condition: &&PodCondition| {
        !old.conditions.iter().flatten().any(|before| json!(before) == json!(condition))
    };
    let changed = new.conditions.iter().flatten().filter(is_new).map(|condition| {
        let mut patch = json!(condition);
        patch["reason"] = json!(condition.reason);
        patch["message"] = json!(condition.message);
        patch
    });
    changed.collect()
}

/// A final phase waits for the clean-up, so that a pod that is seen to be finished holds nothing.
fn phase(pod: &Pod, state: &State) -> &'static str {
    let has_run = |main: &Container| state.history.latest(&main.name).is_some();
    match (
        pod.status.phase.as_deref(),
        state.history.verdict.as_ref().filter(|_| state.is_released()),
    ) {
        (Some("Failed"), _) => "Failed",
        (Some("Succeeded"), _) | (_, Some(Verdict::Succeeded)) => "Succeeded",
        (_, Some(Verdict::Failed | Verdict::Overdue | Verdict::Dismissed(_))) => "Failed",
        _ if pod.spec.containers.iter().all(has_run) => "Running",
        _ => "Pending",
    }
}

pub(crate) fn shown<'a>(pod: &Pod, state: &'a State, role: Role, name: &str) -> Shown<'a> {
    let runs = state.history.containers.get(name);
    let launch = state.containers.get(name).and_then(|progress| progress.launch.problem.as_ref());
    let preparation = state.preparation.problem.as_ref().filter(|_| state.sandbox.is_none());
    let is_over = |run: &Run| run.end.is_some() && !state.restarts(pod, role, run);
    let problem = launch.or(preparation).filter(|_| match runs {
        Some(runs) => state.stage == Stage::Active && !is_over(&runs.latest),
        None => true,
    });
    let waiting = match (runs, &state.refusal, problem) {
        (Some(runs), ..) if problem.is_none() || runs.latest.end.is_none() => {
            return Shown { current: Ok(&runs.latest), last: runs.previous.as_ref() };
        }
        (_, Some(refusal), _) => (REFUSED, Some(refusal.as_str())),
        (.., Some(Problem { reason, message })) => (*reason, Some(message.as_str())),
        _ if pod.containers().any(|(role, _)| role != Role::Main) => ("PodInitializing", None),
        _ => ("ContainerCreating", None),
    };
    Shown { current: Err(waiting), last: runs.map(|runs| &runs.latest) }
}

fn container(
    pod: &Pod,
    state: &State,
    role: Role,
    spec: &Container,
    runtime: &str,
) -> ContainerStatus {
    let Shown { current, last } = shown(pod, state, role, &spec.name);
    let latest = state.history.latest(&spec.name);
    let is_ready = |run: &Run| match role {
        Role::Init => run.succeeded(),
        Role::Sidecar | Role::Main => run.has_started() && run.health == Health::Ready,
    };
    let current = match current {
        Ok(run) => run_state(run, runtime),
        Err(_) if state.is_released() && pod.is_deleted() => never_ran(),
        Err((reason, message)) => {
            let (reason, message) = (Some(reason.into()), message.map(Into::into));
            let waiting = Some(ContainerStateWaiting { reason, message });
            ContainerState { waiting, ..ContainerState::default() }
        }
    };
    ContainerStatus {
        name: spec.name.clone(),
        image: latest.map(|run| run.image.clone()).or(spec.image.clone()).unwrap_or_default(),
        image_id: latest.map(|run| run.pinned_image.clone()).unwrap_or_default(),
        container_id: latest.and_then(|run| container_id(run, runtime)),
        restart_count: latest.map_or(0, |run| run.attempt.try_into().unwrap_or(i32::MAX)),
        ready: latest.is_some_and(is_ready),
        started: Some(latest.is_some_and(Run::has_started)),
        state: Some(current),
        last_state: Some(last.map(|run| run_state(run, runtime)).unwrap_or_default()),
        ..ContainerStatus::default()
    }
}

fn container_id(run: &Run, runtime: &str) -> Option<String> {
    run.id.as_ref().map(|id| format!("{runtime}://{id}"))
}

fn run_state(run: &Run, runtime: &str) -> ContainerState {
    let started_at = Some(Time(run.started_at));
    let Some(end) = &run.end else {
        let running = Some(ContainerStateRunning { started_at });
        return ContainerState { running, ..ContainerState::default() };
    };
    terminated(ContainerStateTerminated {
        container_id: container_id(run, runtime),
        exit_code: end.code,
        reason: Some(end.reason.clone()),
        message: end.message.clone(),
        started_at,
        finished_at: Some(Time(end.at)),
        signal: None,
    })
}

fn never_ran() -> ContainerState {
    terminated(ContainerStateTerminated {
        exit_code: 137,
        reason: Some("ContainerStatusUnknown".into()),
        message: Some("the pod was deleted before this container ran".into()),
        ..ContainerStateTerminated::default()
    })
}

fn terminated(how: ContainerStateTerminated) -> ContainerState {
    ContainerState { terminated: Some(how), ..ContainerState::default() }
}
