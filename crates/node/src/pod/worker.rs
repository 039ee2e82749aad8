//! The loop that runs one pod.

use std::io;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use super::actions::Performer;
use super::adoption::{Saved, adopt};
use super::checkpoint::Checkpoint;
use super::history::Dismissal;
use super::inputs::Inputs;
use super::{Facts, Outcome, Pod, Problem, State, reporter};
use crate::agent::Agent;
use crate::events::Event;
use crate::folder::PodFolder;
use crate::sources::Contents;
use crate::sources::budget::Sizes;
use crate::volumes::Volumes;

const OUT_OF_SECRET_MEMORY: &str = "OutOfSecretMemory";

/// Whether the server has a pod on this node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// It had when the checkpoint was written, and has not answered this agent.
    Remembered,
    Listed,
    /// The pod has left the watch.
    Gone,
}

/// The last that was heard about a pod.
#[derive(Clone)]
pub(crate) struct Assignment {
    pub(crate) pod: Arc<Pod>,
    pub(crate) standing: Standing,
    /// Why the node will not have it.
    pub(crate) dismissal: Option<Dismissal>,
}

/// A pod and its state at one moment.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub(crate) pod: Arc<Pod>,
    pub(crate) standing: Standing,
    pub(crate) state: State,
}

/// Runs a pod until it is gone from the server and from the node.
///
/// Dropping the future leaves the pod as it is.
pub(crate) async fn run(
    agent: Arc<Agent>,
    folder: PodFolder,
    mut assignments: watch::Receiver<Assignment>,
    snapshots: watch::Sender<Option<Snapshot>>,
) {
    let assignment = assignments.borrow_and_update().clone();
    let (state, saved) = adopt(&agent, &folder, &assignment.pod).await;
    let reporting = tokio::spawn(reporter::report(agent.clone(), snapshots.subscribe()));
    let _reporting = AbortOnDropHandle::new(reporting);
    let held = saved.checkpoint.as_ref().map(|checkpoint| checkpoint.secret_sizes.clone());
    let mut worker = Worker {
        volumes: Arc::new(Mutex::new(Volumes::new(agent.clone(), folder.clone()))),
        inputs: Inputs::new(&agent, held.unwrap_or_default()),
        agent,
        folder,
        assignment,
        state,
        saved,
        tasks: JoinSet::new(),
        abandoned: CancellationToken::new(),
        has_said_why: false,
        has_failed_to_save: false,
    };
    loop {
        let wake_at = worker.step().await;
        let (Assignment { pod, standing, .. }, state) =
            (worker.assignment.clone(), worker.state.clone());
        if standing == Standing::Gone && state.is_released() {
            break;
        }
        snapshots.send_replace(Some(Snapshot { pod, standing, state }));
        worker.wait(&mut assignments, wake_at).await;
    }
    if let Err(error) = worker.agent.remove_files(worker.assignment.pod.uid(), &worker.folder).await
    {
        worker.warn("remove the files", error);
    }
}

struct Worker {
    agent: Arc<Agent>,
    folder: PodFolder,
    assignment: Assignment,
    state: State,
    saved: Saved,
    inputs: Inputs,
    volumes: Arc<Mutex<Volumes>>,
    tasks: JoinSet<Option<Outcome>>,
    abandoned: CancellationToken,
    /// Whether the log tells why the pod waits for the server.
    has_said_why: bool,
    has_failed_to_save: bool,
}

impl Worker {
    /// Sets going whatever is due, and returns when more will be.
    async fn step(&mut self) -> Option<Timestamp> {
        let Assignment { pod, standing, dismissal } = self.assignment.clone();
        if let Some(dismissal) = dismissal {
            self.state.dismiss(dismissal);
        }
        let plan = self.state.step(&pod, standing == Standing::Gone, Timestamp::now());
        if self.state.is_released() {
            // Before the phase is reported, so that the pod's successor finds the room.
            self.agent.ledger.lock().vacate(pod.uid());
            self.inputs = Inputs::new(&self.agent, Sizes::new());
        } else if self.state.needs_sources() {
            self.inputs.subscribe(&self.agent, &pod);
        } else {
            self.inputs.forget();
        }
        // First, because actions remove the containers that are the only other record of a run.
        self.save().await;

        for action in plan.actions {
            let (sources, address) = (self.inputs.given.clone(), self.state.history().address);
            let performer = Performer {
                agent: self.agent.clone(),
                folder: self.folder.clone(),
                facts: Facts {
                    pod: pod.clone(),
                    machine: self.agent.machine.clone(),
                    sources,
                    address,
                },
                standing,
                volumes: self.volumes.clone(),
                abandoned: self.abandoned.clone(),
            };
            self.tasks.spawn(self.agent.actions.track_future(performer.perform(action)));
        }
        plan.wake_at
    }

    async fn save(&mut self) {
        let (Assignment { pod, standing, .. }, history) = (&self.assignment, self.state.history());
        if !history.has_runs() && history.verdict.is_none() {
            return;
        }
        let checkpoint = (*standing != Standing::Gone && !self.state.is_released()).then(|| {
            let (earlier, sizes) = (self.saved.checkpoint.as_ref(), self.inputs.allowance.sizes());
            Checkpoint::after(earlier, pod.clone(), &self.inputs.given, sizes)
        });
        let wanted = Saved { history: history.clone(), checkpoint };
        let earlier = std::mem::replace(&mut self.saved, wanted);
        let history = (self.saved.history != earlier.history).then(|| history.clone());
        let checkpoint =
            (self.saved.checkpoint != earlier.checkpoint).then(|| self.saved.checkpoint.clone());
        if history.is_none() && checkpoint.is_none() {
            return;
        }
        let write = move |folder: &PodFolder| {
            let written = history.map_or(Ok(()), |history| history.save(folder));
            let written = written.and_then(|()| match checkpoint {
                Some(Some(checkpoint)) => checkpoint.save(folder),
                Some(None) => Checkpoint::remove(folder),
                None => Ok(()),
            });
            // Better that the pod waits for the server than that it runs from an older state.
            written.inspect_err(|_| drop(Checkpoint::remove(folder)))
        };
        // On a full disk the pod carries on: the runtime and its status still tell most of it.
        if let Err(error) = self.folder.work(write).await {
            self.saved = Saved::default();
            if !std::mem::replace(&mut self.has_failed_to_save, true) {
                self.warn("save the checkpoint", error);
            }
        }
    }

    /// Waits for anything that may change the plan.
    async fn wait(
        &mut self,
        assignments: &mut watch::Receiver<Assignment>,
        until: Option<Timestamp>,
    ) {
        let left = until.map(|time| Timestamp::now().duration_until(time));
        let left = left.map(|left| left.try_into().unwrap_or_default());
        tokio::select! {
            Ok(()) = assignments.changed(), if self.assignment.standing != Standing::Gone => {
                let assignment = assignments.borrow_and_update().clone();
                let is_same = assignment.standing == self.assignment.standing
                    && assignment.pod.asks_the_same_as(&self.assignment.pod);
                if self.inputs.are_read() && !is_same {
                    self.state.inputs_changed();
                }
                self.assignment = assignment;
            }
            Some(sources) = self.inputs.next() => self.take_sources(sources),
            Some(done) = self.tasks.join_next() => match done {
                Ok(Some(outcome)) => self.take_outcome(outcome),
                Ok(None) => {}
                // The state would wait for the outcome for ever. A new worker starts afresh.
                Err(failure) => if let Ok(panic) = failure.try_into_panic() {
                    std::panic::resume_unwind(panic);
                },
            },
            () = tokio::time::sleep(left.unwrap_or_default()), if left.is_some() => {}
            else => std::future::pending().await,
        }
    }

    fn take_sources(&mut self, sources: Contents) {
        let Assignment { pod, standing, .. } = &self.assignment;
        let stand_in = self.saved.checkpoint.as_ref().filter(|_| *standing == Standing::Remembered);
        let earlier = self.inputs.shortage.clone();
        if self.inputs.take(pod, sources, stand_in) {
            self.state.inputs_changed();
        }
        match &self.inputs.shortage {
            Some(why) if !self.state.history().has_runs() => {
                self.state.dismiss(Dismissal::rejection(OUT_OF_SECRET_MEMORY, why));
            }
            Some(why) if earlier.as_ref() != Some(why) => {
                let message = format!("the pod keeps the value that it has: {why}");
                self.agent.events.record(pod, Event::warning(OUT_OF_SECRET_MEMORY, message));
            }
            _ => {}
        }
    }

    fn take_outcome(&mut self, outcome: Outcome) {
        let Assignment { pod, standing, .. } = &self.assignment;
        let obstacle = match &outcome {
            Outcome::NotPrepared { message } if self.state.sandbox().is_none() => Some(message),
            Outcome::Held { problem: Problem { message, .. }, .. } => Some(message),
            _ => None,
        };
        // With no server, neither a status nor an Event can say it.
        if let Some(why) = obstacle.filter(|_| *standing == Standing::Remembered)
            && !std::mem::replace(&mut self.has_said_why, true)
        {
            warn!("pod {}/{} waits for the server: {why}", pod.namespace(), pod.name());
        }
        let is_prepared = matches!(outcome, Outcome::Prepared { .. });
        self.state.apply(outcome, Timestamp::now());
        if is_prepared && self.state.has_current_volumes() {
            self.inputs.allowance.settle(pod, &self.inputs.given);
        }
    }

    fn warn(&self, step: &str, error: io::Error) {
        let pod = &self.assignment.pod;
        warn!("cannot {step} of pod {}/{}: {error}", pod.namespace(), pod.name());
    }
}
