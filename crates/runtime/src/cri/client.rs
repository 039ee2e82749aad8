//! Calls to the engine's socket.

use std::error::Error as _;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{io, iter};

use http::uri::PathAndQuery;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};
use tonic_prost::ProstCodec;

use super::proto::Call;
use crate::{Error, Result};

/// How long the engine may take over a call that waits for neither a registry nor a container.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);
/// As for a kubelet. It bounds what a probe's output can cost.
const MOST_BYTES: usize = 16 << 20;
const LONGEST_REASON: usize = 500;

/// Connects when it is first used, and again after the engine has restarted.
#[derive(Clone)]
pub(super) struct Client {
    channel: Channel,
    pub(super) socket: Arc<Path>,
}

/// Why a call failed, in one line.
pub(super) enum Failure {
    /// It may or may not have been carried out.
    Unanswered(String),
    NotFound(String),
    Refused(String),
}

impl Client {
    pub(super) fn new(socket: &Path) -> Result<Self> {
        let endpoint = socket.to_str().and_then(|path| format!("unix://{path}").parse().ok());
        let endpoint: Endpoint = endpoint
            .ok_or_else(|| Error::Unavailable(format!("{socket:?} cannot name a CRI socket")))?;
        Ok(Self { channel: endpoint.connect_lazy(), socket: socket.into() })
    }

    pub(super) async fn call<C: Call>(&self, request: C) -> Result<C::Response, Failure> {
        self.call_within(PATIENCE, request).await
    }

    /// Cancelling this cancels the engine's work too.
    pub(super) async fn call_within<C: Call>(
        &self,
        limit: Duration,
        request: C,
    ) -> Result<C::Response, Failure> {
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(MOST_BYTES);
        let call = async {
            grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
            let path = PathAndQuery::from_static(C::PATH);
            grpc.unary(Request::new(request), path, ProstCodec::default()).await
        };
        match tokio::time::timeout(limit, call).await {
            Ok(answer) => Ok(answer?.into_inner()),
            Err(_) => Err(Failure::Unanswered(format!("nothing came in {} s", limit.as_secs()))),
        }
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        // Only what went wrong on this side has a source.
        if let Some(cause) = iter::successors(status.source(), |&cause| cause.source()).last() {
            return Self::Unanswered(cause.to_string());
        }
        // Parts of it may come from a registry or an image.
        let letters = status.message().chars().map(|c| if c.is_control() { ' ' } else { c });
        let reason = String::from_iter(letters.take(LONGEST_REASON));
        match status.code() {
            Code::NotFound => Self::NotFound(reason),
            Code::Unavailable => Self::Unanswered(reason),
            _ if reason == "server is not initialized yet" => Self::Unanswered(reason),
            _ => Self::Refused(reason),
        }
    }
}

impl Failure {
    /// Makes an error from the reason, if it was the engine that gave one.
    pub(super) fn into_error(self, refusal: impl FnOnce(String) -> Error) -> Error {
        match self {
            Self::Unanswered(reason) => Error::Unreachable(reason),
            Self::NotFound(reason) | Self::Refused(reason) => refusal(reason),
        }
    }
}

/// Names the step that a call belongs to.
pub(super) trait Answer<T> {
    /// `action` completes the sentence "cannot ...".
    fn to(self, action: &str) -> Result<T>;

    /// As [`to`](Self::to), with `None` if the thing is gone.
    fn unless_gone(self, action: &str) -> Result<Option<T>>;
}

impl<T> Answer<T> for Result<T, Failure> {
    fn to(self, action: &str) -> Result<T> {
        let refusal =
            |reason| Error::System { action: action.into(), cause: io::Error::other(reason) };
        self.map_err(|failure| failure.into_error(refusal))
    }

    fn unless_gone(self, action: &str) -> Result<Option<T>> {
        match self {
            Err(Failure::NotFound(_)) => Ok(None),
            answer => answer.to(action).map(Some),
        }
    }
}
