//! The columns of `kubectl get pods`.

use jiff::Timestamp;
use serde_json::Value;

use crate::meta::Meta;
use crate::pod::{is_finished, is_sidecar};
use crate::table::Column;
use crate::table::format::{self, NONE};
use crate::validation::Seen;

pub(super) fn columns() -> [Column; 4] {
    [
        Column::new("Ready", ready),
        Column::new("Status", status),
        Column::timed("Restarts", restarts),
        Column::age(),
    ]
}

pub(super) fn wide_columns() -> [Column; 4] {
    [
        Column::text_or("IP", "/status/podIP", NONE),
        Column::text_or("Node", "/spec/nodeName", NONE),
        Column::text_or("Nominated Node", "/status/nominatedNodeName", NONE),
        Column::new("Readiness Gates", readiness_gates),
    ]
}

/// How far a pod has come through its init containers.
struct Progress<'v> {
    pod: &'v Value,
    sidecars: Seen<'v>,
    /// The index of the init container that is neither done nor a started sidecar.
    waiting_for: Option<usize>,
}

impl<'v> Progress<'v> {
    fn of(pod: &'v Value) -> Self {
        let sidecars = pod.items("/spec/initContainers").iter().filter(|found| is_sidecar(found));
        let sidecars: Seen = sidecars.map(|sidecar| sidecar.text("/name")).collect();
        let waiting_for = pod.items("/status/initContainerStatuses").iter().position(|status| {
            let has_started = sidecars.contains(status.text("/name")) && status.flag("/started");
            !has_started && status.integer("/state/terminated/exitCode") != Some(0)
        });
        Self { pod, sidecars, waiting_for }
    }

    fn is_initialized(&self) -> bool {
        self.waiting_for.is_none() || self.pod.condition_holds("Initialized")
    }

    /// The statuses of the init containers that have had their turn.
    fn init_statuses(&self) -> impl Iterator<Item = &'v Value> + use<'v> {
        let statuses = self.pod.items("/status/initContainerStatuses").iter();
        statuses.take(self.waiting_for.map_or(usize::MAX, |index| index + 1))
    }

    fn sidecar_statuses(&self) -> impl Iterator<Item = &'v Value> {
        self.init_statuses().filter(|status| self.sidecars.contains(status.text("/name")))
    }

    fn main_statuses(&self) -> &'v [Value] {
        if self.is_initialized() { self.pod.items("/status/containerStatuses") } else { &[] }
    }
}

fn is_serving(status: &Value) -> bool {
    status.flag("/ready") && status.has("/state/running")
}

fn ready(pod: &Value) -> String {
    let progress = Progress::of(pod);
    let sidecars = progress.sidecar_statuses().filter(|s| s.flag("/started") && s.flag("/ready"));
    let ready =
        sidecars.count() + progress.main_statuses().iter().filter(|s| is_serving(s)).count();
    format!("{ready}/{}", pod.items("/spec/containers").len() + progress.sidecars.len())
}

/// Why a container is not running, if its status says.
fn trouble(status: &Value) -> Option<String> {
    let ended = status.at("/state/terminated");
    let reason = status.at("/state/waiting/reason").as_str().or(ended["reason"].as_str());
    reason.map(str::to_owned).or_else(|| match ended.integer("/signal") {
        Some(signal) => Some(format!("Signal:{signal}")),
        None => Some(format!("ExitCode:{}", ended.integer("/exitCode")?)),
    })
}

fn status(pod: &Value) -> String {
    if pod.is_terminating() && pod.text("/status/reason") == "NodeLost" {
        return "Unknown".to_owned();
    } else if pod.is_terminating() && !is_finished(pod) {
        return "Terminating".to_owned();
    }
    let progress = Progress::of(pod);
    let main = progress.main_statuses();
    let initializing = progress.waiting_for.map(|index| {
        let trouble = trouble(&pod["status"]["initContainerStatuses"][index]);
        match trouble.filter(|reason| reason != "PodInitializing") {
            Some(reason) => format!("Init:{reason}"),
            None => format!("Init:{index}/{}", pod.items("/spec/initContainers").len()),
        }
    });
    let is_gated =
        pod.condition("PodScheduled").is_some_and(|c| c.text("/reason") == "SchedulingGated");
    let reason = main.iter().find_map(trouble).or(initializing).unwrap_or_else(|| match is_gated {
        true => "SchedulingGated".to_owned(),
        false => format::or(pod.text("/status/reason"), pod.text("/status/phase")),
    });
    if reason != "Completed" {
        return reason;
    }
    // One container's success does not speak for the others.
    let has_failed =
        |status: &&Value| status.integer("/state/terminated/exitCode").is_some_and(|c| c != 0);
    match (main.iter().any(is_serving), main.iter().find(has_failed).and_then(trouble)) {
        (true, _) if pod.condition_holds("Ready") => "Running".to_owned(),
        (_, Some(failure)) => failure,
        (true, None) => "NotReady".to_owned(),
        (false, None) => reason,
    }
}

fn restarts(pod: &Value, now: Timestamp) -> String {
    let progress = Progress::of(pod);
    let counted: Vec<_> = match progress.is_initialized() {
        true => progress.sidecar_statuses().chain(progress.main_statuses()).collect(),
        false => progress.init_statuses().collect(),
    };
    let count: i64 = counted.iter().filter_map(|status| status.integer("/restartCount")).sum();
    match counted.iter().filter_map(|status| status.time("/lastState/terminated/finishedAt")).max()
    {
        last @ Some(_) if count != 0 => format!("{count} ({} ago)", format::since(last, now)),
        _ => count.to_string(),
    }
}

fn readiness_gates(pod: &Value) -> String {
    let gates = pod.items("/spec/readinessGates");
    let conditions = pod.conditions();
    let found = gates.iter().filter_map(|gate| conditions.get(gate.text("/conditionType")));
    let open = found.filter(|condition| condition["status"] == "True").count();
    if gates.is_empty() { NONE.to_owned() } else { format!("{open}/{}", gates.len()) }
}
