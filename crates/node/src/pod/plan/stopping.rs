//! How containers are stopped: the preStop hook, the stop signal, and a kill at the deadline.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Container;

use super::{Action, Step};
use crate::events::Event;
use crate::pod::Role;
use crate::pod::health::{Health, Hook};
use crate::pod::state::Stage;

/// Even a container that is out of time gets a moment to act on its stop signal.
const LEAST_GRACE: Duration = Duration::from_secs(1);
/// One whose preStop hook has used the time up gets as much as on stock.
const LEAST_GRACE_AFTER_HOOK: Duration = Duration::from_secs(2);

impl Step<'_> {
    /// Stops the other containers together, and then the sidecars one by one, the last first.
    pub(super) fn stop(&mut self, deadline: Timestamp) {
        self.state.stage = Stage::Stopping { deadline };
        let (sidecars, others): (Vec<_>, Vec<_>) = (self.pod.containers())
            .filter(|(_, container)| self.is_running(container))
            .partition(|(role, _)| *role == Role::Sidecar);
        let is_late = !sidecars.is_empty() && self.has_come(deadline);
        let spared = match sidecars.len() {
            _ if is_late => 0,
            count if others.is_empty() => count.saturating_sub(1),
            count => count,
        };
        for (_, container) in others.iter().chain(&sidecars[spared..]) {
            self.stop_container(container, deadline);
        }
        // A sidecar's signal waits its turn, but its hook tells it at once what is coming.
        for (_, container) in &sidecars[..spared] {
            self.waits_for_hook(container, deadline);
        }
        let is_busy = self.state.preparation.is_under_way
            || self.state.containers.values().any(|progress| progress.launch.is_under_way);
        if sidecars.is_empty() && others.is_empty() && !is_busy {
            let verdict = self.verdict_of_main_containers();
            self.state.history.verdict.get_or_insert(verdict);
            self.state.stage = Stage::Releasing { retry_at: Some(self.now) };
        }
    }

    /// Takes the next step towards the container's end. The earliest deadline so far holds.
    pub(super) fn stop_container(&mut self, container: &Container, deadline: Timestamp) {
        let Some(run) = self.latest(container).cloned() else { return };
        let (name, now) = (&container.name, self.now);
        let stopping_by = &mut self.state.progress(name).stopping_by;
        let deadline = stopping_by.map_or(deadline, |earlier| earlier.min(deadline));
        if stopping_by.replace(deadline).is_none() {
            let message = match run.health {
                Health::Failing(Some(probe)) => {
                    format!("Container {name} failed its {}", probe.to_string().to_lowercase())
                }
                Health::Failing(None) => format!("Container {name} failed its postStart hook"),
                _ => format!("Stopping container {name}"),
            };
            self.announce(Event::normal("Killing", message).about(name));
        }
        if self.waits_for_hook(container, deadline) {
            return;
        }
        let progress = self.state.progress(name);
        if progress.signalled_for.replace(deadline) == Some(deadline) {
            return;
        }
        let has_had_hook = progress.hooks_begun[Hook::PreStop as usize];
        let least = if has_had_hook { LEAST_GRACE_AFTER_HOOK } else { LEAST_GRACE };
        let grace = Duration::try_from(now.duration_until(deadline)).unwrap_or_default().max(least);
        self.plan.actions.push(Action::Stop { container: name.clone(), run, grace });
    }

    /// Runs the preStop hook while there is time, and says whether it still runs.
    fn waits_for_hook(&mut self, container: &Container, deadline: Timestamp) -> bool {
        let waits = Hook::PreStop.of(container).is_some()
            && !self.state.progress(&container.name).has_had_pre_stop
            && !self.has_come(deadline);
        if waits {
            self.begin_hook(container, Hook::PreStop);
        }
        waits
    }
}
