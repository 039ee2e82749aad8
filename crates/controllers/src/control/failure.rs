//! Why a request failed, and what that says about the controller.

use std::fmt::Display;

use kube::core::Status;

/// A request that did not succeed. All are worth retrying from a fresh plan.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    #[error(transparent)]
    Transport(Box<kube::Error>),
    #[error("the API server did not answer in time")]
    TimedOut,
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            error => Self::Transport(error.into()),
        }
    }
}

impl Failure {
    pub(crate) fn status(&self) -> Option<&Status> {
        if let Self::Refused(status) = self { Some(status) } else { None }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.status().is_some_and(|status| status.code == 404)
    }

    pub(crate) fn is_already_exists(&self) -> bool {
        self.status().is_some_and(Status::is_already_exists)
    }

    /// Whether another writer came first, which news will soon show.
    pub(crate) fn is_lost_race(&self) -> bool {
        self.status().is_some_and(|status| matches!(status.code, 404 | 409))
            || self.has_cause("NamespaceTerminating")
            || self.breaks_bound()
    }

    /// Whether the write is outside the controller's bounds, as a stale cache can honestly cause.
    pub(super) fn breaks_bound(&self) -> bool {
        self.has_cause("ConditionUnmet")
    }

    /// Whether the controller lacks a right. Admission also answers 403, but about the object.
    pub(super) fn is_denial(&self) -> bool {
        let names_caller = |status: &Status| status.message.contains("\"system:serviceaccount:");
        self.status().is_some_and(|status| status.code == 403 && names_caller(status))
            && !self.breaks_bound()
    }

    /// Losing a race with another writer is routine, and is logged only for debugging.
    pub(crate) fn log(&self, attempt: impl Display) {
        if self.is_lost_race() {
            tracing::debug!(error = %self, "cannot {attempt}");
        } else {
            tracing::warn!(error = %self, "cannot {attempt}");
        }
    }

    fn has_cause(&self, reason: &str) -> bool {
        let details = self.status().and_then(|status| status.details.as_ref());
        details.is_some_and(|details| details.causes.iter().any(|cause| cause.reason == reason))
    }
}
