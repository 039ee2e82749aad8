//! Decides what to do next for a pod. No I/O.

mod action;
mod checking;
mod stopping;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Container;
use runtime::SandboxId;

pub use self::action::Action;
use super::health::{Health, Hook};
use super::history::{Run, Verdict};
use super::state::{Problem, Stage, State};
use super::{Pod, Role};
use crate::events::Event;

pub(super) const REFUSED: &str = "Unsupported";
pub(super) const OVERDUE: [&str; 2] =
    ["DeadlineExceeded", "the pod has been on the node for longer than its activeDeadlineSeconds"];

/// What to do now, and when to ask again if nothing happens meanwhile.
#[derive(Debug, Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    pub wake_at: Option<Timestamp>,
}

impl State {
    /// Decides what to do, and notes it as under way so that it is not decided twice.
    ///
    /// `is_gone` says that the pod is no longer on the server, or no longer this node's.
    pub fn step(&mut self, pod: &Pod, is_gone: bool, now: Timestamp) -> Plan {
        let mut step = Step { state: self, pod, now, plan: Plan::default() };
        step.await_runs();
        if matches!(step.state.stage, Stage::New | Stage::Active)
            && (step.judge() || is_gone || pod.is_deleted())
        {
            step.state.stage = Stage::Stopping { deadline: now + pod.grace() };
            step.plan.actions.push(Action::Abandon);
        }
        step.check_containers();
        let is_dismissed = matches!(step.state.history.verdict, Some(Verdict::Dismissed(_)));
        match step.state.stage {
            Stage::New | Stage::Active => step.run(),
            // A pod that is gone while it runs was deleted by force, whatever grace its last known
            // version shows.
            Stage::Stopping { deadline }
                if is_gone || is_dismissed || step.state.dismissal.is_some() =>
            {
                step.stop(deadline.min(now));
            }
            // A second deletion may have shortened the grace period.
            Stage::Stopping { deadline } => step.stop(deadline.min(now + pod.grace())),
            Stage::Releasing { .. } | Stage::Released => {}
        }
        if let Stage::Releasing { retry_at: Some(at) } = step.state.stage
            && step.has_come(at)
        {
            step.state.stage = Stage::Releasing { retry_at: None };
            step.plan.actions.push(Action::Release { with_logs: is_dismissed });
        }
        step.plan
    }
}

struct Step<'a> {
    state: &'a mut State,
    pod: &'a Pod,
    now: Timestamp,
    plan: Plan,
}

impl Step<'_> {
    /// Whether `time` has come. If not, the plan wakes for it.
    fn has_come(&mut self, time: Timestamp) -> bool {
        if time > self.now {
            self.plan.wake_at = Some(self.plan.wake_at.map_or(time, |other| other.min(time)));
        }
        time <= self.now
    }

    fn announce(&mut self, event: Event) {
        self.plan.actions.push(Action::Announce(event));
    }

    fn latest(&self, container: &Container) -> Option<&Run> {
        self.state.history.latest(&container.name)
    }

    fn is_running(&self, container: &Container) -> bool {
        self.latest(container).and_then(Run::running).is_some()
    }

    fn await_runs(&mut self) {
        for (name, runs) in &self.state.history.containers {
            let progress = self.state.containers.entry(name.clone()).or_default();
            if runs.latest.running().is_some() && !std::mem::replace(&mut progress.is_awaited, true)
            {
                let run = runs.latest.clone();
                self.plan.actions.push(Action::Await { container: name.clone(), run });
            }
        }
    }

    /// Whether the pod has come to its end by itself. If so it has a verdict.
    fn judge(&mut self) -> bool {
        let verdict = match self.pod.status.phase.as_deref() {
            _ if self.state.history.verdict.is_some() => return true,
            Some("Succeeded") => Verdict::Succeeded,
            Some("Failed") => Verdict::Failed,
            _ if self.has_run_its_course() => self.verdict_of_main_containers(),
            _ if let Some(dismissal) = self.state.dismissal.clone() => {
                self.announce(Event::warning(dismissal.reason.clone(), &dismissal.message));
                Verdict::Dismissed(dismissal)
            }
            _ if self.deadline().is_some_and(|deadline| self.has_come(deadline)) => {
                self.announce(Event::normal(OVERDUE[0], OVERDUE[1]));
                Verdict::Overdue
            }
            _ => return false,
        };
        self.state.history.verdict = Some(verdict);
        true
    }

    fn deadline(&self) -> Option<Timestamp> {
        let allowed = SignedDuration::from_secs(self.pod.spec.active_deadline_seconds?);
        self.state.history.start_time?.checked_add(allowed).ok()
    }

    fn has_run_its_course(&self) -> bool {
        let over = |role, container| {
            let run = self.latest(container).filter(|run| run.end.is_some())?;
            (!self.state.restarts(self.pod, role, run)).then_some(run)
        };
        let mut init = self.pod.containers().filter(|(role, _)| *role == Role::Init);
        init.any(|(role, container)| over(role, container).is_some_and(|run| !run.succeeded()))
            || self.pod.spec.containers.iter().all(|main| over(Role::Main, main).is_some())
    }

    fn verdict_of_main_containers(&self) -> Verdict {
        let succeeded = |main| self.latest(main).is_some_and(Run::succeeded);
        let all = self.pod.spec.containers.iter().all(succeeded);
        if all { Verdict::Succeeded } else { Verdict::Failed }
    }

    fn run(&mut self) {
        let is_new = std::mem::replace(&mut self.state.stage, Stage::Active) == Stage::New;
        if let Some(refusal) = self.state.refusal.clone() {
            if is_new {
                self.announce(Event::warning(REFUSED, refusal));
            }
            return;
        }
        if self.state.inputs == 0 {
            return;
        }
        if self.state.preparation.is_due(self.state.inputs, self.now) {
            self.state.preparation.begin(self.state.inputs);
            self.plan.actions.push(Action::Prepare { sandbox: self.state.sandbox.clone() });
        } else if let Some(time) = self.state.preparation.again_at {
            self.has_come(time);
        }
        if let Some(sandbox) = self.state.sandbox.clone() {
            self.run_in_order(&sandbox);
        }
    }

    fn run_in_order(&mut self, sandbox: &SandboxId) {
        let containers: Vec<_> = self.pod.containers().collect();
        // Whatever precedes a container that has run has had its turn, even if it is down now.
        let furthest = containers.iter().rposition(|(_, container)| {
            self.latest(container).is_some_and(|run| self.state.is_current(run))
        });
        for (index, (role, container)) in containers.into_iter().enumerate() {
            let had_its_turn = furthest.is_some_and(|furthest| index < furthest);
            if !(role == Role::Init && had_its_turn) {
                self.keep_running(role, container, sandbox);
            }
            let run = self.latest(container).filter(|run| self.state.is_current(run));
            let lets_the_next_start = match role {
                Role::Init => run.is_some_and(|run| run.succeeded() && !run.superseded),
                Role::Sidecar => run.is_some_and(Run::has_started),
                Role::Main => !self.awaits_post_start(container),
            };
            if !lets_the_next_start && !had_its_turn {
                break;
            }
        }
    }

    /// Pods count on the containers after one with a postStart hook to wait for it, as on stock.
    /// One that cannot be started holds nothing up.
    fn awaits_post_start(&self, container: &Container) -> bool {
        let progress = self.state.containers.get(&container.name);
        Hook::PostStart.of(container).is_some()
            && match self.latest(container).filter(|run| self.state.is_current(run)) {
                Some(run) => run.running().is_some() && run.health == Health::Launched,
                None => {
                    progress.is_some_and(|it| it.launch.is_under_way && it.launch.problem.is_none())
                }
            }
    }

    fn keep_running(&mut self, role: Role, container: &Container, sandbox: &SandboxId) {
        let Some(runs) = self.state.history.containers.get(&container.name) else {
            return self.launch(container, sandbox);
        };
        let has_new_image = container.image.as_ref() != Some(&runs.latest.image);
        let Some(end) = &runs.latest.end else {
            if has_new_image || runs.latest.superseded {
                self.supersede(container);
            }
            return;
        };
        if !self.state.restarts(self.pod, role, &runs.latest) {
            return;
        }
        let (delay, ended_at) = (runs.restart_delay(), end.at);
        let is_crashing = self.state.is_current(&runs.latest) && !has_new_image;
        if !is_crashing || delay.is_zero() || self.has_come(ended_at + delay) {
            return self.launch(container, sandbox);
        }
        let name = &container.name;
        let message = format!("waiting {} s before restarting container {name}", delay.as_secs());
        let problem = Problem { reason: "CrashLoopBackOff", message };
        if self.state.progress(name).launch.problem.replace(problem).is_none() {
            let message = format!("Back-off restarting failed container {name}");
            self.announce(Event::warning("BackOff", message).about(name));
        }
    }

    fn supersede(&mut self, container: &Container) {
        self.stop_container(container, self.now + self.pod.grace());
        if let Some(runs) = self.state.history.containers.get_mut(&container.name) {
            runs.latest.superseded = true;
        }
    }

    fn launch(&mut self, container: &Container, sandbox: &SandboxId) {
        let (inputs, now, follows) = (self.state.inputs, self.now, self.latest(container).cloned());
        let progress = self.state.progress(&container.name);
        if !progress.launch.is_due(inputs, now) {
            return self.back_off(container);
        }
        progress.launch.begin(inputs);
        progress.back_off_at = None;
        progress.image.take_if(|(reference, _)| container.image.as_ref() != Some(reference));
        let (image, container) = (progress.image.clone(), container.name.clone());
        self.plan.actions.push(match image {
            Some((_, image)) => {
                Action::Start { container, sandbox: sandbox.clone(), image, follows }
            }
            None => Action::Pull { container },
        });
    }

    fn back_off(&mut self, Container { name, image, .. }: &Container) {
        let progress = self.state.progress(name);
        let (again_at, back_off_at) = (progress.launch.again_at, progress.back_off_at);
        if let Some(time) = again_at {
            self.has_come(time);
        }
        if back_off_at.is_some_and(|time| self.has_come(time)) {
            let message =
                format!("Back-off pulling image {:?}", image.as_deref().unwrap_or_default());
            let progress = self.state.progress(name);
            progress.back_off_at = None;
            progress.launch.problem = progress.launch.problem.take().map(|failure| Problem {
                reason: "ImagePullBackOff",
                message: format!("{message}: {}", failure.message),
            });
            self.announce(Event::normal("BackOff", message).about(name));
        }
    }
}
