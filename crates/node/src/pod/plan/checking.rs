//! When a running container's postStart hook and probes run, and what follows from them.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Container;

use super::{Action, Step};
use crate::events::Event;
use crate::pod::health::{Health, Hook, Probe, seconds};
use crate::pod::state::Stage;

impl Step<'_> {
    pub(super) fn check_containers(&mut self) {
        for (_, container) in self.pod.containers() {
            if self.is_running(container) {
                self.check(container);
            }
        }
    }

    fn check(&mut self, container: &Container) {
        let name = &container.name;
        for probe in [Probe::Startup, Probe::Liveness, Probe::Readiness] {
            if let Some(why) = self.state.progress(name).tally(probe).complaint.take() {
                self.announce(
                    Event::warning("Unhealthy", format!("{probe} failed: {why}")).about(name),
                );
            }
        }
        // One that is on its way out is not killed early for failing, but does stop being ready.
        let is_leaving = matches!(self.state.stage, Stage::Stopping { .. })
            || self.state.progress(name).stopping_by.is_some();
        let Some(mut health) = self.latest(container).map(|run| run.health) else { return };
        while let Some(next) = self.next_health(container, health, is_leaving) {
            health = next;
        }
        if let Some(runs) = self.state.history.containers.get_mut(name) {
            runs.latest.health = health;
        }
        match health {
            Health::Launched | Health::Starting if is_leaving => {}
            Health::Launched => self.begin_hook(container, Hook::PostStart),
            Health::Starting => self.schedule(container, Probe::Startup),
            Health::Unready | Health::Ready => {
                self.schedule(container, Probe::Readiness);
                if !is_leaving {
                    self.schedule(container, Probe::Liveness);
                }
            }
            Health::Failing(probe) => {
                let own =
                    probe.and_then(|probe| probe.of(container)?.termination_grace_period_seconds);
                let own =
                    own.map(|seconds| SignedDuration::from_secs(seconds.clamp(0, i32::MAX.into())));
                self.stop_container(container, self.now + own.unwrap_or(self.pod.grace()));
            }
        }
    }

    fn next_health(
        &mut self,
        container: &Container,
        health: Health,
        is_leaving: bool,
    ) -> Option<Health> {
        let progress = self.state.progress(&container.name);
        // A probe that the container lacks passes.
        let mut says = |probe: Probe, verdict| {
            probe.of(container).map_or(Some(true), |spec| progress.tally(probe).verdict(spec))
                == Some(verdict)
        };
        Some(match health {
            Health::Launched if Hook::PostStart.of(container).is_none() => Health::Starting,
            Health::Starting if says(Probe::Startup, true) => Health::Unready,
            Health::Starting if !is_leaving && says(Probe::Startup, false) => {
                Health::Failing(Some(Probe::Startup))
            }
            Health::Unready | Health::Ready if !is_leaving && says(Probe::Liveness, false) => {
                Health::Failing(Some(Probe::Liveness))
            }
            Health::Unready if says(Probe::Readiness, true) => Health::Ready,
            Health::Ready if says(Probe::Readiness, false) => Health::Unready,
            _ => return None,
        })
    }

    fn schedule(&mut self, container: &Container, probe: Probe) {
        let (Some(spec), Some(run)) = (probe.of(container), self.latest(container).cloned()) else {
            return;
        };
        // Stock takes about a second to notice a new container, and programs have come to need it.
        let first_at = run.started_at + seconds(spec.initial_delay_seconds, 1);
        let tally = self.state.progress(&container.name).tally(probe).clone();
        if tally.is_under_way || !self.has_come(tally.next_at.unwrap_or(first_at)) {
            return;
        }
        let next_at = self.now + seconds(spec.period_seconds, 10);
        let tally = self.state.progress(&container.name).tally(probe);
        (tally.is_under_way, tally.next_at) = (true, Some(next_at));
        self.plan.actions.push(Action::Probe { container: container.name.clone(), run, probe });
    }

    /// Runs a hook, unless this run of the container has had it.
    pub(super) fn begin_hook(&mut self, container: &Container, hook: Hook) {
        let Some(run) = self.latest(container).cloned() else { return };
        let has_begun = &mut self.state.progress(&container.name).hooks_begun[hook as usize];
        if !std::mem::replace(has_begun, true) {
            self.plan.actions.push(Action::Hook { container: container.name.clone(), run, hook });
        }
    }
}
