//! What has happened to a pod so far. It is saved on every change, and holds no secret.
//!
//! After a restart there are three witnesses, each of which may have missed something: the saved
//! history, the pod's status and the runtime. The one that knows the later run is believed.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ContainerStatus, PodStatus};
use runtime::{Container, ContainerId, Exit, ExitCause, SandboxId};
use serde::{Deserialize, Serialize};

use super::health::Health;
use crate::backoff::doubled;
use crate::folder::{PodFolder, record};

/// The runtime keeps these with a container: its image as the pod names it, and by digest.
pub(crate) const IMAGE_LABEL: &str = "image";
pub(crate) const PINNED_IMAGE_LABEL: &str = "pinned-image";

/// A container that ran this long was not crashing.
const STABLE: SignedDuration = SignedDuration::from_mins(10);

/// A pod's past.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// When the node took the pod.
    pub start_time: Option<Timestamp>,
    /// The address of its latest sandbox, if that had a network of its own.
    pub address: Option<IpAddr>,
    /// By container name.
    pub containers: BTreeMap<String, Runs>,
    /// Once there is one, nothing of the pod starts again.
    pub verdict: Option<Verdict>,
}

/// How a pod ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Succeeded,
    Failed,
    /// It outlived its `activeDeadlineSeconds`.
    Overdue,
    Dismissed(Dismissal),
}

/// Why the node would not take a pod, or would not keep it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dismissal {
    pub reason: String,
    pub message: String,
    /// It is the node that is short of something, and not the pod that has done wrong.
    pub is_disruption: bool,
}

impl Dismissal {
    pub(crate) fn rejection(reason: &str, why: &str) -> Self {
        let message = format!("the node rejected the pod: {why}");
        Self { reason: reason.into(), message, is_disruption: false }
    }

    pub(crate) fn eviction(message: String) -> Self {
        Self { reason: "Evicted".into(), message, is_disruption: false }
    }
}

/// The last two runs of a container.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Runs {
    pub latest: Run,
    pub previous: Option<Run>,
    /// How many restarts there have been since a run last was stable.
    pub streak: u32,
}

/// One run of a container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// How many came before it.
    pub attempt: u32,
    /// `None` if its command could not be started.
    pub id: Option<ContainerId>,
    pub sandbox: Option<SandboxId>,
    pub image: String,
    pub pinned_image: String,
    pub started_at: Timestamp,
    pub end: Option<End>,
    /// It was stopped because its image was changed, and restarts whatever the policy.
    pub superseded: bool,
    pub health: Health,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub code: i32,
    pub reason: String,
    pub message: Option<String>,
    pub at: Timestamp,
}

impl History {
    /// The saved history. A damaged one counts as none, since the other witnesses remain.
    pub(crate) fn load(folder: &PodFolder) -> Self {
        record::load(&folder.history()).unwrap_or_default()
    }

    pub(crate) fn save(&self, folder: &PodFolder) -> io::Result<()> {
        record::save(&folder.history(), self)
    }

    /// Whether the node dismissed the pod before any of it ran.
    pub(super) fn is_rejected(&self) -> bool {
        matches!(self.verdict, Some(Verdict::Dismissed(_))) && !self.has_runs()
    }

    /// Whether any container has ever been started.
    pub(crate) fn has_runs(&self) -> bool {
        !self.containers.is_empty()
    }

    /// The latest run of a container.
    pub fn latest(&self, name: &str) -> Option<&Run> {
        self.containers.get(name).map(|runs| &runs.latest)
    }

    /// Adds a run, or the end of the latest one. An older run changes nothing.
    pub fn record(&mut self, name: &str, run: Run) {
        let Some(runs) = self.containers.get_mut(name) else {
            self.containers
                .insert(name.to_owned(), Runs { latest: run, previous: None, streak: 0 });
            return;
        };
        if run.attempt > runs.latest.attempt {
            let is_fresh_start = runs.latest.was_stable() || runs.latest.sandbox != run.sandbox;
            runs.streak = if is_fresh_start { 1 } else { runs.streak.saturating_add(1) };
            runs.previous = Some(std::mem::replace(&mut runs.latest, run));
        } else if run.attempt == runs.latest.attempt {
            runs.latest.sandbox = runs.latest.sandbox.take().or(run.sandbox);
            runs.latest.end = runs.latest.end.take().or(run.end);
        }
    }

    /// Takes in what the pod's status says.
    pub fn learn_from_status(&mut self, status: &PodStatus) {
        self.start_time = self.start_time.or(status.start_time.as_ref().map(|time| time.0));
        let containers = [&status.init_container_statuses, &status.container_statuses];
        for container in containers.into_iter().flatten().flatten() {
            for run in Run::reported(container) {
                self.record(&container.name, run);
            }
        }
    }

    /// Takes in the pod's containers as the runtime lists them. A run that it lacks is over.
    pub fn learn_from_runtime(&mut self, mut containers: Vec<Container>, now: Timestamp) {
        containers.sort_by_key(|container| container.attempt);
        for container in &containers {
            self.record(&container.name, container.into());
        }
        for Runs { latest, .. } in self.containers.values_mut() {
            if !containers.iter().any(|container| latest.id.as_ref() == Some(&container.id)) {
                latest.end.get_or_insert_with(|| End::unseen(now));
            }
        }
    }
}

impl Runs {
    /// How long after the latest run the next may begin: at once, then 10 s doubling to 5 minutes.
    pub(super) fn restart_delay(&self) -> Duration {
        match self.streak.checked_sub(1) {
            Some(earlier) if !self.latest.was_stable() => stock_backoff(earlier),
            _ => Duration::ZERO,
        }
    }
}

/// The wait before another try at a container or its image, after so many earlier waits.
pub(super) fn stock_backoff(earlier: u32) -> Duration {
    doubled(Duration::from_secs(10), earlier, Duration::from_secs(300))
}

impl Run {
    pub(crate) fn succeeded(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.code == 0)
    }

    /// The container, for as long as it runs.
    pub(crate) fn running(&self) -> Option<&ContainerId> {
        self.id.as_ref().filter(|_| self.end.is_none())
    }

    /// Whether it runs, and is past its postStart hook and its startup probe.
    pub(crate) fn has_started(&self) -> bool {
        self.running().is_some() && matches!(self.health, Health::Unready | Health::Ready)
    }

    fn was_stable(&self) -> bool {
        self.end.as_ref().is_some_and(|end| self.started_at.duration_until(end.at) >= STABLE)
    }

    /// The runs that a status tells of, the earlier first.
    fn reported(status: &ContainerStatus) -> Vec<Self> {
        let states = [&status.last_state, &status.state].into_iter().flatten();
        let states = states.filter(|state| state.running.is_some() || state.terminated.is_some());
        let attempts = (0..=u32::try_from(status.restart_count).unwrap_or(0)).rev();
        let runs = states.rev().zip(attempts).map(|(state, attempt)| {
            let ended = state.terminated.as_ref();
            let id = ended.map_or(&status.container_id, |ended| &ended.container_id).as_deref();
            let started = state.running.as_ref().and_then(|running| running.started_at.as_ref());
            let started = started.or(ended.and_then(|ended| ended.started_at.as_ref()));
            Self {
                attempt,
                id: id.and_then(|id| id.split_once("://")).map(|(_, id)| ContainerId(id.into())),
                image: status.image.clone(),
                pinned_image: status.image_id.clone(),
                started_at: started.map(|time| time.0).unwrap_or_default(),
                end: ended.map(|ended| End {
                    code: ended.exit_code,
                    reason: ended.reason.clone().unwrap_or_default(),
                    message: ended.message.clone(),
                    at: ended.finished_at.as_ref().map(|time| time.0).unwrap_or_default(),
                }),
                health: match (status.ready, status.started) {
                    (true, _) => Health::Ready,
                    (_, Some(true)) => Health::Unready,
                    _ => Health::Starting,
                },
                ..Self::default()
            }
        });
        // Without a time, a termination only says that the container never ran.
        let mut runs: Vec<_> = runs.filter(|run| run.started_at != Timestamp::UNIX_EPOCH).collect();
        runs.reverse();
        runs
    }
}

impl From<&Container> for Run {
    fn from(container: &Container) -> Self {
        let label = |name| container.labels.get(name).cloned().unwrap_or_default();
        Self {
            attempt: container.attempt,
            id: Some(container.id.clone()),
            sandbox: Some(container.sandbox.clone()),
            image: label(IMAGE_LABEL),
            pinned_image: label(PINNED_IMAGE_LABEL),
            started_at: container.started_at,
            end: container.exit.map(End::from),
            ..Self::default()
        }
    }
}

impl End {
    /// The end of a container that is gone without a trace, as after a reboot.
    pub(crate) fn unseen(now: Timestamp) -> Self {
        Exit { code: 255, cause: ExitCause::Lost, finished_at: now }.into()
    }
}

impl From<Exit> for End {
    fn from(Exit { code, cause, finished_at }: Exit) -> Self {
        let reason = match cause {
            ExitCause::OutOfMemory => "OOMKilled",
            ExitCause::Lost => "Unknown",
            ExitCause::Ended if code == 0 => "Completed",
            ExitCause::Ended => "Error",
        };
        Self { code, reason: reason.into(), message: None, at: finished_at }
    }
}
