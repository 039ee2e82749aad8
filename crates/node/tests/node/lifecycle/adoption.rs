use node::pod::State;
use node::pod::history::History;
use runtime::{Container, Exit, ExitCause, ImageId, SandboxId};
use serde_json::json;

use super::{Simulation, containers};

impl Simulation {
    /// The running containers, as the runtime would list them.
    pub(super) fn listing(&self) -> Vec<Container> {
        let containers = self.awaited.iter().map(|(name, run)| Container {
            id: run.id.clone().unwrap(),
            sandbox: run.sandbox.clone().unwrap(),
            name: name.clone(),
            attempt: run.attempt,
            labels: [("image".into(), run.image.clone())].into(),
            image: ImageId("sha256:1".into()),
            log_path: "log".into(),
            started_at: run.started_at,
            exit: None,
        });
        containers.collect()
    }

    pub(super) fn saved(&self) -> History {
        serde_json::from_value(json!(self.state.history())).unwrap()
    }

    /// Starts a new agent. With no `listing` the machine has rebooted.
    pub(super) fn adopt(
        &mut self,
        mut history: History,
        listing: Option<Vec<Container>>,
    ) -> String {
        let sandbox = listing.as_ref().map(|_| SandboxId("1".into()));
        history.learn_from_status(&self.pod.status);
        history.learn_from_runtime(listing.unwrap_or_default(), self.now);
        self.state = State::new(&self.pod, history, sandbox, self.now);
        self.awaited.clear();
        self.change_inputs()
    }
}

#[test]
fn a_new_agent_restarts_nothing_and_reports_the_same_even_without_its_history() {
    for has_history in [true, false] {
        let mut pod = Simulation::started(json!({"initContainers": containers(&["init"])}));
        pod.exit("init", 0);
        pod.exit("app", 3);
        pod.pass(60);
        let before = pod.status("");
        let history = if has_history { pod.saved() } else { History::default() };
        assert_eq!(pod.adopt(history, Some(pod.listing())), "refresh");
        assert_eq!(pod.status(""), before);
        assert!(pod.awaited.contains_key("app"));
    }
}

#[test]
fn a_new_agent_keeps_to_the_backoff() {
    let mut pod = Simulation::started(json!({}));
    pod.exit("app", 1);
    pod.exit("app", 1);
    pod.pass(4);
    assert_eq!(pod.adopt(pod.saved(), Some(pod.listing())), "refresh");
    assert_eq!(pod.sleep(), "6s: start app");
    assert_eq!(pod.status("/containerStatuses/0/restartCount"), 2);
}

#[test]
fn an_exit_while_no_agent_ran_is_taken_from_the_runtime() {
    let mut pod = Simulation::started(json!({"restartPolicy": "OnFailure"}));
    let mut listing = pod.listing();
    listing[0].exit = Some(Exit { code: 0, cause: ExitCause::Ended, finished_at: pod.now });
    assert_eq!(pod.adopt(pod.saved(), Some(listing)), "release");
    assert_eq!(pod.status("/phase"), "Succeeded");
}

#[test]
fn after_a_reboot_the_pod_runs_again_from_its_init_containers() {
    let (init, main) = (containers(&["init"]), containers(&["app", "done"]));
    let spec = json!({"restartPolicy": "OnFailure", "initContainers": init, "containers": main});
    let mut pod = Simulation::started(spec);
    pod.exit("init", 0);
    pod.exit("done", 0);
    pod.exit("app", 1);
    assert_eq!(pod.adopt(pod.saved(), None), "prepare, start init");
    assert_eq!(pod.exit("init", 0), "start app");
    assert_eq!(pod.status("/containerStatuses/0/restartCount"), 2);
    assert_eq!(pod.status("/containerStatuses/0/lastState/terminated/reason"), "Unknown");
}

#[test]
fn after_a_reboot_a_pod_that_never_restarts_has_failed() {
    let mut pod = Simulation::started(json!({"restartPolicy": "Never"}));
    assert_eq!(pod.adopt(pod.saved(), None), "release");
    assert_eq!(pod.status("/phase"), "Failed");
}

#[test]
fn a_finished_pod_never_runs_again_while_either_record_of_it_remains() {
    for has_history in [true, false] {
        let mut pod = Simulation::started(json!({"restartPolicy": "OnFailure"}));
        pod.exit("app", 0);
        let history = if has_history { pod.saved() } else { History::default() };
        if has_history {
            pod.pod.status = Default::default();
        }
        assert_eq!(pod.adopt(history, None), "release");
        assert_eq!(pod.status("/phase"), "Succeeded");
        assert_eq!(pod.status("/containerStatuses/0/state/terminated/reason"), "Completed");
    }
}
