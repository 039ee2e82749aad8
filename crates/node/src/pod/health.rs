//! What hooks and probes have found out about a running container. No I/O.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self, Container, LifecycleHandler};
use serde::{Deserialize, Serialize};

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Health {
    /// Its postStart hook has not finished.
    #[default]
    Launched,
    /// Its startup probe has not passed.
    Starting,
    Unready,
    Ready,
    /// It is to be stopped, for this probe or else for its postStart hook.
    Failing(Option<Probe>),
}

/// One of a container's probes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Probe {
    Startup,
    Liveness,
    Readiness,
}

/// One of a container's hooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    PostStart,
    PreStop,
}

/// What came of one try at a probe or a hook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Passed,
    Failed(String),
    /// The fault was the node's, or the container had ended.
    Inconclusive,
}

/// The latest results of one probe.
#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    pub(super) is_under_way: bool,
    pub(super) next_at: Option<Timestamp>,
    /// In a row, as are the failures.
    passes: u32,
    failures: u32,
    /// A failure that is still to be announced.
    pub(super) complaint: Option<String>,
}

impl Probe {
    pub(crate) fn of(self, container: &Container) -> Option<&v1::Probe> {
        match self {
            Self::Startup => container.startup_probe.as_ref(),
            Self::Liveness => container.liveness_probe.as_ref(),
            Self::Readiness => container.readiness_probe.as_ref(),
        }
    }
}

impl fmt::Display for Probe {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{self:?} probe")
    }
}

impl Hook {
    pub(crate) fn of(self, container: &Container) -> Option<&LifecycleHandler> {
        let hooks = container.lifecycle.as_ref()?;
        match self {
            Self::PostStart => hooks.post_start.as_ref(),
            Self::PreStop => hooks.pre_stop.as_ref(),
        }
    }
}

impl Tally {
    pub(super) fn count(&mut self, finding: Finding) {
        self.is_under_way = false;
        match finding {
            Finding::Passed => (self.passes, self.failures) = (self.passes.saturating_add(1), 0),
            Finding::Failed(complaint) => {
                (self.passes, self.failures) = (0, self.failures.saturating_add(1));
                // A probe that fails for days must not cost the server a write each time.
                let is_news = self.failures <= 10 || self.failures.is_multiple_of(30);
                self.complaint = is_news.then_some(complaint);
            }
            Finding::Inconclusive => {}
        }
    }

    /// Whether the probe has passed or failed often enough to count.
    pub(super) fn verdict(&self, probe: &v1::Probe) -> Option<bool> {
        let has_passed = self.passes >= positive(probe.success_threshold, 1);
        (has_passed || self.failures >= positive(probe.failure_threshold, 3)).then_some(has_passed)
    }
}

/// A field of a probe that counts seconds, and its default.
pub(crate) fn seconds(field: Option<i32>, default: u32) -> Duration {
    Duration::from_secs(positive(field, default).into())
}

fn positive(field: Option<i32>, default: u32) -> u32 {
    field.filter(|number| *number > 0).map_or(default, i32::unsigned_abs)
}
