//! What one check came to.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Ok,
    /// Bulkhead runs, but is less safe, or will fail later or in part.
    Warning,
    /// Something will not start, or has stopped.
    Fault,
    /// The caller cannot see enough to tell.
    Unchecked,
}

#[derive(Debug, Serialize)]
pub(super) struct Verdict {
    pub(super) check: &'static str,
    pub(super) status: Status,
    pub(super) message: String,
    /// Every status but `Ok` has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) remedy: Option<String>,
}

/// A check, by the name that scripts know.
#[derive(Clone, Copy)]
pub(super) struct Check(pub(super) &'static str);

pub(super) const AS_ROOT: &str = "run this as root";

impl Check {
    pub(super) fn ok(self, message: impl Into<String>) -> Verdict {
        Verdict { check: self.0, status: Status::Ok, message: message.into(), remedy: None }
    }

    pub(super) fn warning(self, message: impl Into<String>, remedy: impl Into<String>) -> Verdict {
        Verdict { status: Status::Warning, remedy: Some(remedy.into()), ..self.ok(message) }
    }

    pub(super) fn fault(self, message: impl Into<String>, remedy: impl Into<String>) -> Verdict {
        Verdict { status: Status::Fault, ..self.warning(message, remedy) }
    }

    pub(super) fn unchecked(
        self,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Verdict {
        Verdict { status: Status::Unchecked, ..self.warning(message, remedy) }
    }

    /// For when one of the kernel's own files is out of reach.
    pub(super) fn unreadable(self, path: &str, error: &std::io::Error) -> Verdict {
        self.unchecked(format!("cannot read {path}: {error}"), "check that /proc is mounted")
    }
}

impl Status {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "WARNING",
            Self::Fault => "FAULT",
            Self::Unchecked => "unchecked",
        }
    }
}

impl Verdict {
    pub(super) fn is_finding(&self) -> bool {
        matches!(self.status, Status::Warning | Status::Fault)
    }

    #[cfg(test)]
    #[track_caller]
    pub(super) fn assert_is(&self, status: Status, saying: &str) {
        let text = format!("{} {}", self.message, self.remedy.as_deref().unwrap_or_default());
        assert!(
            self.status == status && text.contains(saying),
            "not {status:?}, {saying:?}: {self:?}"
        );
    }
}
