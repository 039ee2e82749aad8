//! How a request to the server fails.

use http::StatusCode;
use serde::Deserialize;

/// A failed request. No variant holds any part of an object, so all are safe to log.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the server answered {code}: {message}")]
    Refused { code: u16, message: String },
    #[error("the server's answer cannot be read at line {line}, column {column}")]
    Unreadable { line: usize, column: usize },
    #[error(
        "the server is at revision {found}, and this node has seen {seen}: restore it with \
         `bulkhead restore`, which moves revisions forward, or delete pods/ in the agent's folder"
    )]
    Behind { found: u64, seen: u64 },
    #[error("the node has no memory left for Secrets (--secret-memory)")]
    NoRoom,
}

/// The parts of a `Status` that say what went wrong.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    code: u16,
    message: String,
}

impl Error {
    /// Describes a transport failure by its innermost cause, the only one that says anything.
    pub(crate) fn unreachable(error: impl std::error::Error + 'static) -> Self {
        let mut cause: &dyn std::error::Error = &error;
        while let Some(inner) = cause.source() {
            cause = inner;
        }
        Self::Unreachable(cause.to_string())
    }

    pub(super) fn refused(code: StatusCode, body: &[u8]) -> Self {
        let message = serde_json::from_slice::<Status>(body).map_or_else(
            |_| code.canonical_reason().unwrap_or_default().to_owned(),
            |status| status.message,
        );
        Self::Refused { code: code.as_u16(), message }
    }

    /// Whether the server answered with this code.
    pub(crate) fn is(&self, status: StatusCode) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == status.as_u16())
    }

    /// Whether the server is absent or unwell, as opposed to having said no.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Refused { code, .. } => *code == 429 || *code >= 500,
            Self::Unreachable(_) | Self::Unreadable { .. } | Self::Behind { .. } | Self::NoRoom => {
                true
            }
        }
    }
}

impl From<Status> for Error {
    fn from(Status { code, message }: Status) -> Self {
        Self::Refused { code, message }
    }
}

impl From<serde_json::Error> for Error {
    /// Keeps the position alone: serde's message quotes the value, which may be a Secret's.
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable { line: error.line(), column: error.column() }
    }
}
