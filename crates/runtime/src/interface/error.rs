use std::io;

/// What the calls of a [`Runtime`](crate::Runtime) return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each message is one line that can be shown in a pod's status.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// This machine or data folder cannot run containers. Not worth retrying.
    #[error("{0}")]
    Unavailable(String),
    /// The engine is a service, and does not answer. Retry with backoff.
    #[error("the container runtime does not answer: {0}")]
    Unreachable(String),
    /// The text is not an image reference. Not worth retrying.
    #[error("{reference:?} is not an image name: {reason}")]
    InvalidReference { reference: String, reason: String },
    /// The registry wants credentials, or other ones.
    #[error("the registry refused access to {reference}: check the name and the pull secret")]
    PullDenied { reference: String },
    /// The image could not be fetched or is not what it claims to be. Retry with backoff.
    #[error("cannot pull {reference}: {reason}")]
    Pull { reference: String, reason: String },
    /// The spec is invalid, or asks for something that this engine cannot give.
    #[error("{0}")]
    InvalidSpec(String),
    /// The container's command could not be started. Retry with backoff.
    #[error("cannot start the container: {0}")]
    Start(String),
    /// A further command could not be run in a container, or was lost with it.
    #[error("{0}")]
    Exec(String),
    /// No such sandbox, container or image.
    #[error("{0} does not exist")]
    NotFound(String),
    /// The operating system refused a step. Retry with backoff.
    #[error("cannot {action}: {cause}")]
    System { action: String, cause: io::Error },
}

/// Names the step that an operating system error belongs to.
pub(crate) trait Step<T> {
    /// `action` completes the sentence "cannot ...".
    fn step(self, action: impl Into<String>) -> Result<T>;
}

impl<T, E: Into<io::Error>> Step<T> for Result<T, E> {
    fn step(self, action: impl Into<String>) -> Result<T> {
        self.map_err(|cause| Error::System { action: action.into(), cause: cause.into() })
    }
}
