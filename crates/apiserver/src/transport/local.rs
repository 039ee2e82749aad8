//! The pipeline as a service, for clients in the server's own process.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Request, Response};
use http_body_util::BodyExt;
use tower::BoxError;

use crate::authentication::Caller;
use crate::pipeline;
use crate::reply::Body;
use crate::server::Shared;

/// A connection to the server. Its requests take the whole pipeline, like any others.
#[derive(Clone)]
pub struct Local {
    pub(crate) server: Arc<Shared>,
    /// Whoever the connection itself proves the caller to be.
    pub(crate) peer: Option<Arc<Caller>>,
}

impl<B> tower::Service<Request<B>> for Local
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let request = request.map(|body| body.map_err(io::Error::other).boxed_unsync());
        pipeline::handle(Arc::clone(&self.server), self.peer.clone(), request).map(Ok).boxed()
    }
}
