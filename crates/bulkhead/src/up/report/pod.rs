//! One line on whether a pod runs, and why not.

use std::mem::discriminant;
use std::time::Duration;

use anyhow::Result;
use objects::meta::Meta;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::POLL;
use crate::api::{self, Api};
use crate::up::manifests::Name;

/// How long a state must last to be told. A program that fails at once runs for a moment too, and
/// after a restart the stored status is at first the old one.
const STEADY: Duration = Duration::from_secs(1);

/// The same for an obstacle. A new namespace lacks its root certificate for a moment.
const STUCK: Duration = Duration::from_secs(4);

/// How long a pod that is making progress is waited for.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
enum State {
    Running,
    Completed,
    /// It will not run unless something changes.
    Stuck(String),
    /// It is on its way.
    Starting(String),
}

/// Waits for the pod to settle, if there is a node to wait for.
pub(super) async fn tell(api: &Api, name: &Name, has_node: bool) -> Result<String> {
    let path = api::object_path("v1", "pods", &name.namespace, &name.name);
    let start = Instant::now();
    let (mut last, mut since) = (None, start);
    loop {
        let state = match api.get(&path).await?.into_object() {
            Ok(pod) if has_node => State::of(&pod),
            Ok(_) => return Ok(format!("Pod {name} is not started: there is no local node.")),
            Err(refusal) => State::Stuck(refusal.to_string()),
        };
        if last.replace(discriminant(&state)) != last {
            since = Instant::now();
        }
        let is_settled = match state {
            State::Running | State::Completed => since.elapsed() >= STEADY,
            State::Stuck(_) => since.elapsed() >= STUCK,
            State::Starting(_) => false,
        };
        if is_settled || start.elapsed() >= PATIENCE {
            return Ok(match state {
                State::Running => format!("Pod {name} is running."),
                State::Completed => format!("Pod {name} has completed."),
                State::Stuck(why) => format!("Pod {name} is not running: {why}"),
                State::Starting(why) => format!("Pod {name} is not running yet: {why}"),
            });
        }
        sleep(POLL).await;
    }
}

impl State {
    fn of(pod: &Value) -> Self {
        let main = pod.items("/status/containerStatuses");
        let containers = || pod.items("/status/initContainerStatuses").iter().chain(main);
        let waiting = || containers().filter(|each| each.has("/state/waiting"));
        let phase = pod.text("/status/phase");
        if phase == "Succeeded" {
            Self::Completed
        } else if pod.has("/status/reason") {
            Self::Stuck(explanation(pod.at("/status")))
        } else if phase == "Failed" {
            Self::Stuck(containers().find_map(failure).unwrap_or_else(|| "it has failed".into()))
        } else if !pod.has("/spec/nodeName") {
            let unscheduled = pod.condition("PodScheduled").map(explanation);
            Self::Stuck(unscheduled.unwrap_or_else(|| "no scheduler has given it a node".into()))
        } else if let Some(held) = waiting().find(|each| each.has("/state/waiting/message")) {
            // A container that merely waits its turn has no message.
            let why = explanation(held.at("/state/waiting"));
            Self::Stuck(format!("container {}: {why}", held.text("/name")))
        } else if let Some(next) = waiting().next() {
            Self::Starting(explanation(next.at("/state/waiting")))
        } else if main.iter().any(|each| each.has("/state/running")) {
            Self::Running
        } else {
            Self::Starting(format!("node {} has not started it", pod.text("/spec/nodeName")))
        }
    }
}

fn failure(container: &Value) -> Option<String> {
    let end = container.at("/state/terminated");
    let code = end.integer("/exitCode").filter(|code| *code != 0)?;
    let name = container.text("/name");
    Some(format!("container {name} ended with status {code}: {}", explanation(end)))
}

fn explanation(part: &Value) -> String {
    match (part.text("/reason"), part.text("/message")) {
        (reason, "") => reason.to_owned(),
        (reason, message) => format!("{message} ({reason})"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn state(phase: &str, container: &Value) -> State {
        let status =
            json!({"phase": phase, "containerStatuses": [{"name": "c", "state": container}]});
        State::of(&json!({"spec": {"nodeName": "n"}, "status": status}))
    }

    #[test]
    fn container_that_has_ended_counts_only_once_the_pod_has() {
        let ended = |code| json!({"terminated": {"exitCode": code, "reason": "Error"}});
        for code in [0, 7] {
            assert!(matches!(state("Running", &ended(code)), State::Starting(_)));
        }
        assert_eq!(state("Succeeded", &ended(0)), State::Completed);
        let failed = State::Stuck("container c ended with status 7: Error".into());
        assert_eq!(state("Failed", &ended(7)), failed);
    }
}
