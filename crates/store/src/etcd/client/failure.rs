//! What a failed call says about whether it took effect.

use std::error::Error;
use std::iter::successors;

use tonic::{Code, Status};

/// What a member says before it acts, of a call that another member may take. The codes differ
/// between 3.5 and 3.6.
const TURNED_AWAY: [&str; 4] = [
    "etcdserver: no leader",
    "etcdserver: not capable",
    "etcdserver: rpc not supported for learner",
    "etcdserver: too many requests",
];

/// A call that did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// etcd answered no.
    #[error("{}", .0.message())]
    Refused(Status),
    /// No member took the call, so it had no effect.
    #[error("{}", .0.message())]
    Unreachable(Status),
    /// The call may have taken effect, and may yet.
    #[error("{}", .0.message())]
    Unknown(Status),
}

impl Failure {
    /// Sorts what came back from the member at `url`. etcd's own answers keep their words.
    pub(super) fn new(url: &str, status: Status) -> Self {
        if let Some(cause) = status.source() {
            let unsent = chain(cause).any(|cause| cause.is::<tonic::ConnectError>());
            let status = Status::unavailable(format!("{url}: {}", causes(cause)));
            return if unsent { Self::Unreachable(status) } else { Self::Unknown(status) };
        }
        match status.code() {
            // The gate has the last of these words too, with another code, for a caller that is to
            // hear of it at once.
            Code::Unavailable | Code::FailedPrecondition | Code::Unknown
                if TURNED_AWAY.contains(&status.message()) =>
            {
                Self::Unreachable(status)
            }
            Code::Unavailable
            | Code::DeadlineExceeded
            | Code::Cancelled
            | Code::Internal
            | Code::Unknown => Self::Unknown(status),
            _ => Self::Refused(status),
        }
    }

    /// Whether etcd refused with a message that contains `words`. Its codes are too coarse.
    pub fn says(&self, words: &str) -> bool {
        matches!(self, Self::Refused(status) if status.message().contains(words))
    }

    /// Whether logging in again may help.
    pub(super) fn wants_new_token(&self) -> bool {
        ["invalid auth token", "revision of auth store is old", "user name is empty"]
            .iter()
            .any(|words| Status::from(self.clone()).message().contains(words))
    }
}

impl From<Failure> for Status {
    fn from(failure: Failure) -> Self {
        let (Failure::Refused(status) | Failure::Unreachable(status) | Failure::Unknown(status)) =
            failure;
        status
    }
}

/// An error with its causes, since tonic's own says no more than "transport error".
pub(super) fn causes(error: &(dyn Error + 'static)) -> String {
    let mut causes: Vec<_> = chain(error).map(ToString::to_string).collect();
    causes.retain(|cause| cause != "transport error");
    causes.dedup();
    causes.join(": ")
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    successors(Some(error), |&error| error.source())
}
