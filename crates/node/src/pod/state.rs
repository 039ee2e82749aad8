//! Where a pod stands, and how each outcome changes that. No I/O.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;
use runtime::{Image, SandboxId};

use super::health::{Finding, Health, Hook, Probe, Tally};
use super::history::{Dismissal, History, Run, stock_backoff};
use super::{Pod, Role, admission};
use crate::backoff::doubled;

/// The pause before another try at cleaning up.
const RELEASE_RETRY: Duration = Duration::from_secs(5);

/// A pod's state machine. [`State::step`] decides what to do; [`State::apply`] takes the results.
#[derive(Clone, Debug)]
pub struct State {
    pub(super) history: History,
    pub(super) stage: Stage,
    /// Why the pod will not be started.
    pub(super) refusal: Option<String>,
    /// Why the pod is to end at once.
    pub(super) dismissal: Option<Dismissal>,
    /// Known only once the volumes exist too.
    pub(super) sandbox: Option<SandboxId>,
    /// Counts changes to what the pod is made from. Zero until its sources have been read.
    pub(super) inputs: u64,
    pub(super) preparation: Effort,
    pub(super) containers: BTreeMap<String, Progress>,
}

/// The stages of a pod, which it passes in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// Not yet stepped.
    New,
    /// Its containers are started, and restarted as its policy says.
    Active,
    /// Its containers are being stopped, and are killed at the deadline.
    Stopping { deadline: Timestamp },
    /// Its sandbox and volumes are being removed. `None` while that is under way.
    Releasing { retry_at: Option<Timestamp> },
    /// Only its logs and its history remain.
    Released,
}

/// Something that is tried until it works, and again when the pod's inputs change.
#[derive(Clone, Debug, Default)]
pub(super) struct Effort {
    pub(super) is_under_way: bool,
    /// The inputs that the last try began with. A change during that try thus earns another.
    pub(super) inputs: u64,
    pub(super) again_at: Option<Timestamp>,
    pub(super) failures: u32,
    pub(super) problem: Option<Problem>,
}

/// What is being done about one container.
#[derive(Clone, Debug, Default)]
pub(super) struct Progress {
    /// Towards its next run: first the image, then the start.
    pub(super) launch: Effort,
    /// The image for its next run, and the reference that it was fetched by.
    pub(super) image: Option<(String, Image)>,
    /// When a failed pull is to be shown as a backoff.
    pub(super) back_off_at: Option<Timestamp>,
    /// Whether the end of its latest run is being waited for.
    pub(super) is_awaited: bool,
    /// When its latest run is killed, once that is to stop.
    pub(super) stopping_by: Option<Timestamp>,
    /// The deadline that the runtime was last given for that.
    pub(super) signalled_for: Option<Timestamp>,
    /// By [`Hook`].
    pub(super) hooks_begun: [bool; 2],
    pub(super) has_had_pre_stop: bool,
    tallies: [Tally; 3],
}

/// Why a container is waiting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
}

/// What came of an [`Action`](super::Action).
#[derive(Clone, Debug)]
pub enum Outcome {
    Prepared {
        sandbox: SandboxId,
        address: Option<IpAddr>,
        renew_at: Option<Timestamp>,
    },
    NotPrepared {
        message: String,
    },
    Pulled {
        container: String,
        reference: String,
        image: Image,
    },
    /// The image could not be had, or the container's settings could not be worked out.
    Held {
        container: String,
        problem: Problem,
    },
    /// A run has begun, has failed to begin, or has ended.
    Ran {
        container: String,
        run: Run,
    },
    Probed {
        container: String,
        attempt: u32,
        probe: Probe,
        finding: Finding,
    },
    Hooked {
        container: String,
        attempt: u32,
        hook: Hook,
        has_failed: bool,
    },
    /// The sandbox was found broken while starting this container.
    SandboxLost {
        container: String,
    },
    Released,
    NotReleased,
}

impl State {
    /// The state of a pod that is new to this agent, though perhaps not to the node.
    pub fn new(
        pod: &Pod,
        mut history: History,
        sandbox: Option<SandboxId>,
        now: Timestamp,
    ) -> Self {
        history.start_time.get_or_insert(now);
        Self {
            history,
            stage: Stage::New,
            refusal: admission::refusal(pod),
            dismissal: None,
            sandbox,
            inputs: 0,
            preparation: Effort::default(),
            containers: BTreeMap::new(),
        }
    }

    /// What has happened to the pod so far.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// Whether the pod has ended and only its logs remain.
    pub fn is_released(&self) -> bool {
        self.stage == Stage::Released
    }

    /// Whether the pod may yet start a container, and so has a use for its Secrets.
    pub(super) fn needs_sources(&self) -> bool {
        self.stage == Stage::Active && self.refusal.is_none()
    }

    /// Its sandbox, for as long as it has one.
    pub(crate) fn sandbox(&self) -> Option<&SandboxId> {
        self.sandbox.as_ref()
    }

    /// Whether the last try at the volumes began with the inputs as they are now.
    pub(super) fn has_current_volumes(&self) -> bool {
        self.needs_sources() && self.preparation.inputs == self.inputs
    }

    /// Has the next step end the pod as `Failed`, with no grace period.
    pub fn dismiss(&mut self, dismissal: Dismissal) {
        self.dismissal.get_or_insert(dismissal);
    }

    /// Notes that the pod's sources have been read, or that they or the pod have changed.
    pub fn inputs_changed(&mut self) {
        self.inputs += 1;
    }

    /// Takes in the result of an action.
    pub fn apply(&mut self, outcome: Outcome, now: Timestamp) {
        match outcome {
            Outcome::Prepared { sandbox, address, renew_at } => {
                self.history.address = address;
                self.sandbox = Some(sandbox);
                let inputs = self.preparation.inputs;
                self.preparation = Effort { inputs, again_at: renew_at, ..Effort::default() };
            }
            Outcome::NotPrepared { message } => {
                let (first, longest) = (Duration::from_millis(500), Duration::from_secs(120));
                let pause = doubled(first, self.preparation.failures, longest);
                self.preparation
                    .fail(Problem { reason: "ContainerCreating", message }, now + pause);
            }
            Outcome::Pulled { container, reference, image } => {
                let progress = self.progress(&container);
                progress.image = Some((reference, image));
                progress.launch = Effort::default();
            }
            Outcome::Held { container, problem } => {
                let progress = self.progress(&container);
                // The image may have been cleaned up since it was fetched.
                progress.image.take_if(|_| problem.reason == "CreateContainerError");
                let is_pull = problem.reason == "ErrImagePull";
                progress.back_off_at = is_pull.then(|| now + Duration::from_secs(2));
                progress.launch.fail(problem, now + stock_backoff(progress.launch.failures));
            }
            Outcome::Ran { container, run } => {
                *self.progress(&container) = Progress::default();
                self.history.record(&container, run);
            }
            Outcome::Probed { container, attempt, probe, finding } => {
                if self.live_run(&container, attempt).is_some() {
                    self.progress(&container).tally(probe).count(finding);
                }
            }
            Outcome::Hooked { container, attempt, hook, has_failed } => {
                match (self.live_run(&container, attempt), hook) {
                    (None, _) => {}
                    (Some(run), Hook::PostStart) if has_failed => {
                        run.health = Health::Failing(None)
                    }
                    (Some(run), Hook::PostStart) => run.health = Health::Starting,
                    (Some(_), Hook::PreStop) => self.progress(&container).has_had_pre_stop = true,
                }
            }
            Outcome::SandboxLost { container } => {
                *self.progress(&container) = Progress::default();
                self.sandbox = None;
                self.inputs_changed();
            }
            Outcome::Released => (self.stage, self.sandbox) = (Stage::Released, None),
            Outcome::NotReleased => {
                self.stage = Stage::Releasing { retry_at: Some(now + RELEASE_RETRY) };
            }
        }
    }

    pub(super) fn progress(&mut self, container: &str) -> &mut Progress {
        self.containers.entry(container.to_owned()).or_default()
    }

    /// That run of the container, unless it has ended while it was being checked.
    fn live_run(&mut self, container: &str, attempt: u32) -> Option<&mut Run> {
        let latest = &mut self.history.containers.get_mut(container)?.latest;
        (latest.attempt == attempt && latest.end.is_none()).then_some(latest)
    }

    /// Whether a run belongs to the present sandbox, rather than to one before a reboot.
    pub(super) fn is_current(&self, run: &Run) -> bool {
        self.sandbox.is_some() && run.sandbox == self.sandbox
    }

    /// Whether a container whose latest run has ended is due another.
    pub(super) fn restarts(&self, pod: &Pod, role: Role, run: &Run) -> bool {
        let policy = pod.spec.restart_policy.as_deref().unwrap_or("Always");
        match role {
            _ if run.superseded => true,
            Role::Sidecar => true,
            // What it set up was lost with the sandbox.
            Role::Init if run.succeeded() => !self.is_current(run),
            // It exited with 0 because it was told to stop, and has not done its work.
            Role::Main if matches!(run.health, Health::Failing(Some(_))) => policy != "Never",
            Role::Main if run.succeeded() => policy == "Always",
            Role::Init | Role::Main => policy != "Never",
        }
    }
}

impl Progress {
    pub(super) fn tally(&mut self, probe: Probe) -> &mut Tally {
        &mut self.tallies[probe as usize]
    }
}

impl Effort {
    /// Whether it is time for a try.
    pub(super) fn is_due(&self, inputs: u64, now: Timestamp) -> bool {
        !self.is_under_way && (self.inputs != inputs || self.again_at.is_some_and(|at| at <= now))
    }

    pub(super) fn begin(&mut self, inputs: u64) {
        (self.is_under_way, self.inputs, self.again_at) = (true, inputs, None);
    }

    fn fail(&mut self, problem: Problem, again_at: Timestamp) {
        (self.is_under_way, self.again_at, self.problem) = (false, Some(again_at), Some(problem));
        self.failures = self.failures.saturating_add(1);
    }
}
