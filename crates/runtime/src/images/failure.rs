//! Why a pull failed, before the image's name is put to it.

use std::error::Error as _;
use std::{io, iter};

use super::digest::Mismatch;
use crate::Error;

pub(super) enum Failure {
    Denied,
    Other(String),
}

impl Failure {
    pub(super) fn other(reason: impl ToString) -> Self {
        Self::Other(reason.to_string())
    }

    pub(super) fn about(self, reference: &str) -> Error {
        let reference = reference.to_owned();
        match self {
            Self::Denied => Error::PullDenied { reference },
            // Parts of the reason may come from the registry.
            Self::Other(reason) => {
                let reason = reason.chars().filter(|c| !c.is_control()).take(500).collect();
                Error::Pull { reference, reason }
            }
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::other(error)
    }
}

impl From<Mismatch> for Failure {
    fn from(error: Mismatch) -> Self {
        Self::other(error)
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::Other(format!("the registry sent a malformed document: {error}"))
    }
}

impl From<reqwest::Error> for Failure {
    /// Gives the root cause and the host. The URL is left out, as it may be signed.
    fn from(error: reqwest::Error) -> Self {
        let host = error.url().and_then(|url| url.host_str()).map(|host| format!("{host}: "));
        let error = error.without_url();
        let cause = iter::successors(error.source(), |&cause| cause.source()).last();
        Self::Other(format!("{}{}", host.unwrap_or_default(), cause.unwrap_or(&error)))
    }
}
