use node::pod::status::patch;
use serde_json::{from_value, json};

use super::{Simulation, containers};

impl Simulation {
    /// The conditions that do not hold, with their reasons.
    fn lacking(&self) -> String {
        let lacking =
            self.pod.status.conditions.iter().flatten().filter(|each| each.status != "True");
        let named =
            lacking.map(|each| format!("{}:{}", each.type_, each.reason.as_deref().unwrap_or("")));
        named.collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn a_crashing_container_shows_its_last_run() {
    let mut pod = Simulation::started(json!({}));
    pod.exit("app", 1);
    pod.pass(3);
    pod.exit("app", 2);
    let expected = json!({
        "name": "app", "image": "busybox", "imageID": "", "containerID": "sim://app-1",
        "restartCount": 1, "ready": false, "started": false,
        "state": {"waiting": {
            "reason": "CrashLoopBackOff", "message": "waiting 10 s before restarting container app",
        }},
        "lastState": {"terminated": {
            "containerID": "sim://app-1", "exitCode": 2, "reason": "Error",
            "startedAt": "2030-01-01T12:00:00Z", "finishedAt": "2030-01-01T12:00:03Z",
        }},
    });
    assert_eq!(pod.status("/containerStatuses/0"), expected);
    assert_eq!([pod.status("/phase"), pod.status("/hostIP")], ["Running", "10.0.0.7"]);
    assert_eq!(pod.status("/startTime"), "2030-01-01T12:00:00Z");
}

#[test]
fn conditions_follow_the_pod_through_its_life() {
    let mut pod = Simulation::started(
        json!({"restartPolicy": "Never", "initContainers": containers(&["init"])}),
    );
    let unready = "Ready:ContainersNotReady ContainersReady:ContainersNotReady";
    assert_eq!(pod.lacking(), format!("Initialized:ContainersNotInitialized {unready}"));
    pod.exit("init", 0);
    assert_eq!(pod.lacking(), "");
    pod.exit("app", 0);
    let completed = "PodReadyToStartContainers: Ready:PodCompleted ContainersReady:PodCompleted";
    assert_eq!(pod.lacking(), completed);
}

#[test]
fn a_readiness_gate_keeps_the_pod_unready_until_another_opens_it() {
    let mut pod = Simulation::started(json!({"readinessGates": [{"conditionType": "lb"}]}));
    assert_eq!(pod.lacking(), "Ready:ReadinessGatesNotReady");
    let open = from_value(json!({"type": "lb", "status": "True"})).unwrap();
    pod.pod.status.conditions.as_mut().unwrap().push(open);
    let before = pod.pod.status.clone();
    pod.pass(1);
    let ready = json!({
        "type": "Ready", "status": "True", "reason": null, "message": null,
        "lastTransitionTime": "2030-01-01T12:00:01Z",
    });
    assert_eq!(patch(&before, &pod.pod.status), Some(json!({"conditions": [ready]})));
}

#[test]
fn time_alone_changes_nothing() {
    let mut pod = Simulation::started(json!({}));
    let before = from_value(pod.status("")).unwrap();
    pod.pass(3600);
    assert_eq!(patch(&before, &pod.pod.status), None);
}

#[test]
fn only_a_pod_on_the_nodes_network_has_an_address() {
    assert_eq!(Simulation::started(json!({})).status("/podIP"), json!(null));
    assert_eq!(Simulation::started(json!({"hostNetwork": true})).status("/podIP"), "10.0.0.7");
}
