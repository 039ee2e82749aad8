//! The pod state machine, driven by a world that exists only here.

mod adoption;
mod ending;
mod health;
mod starting;
mod status;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use node::pod::history::{History, Run};
use node::pod::status::Reporter;
use node::pod::{Action, Outcome, Pod, Problem, State};
use runtime::{ContainerId, Exit, ExitCause, Image, ImageId, SandboxId};
use serde_json::{Value, json};

use crate::fixtures::{machine, noon, pod};

/// Carries out every action at once, except that containers end only when told to.
pub(crate) struct Simulation {
    pub(crate) pod: Pod,
    pub(crate) state: State,
    is_gone: bool,
    now: Timestamp,
    wake_at: Option<Timestamp>,
    /// What fails: `prepare`, `release`, `pull NAME` or `start NAME`.
    failing: Vec<&'static str>,
    awaited: BTreeMap<String, Run>,
    sandboxes: u32,
    events: Vec<String>,
}

fn containers(names: &[&str]) -> Value {
    let container = |name: &&str| {
        let policy = name.starts_with("side").then_some("Always");
        json!({"name": name, "image": "busybox", "restartPolicy": policy})
    };
    names.iter().map(container).collect()
}

impl Simulation {
    pub(crate) fn new(spec: Value) -> Self {
        let pod = pod(spec);
        let mut state = State::new(&pod, History::default(), None, noon());
        state.inputs_changed();
        Self {
            pod,
            state,
            is_gone: false,
            now: noon(),
            wake_at: None,
            failing: Vec::new(),
            awaited: BTreeMap::new(),
            sandboxes: 0,
            events: Vec::new(),
        }
    }

    fn started(spec: Value) -> Self {
        let mut simulation = Self::new(spec);
        simulation.settle();
        simulation
    }

    /// Steps until nothing is left to do, and tells what was done.
    pub(crate) fn settle(&mut self) -> String {
        let mut done = Vec::new();
        for _ in 0..100 {
            let plan = self.state.step(&self.pod, self.is_gone, self.now);
            self.wake_at = plan.wake_at;
            let reporter = Reporter { machine: &machine(), runtime: "sim", now: self.now };
            self.pod.status = node::pod::status::of(&self.pod, &self.state, reporter);
            if plan.actions.is_empty() {
                return done.join(", ");
            }
            done.extend(plan.actions.into_iter().filter_map(|action| self.perform(action)));
        }
        panic!("the pod never comes to rest: {done:?}");
    }

    pub(crate) fn exit(&mut self, container: &str, code: i32) -> String {
        let exit = Exit { code, cause: ExitCause::Ended, finished_at: self.now };
        let run = Run { end: Some(exit.into()), ..self.awaited.remove(container).unwrap() };
        self.state.apply(Outcome::Ran { container: container.into(), run }, self.now);
        self.settle()
    }

    fn pass(&mut self, seconds: u64) -> String {
        self.now += Duration::from_secs(seconds);
        self.settle()
    }

    /// Sleeps as the worker would, until something is done. Tells when that was.
    fn sleep(&mut self) -> String {
        let began = self.now;
        loop {
            self.now = self.wake_at.expect("nothing is scheduled");
            let done = self.settle();
            if !done.is_empty() {
                return format!("{}s: {done}", began.duration_until(self.now).as_secs());
            }
        }
    }

    fn change_inputs(&mut self) -> String {
        self.state.inputs_changed();
        self.settle()
    }

    fn delete(&mut self, grace: i64) -> String {
        self.pod.metadata.deletion_timestamp = Some(Time(self.now));
        self.pod.metadata.deletion_grace_period_seconds = Some(grace);
        self.settle()
    }

    /// A field of the status.
    fn status(&self, pointer: &str) -> Value {
        json!(self.pod.status).pointer(pointer).cloned().unwrap_or_default()
    }

    fn waiting(&self) -> Value {
        self.status("/containerStatuses/0/state/waiting/reason")
    }

    fn perform(&mut self, action: Action) -> Option<String> {
        let (done, outcome) = match action {
            Action::Prepare { sandbox } => {
                let done = if sandbox.is_some() { "refresh" } else { "prepare" };
                self.sandboxes += 1;
                let sandbox = sandbox.unwrap_or(SandboxId(self.sandboxes.to_string()));
                (done.into(), Outcome::Prepared { sandbox, address: None, renew_at: None })
            }
            Action::Pull { container } => {
                let id = ImageId("sha256:1".into());
                let image =
                    Image { id, pinned_reference: "pinned".into(), user: "".into(), size: 1 };
                let reference = self.image(&container);
                (format!("pull {container}"), Outcome::Pulled { container, reference, image })
            }
            Action::Start { container, sandbox, follows, .. } => {
                let attempt = follows.map_or(0, |run| run.attempt + 1);
                let run = Run {
                    attempt,
                    id: Some(ContainerId(format!("{container}-{attempt}"))),
                    sandbox: Some(sandbox),
                    image: self.image(&container),
                    started_at: self.now,
                    ..Run::default()
                };
                (format!("start {container}"), Outcome::Ran { container, run })
            }
            Action::Release { .. } => ("release".into(), Outcome::Released),
            Action::Stop { container, grace, .. } => {
                return Some(format!("stop {container} {grace:?}"));
            }
            Action::Probe { container, probe, .. } => {
                return Some(format!("{probe:?} {container}"));
            }
            Action::Hook { container, hook, .. } => return Some(format!("{hook:?} {container}")),
            Action::Await { container, run } => {
                assert_eq!(self.awaited.insert(container, run), None, "awaited twice");
                return None;
            }
            Action::Announce(event) => {
                self.events.push(event.reason.into());
                return None;
            }
            Action::Abandon => return None,
        };
        let fails = self.failing.contains(&done.as_str());
        self.state.apply(if fails { failure(outcome) } else { outcome }, self.now);
        // A pull that works always comes before a start, and would only clutter the tests.
        match fails {
            true => Some(format!("{done} fails")),
            false => Some(done).filter(|done| !done.starts_with("pull")),
        }
    }

    fn image(&self, name: &str) -> String {
        let (_, container) = self.pod.containers().find(|(_, each)| each.name == name).unwrap();
        container.image.clone().unwrap()
    }
}

fn failure(instead_of: Outcome) -> Outcome {
    let held = |container, reason| Outcome::Held {
        container,
        problem: Problem { reason, message: "no".into() },
    };
    match instead_of {
        Outcome::Prepared { .. } => Outcome::NotPrepared { message: "no secret".into() },
        Outcome::Pulled { container, .. } => held(container, "ErrImagePull"),
        Outcome::Ran { container, .. } => held(container, "CreateContainerConfigError"),
        _ => Outcome::NotReleased,
    }
}
