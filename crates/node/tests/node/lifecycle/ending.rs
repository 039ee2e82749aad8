use node::pod::history::Dismissal;
use node::pod::{Action, Outcome};
use serde_json::json;

use super::{Simulation, containers};

#[test]
fn deletion_stops_the_containers_and_only_then_releases_the_pod() {
    for (code, phase) in [(0, "Succeeded"), (137, "Failed")] {
        let mut pod = Simulation::started(json!({"containers": containers(&["a", "b"])}));
        assert_eq!(pod.delete(20), "stop a 20s, stop b 20s");
        assert_eq!([pod.exit("a", 0), pod.change_inputs(), pod.pass(5)], ["", "", ""]);
        assert_eq!(pod.status("/phase"), "Running");
        assert_eq!(pod.exit("b", code), "release");
        assert_eq!(pod.status("/phase"), phase);
        assert_eq!(pod.events, ["Killing"; 2]);
    }
}

#[test]
fn a_grace_period_can_be_shortened_but_not_stretched() {
    let mut pod = Simulation::started(json!({}));
    pod.delete(60);
    pod.pass(10);
    assert_eq!(pod.delete(55), "");
    assert_eq!(pod.delete(5), "stop app 5s");
    assert_eq!(pod.delete(0), "stop app 1s");
    assert_eq!(pod.events, ["Killing"]);
}

#[test]
fn sidecars_stop_last_and_in_reverse_with_the_time_that_is_left() {
    let mut pod = Simulation::started(json!({"initContainers": containers(&["side-1", "side-2"])}));
    assert_eq!(pod.delete(30), "stop app 30s");
    pod.pass(10);
    assert_eq!(pod.exit("app", 0), "stop side-2 20s");
    assert_eq!(pod.exit("side-2", 0), "stop side-1 20s");
    assert_eq!(pod.exit("side-1", 0), "release");
}

#[test]
fn at_the_deadline_sidecars_wait_no_longer() {
    let mut pod = Simulation::started(json!({"initContainers": containers(&["side-1", "side-2"])}));
    pod.delete(30);
    assert_eq!(pod.sleep(), "30s: stop side-1 1s, stop side-2 1s");
}

#[test]
fn a_sidecar_neither_keeps_a_job_running_nor_fails_it() {
    let mut pod = Simulation::started(
        json!({"restartPolicy": "Never", "initContainers": containers(&["side"])}),
    );
    assert_eq!(pod.exit("side", 1), "start side");
    assert_eq!(pod.exit("app", 0), "stop side 30s");
    assert_eq!(pod.exit("side", 137), "release");
    assert_eq!(pod.status("/phase"), "Succeeded");
}

#[test]
fn a_failed_init_container_fails_a_pod_that_never_restarts() {
    let mut pod = Simulation::started(
        json!({"restartPolicy": "Never", "initContainers": containers(&["init"])}),
    );
    assert_eq!(pod.exit("init", 1), "release");
    assert_eq!((pod.status("/phase"), pod.waiting()), (json!("Failed"), json!("PodInitializing")));
}

#[test]
fn a_pod_that_vanishes_gets_no_grace_even_if_it_had_some() {
    let mut pod = Simulation::started(json!({}));
    pod.delete(3600);
    pod.is_gone = true;
    assert_eq!(pod.settle(), "stop app 1s");
    assert_eq!(pod.exit("app", 137), "release");
}

#[test]
fn a_pod_that_another_declares_failed_is_stopped() {
    let mut pod = Simulation::started(json!({"terminationGracePeriodSeconds": 7}));
    pod.pod.status.phase = Some("Failed".into());
    assert_eq!(pod.settle(), "stop app 7s");
    assert_eq!(pod.exit("app", 0), "release");
    assert_eq!(pod.status("/phase"), "Failed");
}

#[test]
fn a_pod_fails_at_its_active_deadline() {
    let mut pod = Simulation::started(json!({"activeDeadlineSeconds": 90}));
    assert_eq!(pod.sleep(), "90s: stop app 30s");
    pod.exit("app", 0);
    assert_eq!([pod.status("/phase"), pod.status("/reason")], ["Failed", "DeadlineExceeded"]);
}

#[test]
fn work_under_way_is_abandoned_and_waited_for() {
    let mut pod = Simulation::new(json!({}));
    pod.state.step(&pod.pod, false, pod.now);
    assert_eq!(pod.state.step(&pod.pod, true, pod.now).actions, [Action::Abandon]);
    assert_eq!(pod.delete(30), "");
    pod.state.apply(Outcome::NotPrepared { message: "abandoned".into() }, pod.now);
    assert_eq!(pod.settle(), "release");
    assert_eq!(
        pod.status("/containerStatuses/0/state/terminated/reason"),
        "ContainerStatusUnknown"
    );
}

#[test]
fn a_pod_is_not_finished_until_its_volumes_are_gone() {
    let mut pod = Simulation::started(json!({"restartPolicy": "Never"}));
    pod.failing = vec!["release"];
    assert_eq!(pod.exit("app", 0), "release fails");
    assert_eq!(pod.status("/phase"), "Running");
    pod.failing.clear();
    assert_eq!(pod.sleep(), "5s: release");
    assert_eq!((pod.status("/phase"), pod.change_inputs()), (json!("Succeeded"), "".into()));
}

#[test]
fn an_evicted_pod_gets_no_grace_and_fails_even_across_agents() {
    let mut pod = Simulation::started(json!({}));
    let (reason, message) = ("Evicted".into(), "no room".into());
    pod.state.dismiss(Dismissal { reason, message, is_disruption: true });
    assert_eq!(pod.settle(), "stop app 1s");
    assert_eq!(pod.adopt(pod.saved(), Some(pod.listing())), "stop app 1s");
    assert_eq!(pod.exit("app", 0), "release");
    let told = ["/phase", "/reason", "/message", "/conditions/5/type"].map(|it| pod.status(it));
    assert_eq!(told, ["Failed", "Evicted", "no room", "DisruptionTarget"]);
}
