use node::pod::history::History;
use node::pod::{Action, Outcome, State};
use runtime::SandboxId;
use serde_json::json;

use super::{Simulation, containers};
use crate::fixtures::{noon, pod};

#[test]
fn init_containers_run_one_by_one_and_main_ones_together() {
    let (init, main) = (containers(&["one", "side", "two"]), containers(&["a", "b"]));
    let mut pod = Simulation::new(json!({"initContainers": init, "containers": main}));
    assert_eq!(pod.settle(), "prepare, start one");
    assert_eq!((pod.status("/phase"), pod.waiting()), (json!("Pending"), json!("PodInitializing")));
    assert_eq!(pod.exit("one", 0), "start side, start two");
    assert_eq!(pod.exit("two", 0), "start a, start b");
    assert_eq!(pod.status("/phase"), "Running");
}

#[test]
fn a_failing_init_container_is_retried_and_holds_the_rest() {
    let mut pod = Simulation::started(json!({"initContainers": containers(&["init"])}));
    assert_eq!(pod.exit("init", 1), "start init");
    assert_eq!(pod.exit("init", 1), "");
    assert_eq!(pod.status("/initContainerStatuses/0/state/waiting/reason"), "CrashLoopBackOff");
    assert_eq!(pod.sleep(), "10s: start init");
    assert_eq!(pod.exit("init", 0), "start app");
}

#[test]
fn a_sidecar_holds_the_rest_only_until_it_has_first_started() {
    let mut pod = Simulation::new(json!({"initContainers": containers(&["side"])}));
    pod.failing = vec!["pull side"];
    assert_eq!(pod.settle(), "prepare, pull side fails");
    pod.failing.clear();
    assert_eq!(pod.sleep(), "10s: start side, start app");
    assert_eq!(pod.exit("side", 0), "start side");
    assert_eq!(pod.exit("side", 0), "");
    assert_eq!(pod.exit("app", 1), "start app");
}

#[test]
fn the_restart_policy_decides_what_follows_an_exit() {
    for (policy, code, then, phase) in [
        ("Always", 0, "start app", "Running"),
        ("Always", 1, "start app", "Running"),
        ("OnFailure", 0, "release", "Succeeded"),
        ("OnFailure", 1, "start app", "Running"),
        ("Never", 0, "release", "Succeeded"),
        ("Never", 1, "release", "Failed"),
    ] {
        let mut pod = Simulation::started(json!({"restartPolicy": policy}));
        assert_eq!(pod.exit("app", code), then, "{policy} after {code}");
        assert_eq!(pod.status("/phase"), phase, "{policy} after {code}");
    }
}

#[test]
fn restarts_back_off_to_five_minutes_until_a_run_lasts() {
    let mut pod = Simulation::started(json!({}));
    assert_eq!(pod.exit("app", 1), "start app");
    for delay in [10, 20, 40, 80, 160, 300, 300] {
        assert_eq!(pod.exit("app", 1), "");
        assert_eq!(pod.change_inputs(), "refresh");
        assert_eq!(pod.sleep(), format!("{delay}s: start app"));
    }
    assert_eq!(pod.events, ["BackOff"; 7]);
    pod.pass(600);
    assert_eq!(pod.exit("app", 1), "start app");
    pod.exit("app", 1);
    assert_eq!(pod.sleep(), "10s: start app");
}

#[test]
fn pulls_back_off_and_a_corrected_pod_is_tried_at_once() {
    let mut pod = Simulation::new(json!({}));
    pod.failing = vec!["pull app"];
    pod.settle();
    assert_eq!(pod.waiting(), "ErrImagePull");
    assert_eq!(pod.sleep(), "10s: pull app fails");
    assert_eq!(pod.sleep(), "20s: pull app fails");
    pod.pass(5);
    assert_eq!(pod.waiting(), "ImagePullBackOff");
    assert_eq!(pod.events, ["BackOff"; 3]);
    pod.failing.clear();
    assert_eq!(pod.change_inputs(), "refresh, start app");
}

#[test]
fn a_missing_source_holds_the_pod_until_the_moment_it_appears() {
    for (step, reason, then) in [
        ("prepare", "ContainerCreating", "prepare, start app"),
        ("start app", "CreateContainerConfigError", "refresh, start app"),
    ] {
        let mut pod = Simulation::new(json!({}));
        pod.failing = vec![step];
        assert!(pod.settle().ends_with("fails"));
        assert!(pod.sleep().ends_with("fails"));
        assert_eq!(pod.waiting(), reason);
        pod.failing.clear();
        assert_eq!(pod.change_inputs(), then);
    }
}

#[test]
fn a_change_during_a_failing_try_is_not_lost() {
    let pod = pod(json!({}));
    let mut state = State::new(&pod, History::default(), None, noon());
    let prepare = [Action::Prepare { sandbox: None }];
    assert_eq!(state.step(&pod, false, noon()).actions, [], "the sources are not yet read");
    state.inputs_changed();
    assert_eq!(state.step(&pod, false, noon()).actions, prepare);
    state.inputs_changed();
    assert_eq!(state.step(&pod, false, noon()).actions, []);
    state.apply(Outcome::NotPrepared { message: "no secret".into() }, noon());
    assert_eq!(state.step(&pod, false, noon()).actions, prepare);
}

#[test]
fn volumes_are_refreshed_when_a_token_is_due_and_a_failure_spares_the_containers() {
    let mut pod = Simulation::started(json!({}));
    let renew_at = Some(noon() + std::time::Duration::from_secs(2880));
    pod.state.apply(
        Outcome::Prepared { sandbox: SandboxId("1".into()), address: None, renew_at },
        noon(),
    );
    pod.failing = vec!["refresh"];
    pod.settle();
    assert_eq!(pod.sleep(), "2880s: refresh fails");
    assert_eq!(pod.exit("app", 1), "start app");
    pod.failing.clear();
    assert_eq!(pod.sleep(), "0s: refresh");
}

#[test]
fn a_new_image_restarts_the_container_whatever_the_policy() {
    let mut pod = Simulation::started(json!({"restartPolicy": "Never"}));
    pod.pod.spec.containers[0].image = Some("busybox:2".into());
    assert_eq!(pod.settle(), "stop app 30s");
    assert_eq!(pod.exit("app", 0), "start app");
    assert_eq!(pod.status("/containerStatuses/0/image"), "busybox:2");
    assert_eq!(pod.exit("app", 0), "release");
}

#[test]
fn a_refused_pod_starts_nothing_says_why_and_can_be_deleted() {
    let mut pod = Simulation::new(json!({"runtimeClassName": "sandboxed"}));
    assert_eq!([pod.settle(), pod.change_inputs()], ["", ""]);
    assert_eq!(pod.events, ["Unsupported"]);
    assert_eq!((pod.status("/phase"), pod.waiting()), (json!("Pending"), json!("Unsupported")));
    assert!(pod.status("/message").to_string().contains("spec.runtimeClassName"));
    assert_eq!(pod.delete(30), "release");
}
