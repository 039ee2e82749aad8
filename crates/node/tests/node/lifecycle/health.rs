use node::pod::Outcome;
use node::pod::health::{Finding, Hook, Probe};
use serde_json::{Value, json};

use super::Simulation;

/// A container with these fields.
fn container(name: &str, mut fields: Value) -> Value {
    (fields["name"], fields["image"]) = (name.into(), "busybox".into());
    fields
}

fn running(fields: Value) -> Simulation {
    Simulation::started(json!({"containers": [container("app", fields)]}))
}

fn failed() -> Finding {
    Finding::Failed("no".into())
}

impl Simulation {
    fn answer(&mut self, name: &str, probe: Probe, finding: Finding) -> String {
        let (container, attempt) = (name.into(), self.awaited[name].attempt);
        self.state.apply(Outcome::Probed { container, attempt, probe, finding }, self.now);
        self.settle()
    }

    fn finish(&mut self, name: &str, hook: Hook, has_failed: bool) -> String {
        let (container, attempt) = (name.into(), self.awaited[name].attempt);
        self.state.apply(Outcome::Hooked { container, attempt, hook, has_failed }, self.now);
        self.settle()
    }

    fn is(&self, what: &str) -> bool {
        self.status(&format!("/containerStatuses/0/{what}")) == true
    }
}

#[test]
fn readiness_changes_only_after_enough_results_in_a_row() {
    let probe = json!({
        "initialDelaySeconds": 4, "periodSeconds": 7, "successThreshold": 2, "failureThreshold": 2,
    });
    let mut pod = running(json!({"readinessProbe": probe}));
    assert_eq!((pod.is("started"), pod.is("ready")), (true, false));
    assert_eq!([pod.sleep(), pod.pass(5)], ["4s: Readiness app", ""]);
    pod.answer("app", Probe::Readiness, Finding::Passed);
    assert_eq!(pod.sleep(), "2s: Readiness app");
    for (finding, is_ready) in [
        (failed(), false),
        (Finding::Passed, false),
        (Finding::Passed, true),
        (failed(), true),
        (Finding::Inconclusive, true),
        (failed(), false),
    ] {
        pod.answer("app", Probe::Readiness, finding);
        assert_eq!((pod.is("ready"), pod.sleep()), (is_ready, "7s: Readiness app".into()));
    }
    assert_eq!(pod.events, ["Unhealthy"; 3]);
}

#[test]
fn the_startup_probe_holds_the_others_back_and_then_retires() {
    let mut pod = running(json!({"startupProbe": {}, "livenessProbe": {}, "readinessProbe": {}}));
    assert_eq!((pod.sleep(), pod.is("started")), ("1s: Startup app".into(), false));
    assert_eq!(pod.answer("app", Probe::Startup, Finding::Passed), "Readiness app, Liveness app");
    assert_eq!((pod.is("started"), pod.pass(100)), (true, "".into()));
}

#[test]
fn a_container_that_fails_a_probe_is_stopped_and_restarts_even_if_it_exits_with_0() {
    let probe = json!({"failureThreshold": 1, "terminationGracePeriodSeconds": 3});
    for (field, kind, policy, then) in [
        ("livenessProbe", Probe::Liveness, "OnFailure", "start app"),
        ("startupProbe", Probe::Startup, "Always", "start app"),
        ("livenessProbe", Probe::Liveness, "Never", "release"),
    ] {
        let containers = [container("app", json!({field: probe}))];
        let mut pod =
            Simulation::started(json!({"restartPolicy": policy, "containers": containers}));
        pod.sleep();
        assert_eq!(pod.answer("app", kind, failed()), "stop app 3s");
        assert_eq!((pod.is("ready"), pod.pass(1)), (false, "".into()));
        assert_eq!(pod.exit("app", 0), then);
        assert_eq!(pod.events, ["Unhealthy", "Killing"]);
    }
}

#[test]
fn a_result_about_an_earlier_run_counts_for_nothing() {
    let mut pod = running(json!({"livenessProbe": {"failureThreshold": 1}}));
    pod.sleep();
    pod.exit("app", 1);
    let late = Outcome::Probed {
        container: "app".into(),
        attempt: 0,
        probe: Probe::Liveness,
        finding: failed(),
    };
    pod.state.apply(late, pod.now);
    assert_eq!(pod.settle(), "");
}

#[test]
fn a_deleted_pod_is_probed_for_readiness_alone_and_keeps_its_grace() {
    let fatal = json!({"failureThreshold": 1, "terminationGracePeriodSeconds": 1});
    let mut pod = running(json!({"livenessProbe": fatal, "readinessProbe": {}}));
    pod.sleep();
    pod.answer("app", Probe::Readiness, Finding::Passed);
    assert_eq!(pod.delete(60), "stop app 60s");
    assert_eq!(pod.answer("app", Probe::Liveness, failed()), "");
    assert_eq!(pod.sleep(), "10s: Readiness app");
}

#[test]
fn a_new_agent_keeps_a_container_ready_and_runs_no_hook_again() {
    for has_history in [true, false] {
        let mut pod = running(json!({"lifecycle": {"postStart": {}}, "readinessProbe": {}}));
        pod.finish("app", Hook::PostStart, false);
        pod.sleep();
        pod.answer("app", Probe::Readiness, Finding::Passed);
        let history = if has_history { pod.saved() } else { Default::default() };
        assert_eq!(pod.adopt(history, Some(pod.listing())), "Readiness app, refresh");
        assert!(pod.is("ready"));
    }
}

#[test]
fn what_follows_waits_for_a_sidecars_startup_probe_and_for_a_post_start_hook() {
    let side = json!({"restartPolicy": "Always", "startupProbe": {}, "readinessProbe": {}});
    let containers =
        [container("proxy", json!({"lifecycle": {"postStart": {}}})), container("app", json!({}))];
    let mut pod = Simulation::new(
        json!({"initContainers": [container("side", side)], "containers": containers}),
    );
    assert_eq!([pod.settle(), pod.sleep()], ["prepare, start side", "1s: Startup side"]);
    let then = pod.answer("side", Probe::Startup, Finding::Passed);
    assert_eq!(then, "Readiness side, start proxy, PostStart proxy");
    assert_eq!(pod.finish("proxy", Hook::PostStart, false), "start app");
}

#[test]
fn a_failed_post_start_hook_stops_the_container() {
    let mut pod = running(json!({"lifecycle": {"postStart": {}}}));
    assert!(!pod.is("ready"));
    assert_eq!(pod.finish("app", Hook::PostStart, true), "stop app 30s");
    assert_eq!(pod.exit("app", 143), "start app, PostStart app");
}

#[test]
fn the_signal_waits_for_the_pre_stop_hook_but_not_past_the_deadline() {
    let hooked = || running(json!({"lifecycle": {"preStop": {}}}));
    let mut pod = hooked();
    assert_eq!([pod.delete(30), pod.pass(10)], ["PreStop app", ""]);
    assert_eq!(pod.finish("app", Hook::PreStop, true), "stop app 20s");

    let mut pod = hooked();
    pod.delete(30);
    assert_eq!([pod.delete(5), pod.sleep()], ["", "5s: stop app 2s"]);
    assert_eq!(hooked().delete(0), "stop app 1s");
}

#[test]
fn a_sidecars_pre_stop_hook_runs_at_once_and_its_signal_comes_last() {
    let side = container("side", json!({"restartPolicy": "Always", "lifecycle": {"preStop": {}}}));
    let mut pod = Simulation::started(json!({"initContainers": [side]}));
    assert_eq!(pod.delete(30), "stop app 30s, PreStop side");
    assert_eq!(pod.finish("side", Hook::PreStop, false), "");
    assert_eq!(pod.exit("app", 0), "stop side 30s");
}
