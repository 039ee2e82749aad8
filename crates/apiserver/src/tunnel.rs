//! The way to a node. Its agent dials the server and listens on no port.
//!
//! The agent asks to upgrade `POST /api/v1/nodes/NAME/tunnel`. On the upgraded connection the roles
//! reverse: the agent serves HTTP/2, and the server is the client. Other servers use it by [`relay`].

mod exchange;
mod relay;
mod version;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use futures::{StreamExt, stream};
use http::{HeaderValue, Method, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tower::BoxError;

use self::exchange::{Asker, Input};
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::reply::{self, Body, TEXT};
use crate::server::Shared;
use crate::storage::Guard;

/// The newest tunnel of each node.
#[derive(Default)]
pub(crate) struct Tunnels(Mutex<HashMap<String, Arc<Asker>>>);

impl Tunnels {
    async fn ask(
        &self,
        node: &str,
        method: &Method,
        path: &str,
    ) -> Result<(Response<Body>, Input)> {
        let unreachable = |why: &dyn std::fmt::Display| {
            ApiError::unavailable(format!("cannot reach node {node:?}: {why}"))
        };
        let asker = self.0.lock().get(node).map(|asker| Asker::clone(asker));
        let asker = asker.ok_or_else(|| unreachable(&"its agent is not connected"))?;
        let answer = exchange::ask(asker, method, &format!("http://node{path}")).await;
        answer.map_err(|error| unreachable(&channels::one_line(error.to_string().as_bytes())))
    }

    fn close(&self, node: &str, asker: &Arc<Asker>) {
        let mut tunnels = self.0.lock();
        if tunnels.get(node).is_some_and(|newest| Arc::ptr_eq(newest, asker)) {
            tunnels.remove(node);
        }
    }
}

/// Asks a node for `path`, through whichever server holds its tunnel.
pub(crate) async fn get(server: &Shared, node: &str, path: &str) -> Result<Response<Body>> {
    Ok(ask(server, node, &Method::GET, path).await?.0)
}

/// Like [`get`], for a request whose body goes on beside the answer.
pub(crate) async fn open(
    server: &Shared,
    node: &str,
    path: &str,
) -> Result<(Response<Body>, Input)> {
    ask(server, node, &Method::PUT, path).await
}

async fn ask(
    server: &Shared,
    node: &str,
    method: &Method,
    path: &str,
) -> Result<(Response<Body>, Input)> {
    match server.tunnels.ask(node, method, path).await {
        Err(error) => relay::ask(server, node, method, path).await.ok_or(error),
        answer => answer,
    }
}

/// Streams a node's bytes for as long as the caller may have them.
pub(crate) fn pass_on(call: Call, body: Body) -> Response<Body> {
    let stopping = call.server.stopping.clone().cancelled_owned();
    let chunks = stream::try_unfold(
        (body.into_data_stream(), call.access.guard()),
        |(mut bytes, guard)| async {
            let chunk = tokio::select! {
                chunk = bytes.next() => chunk.transpose()?,
                revoked = guard.revoked() => return Err(io::Error::other(revoked)),
            };
            guard.confirm().map_err(io::Error::other)?;
            Ok(chunk.map(|chunk| (chunk, (bytes, guard))))
        },
    );
    reply::streamed(TEXT, chunks.take_until(stopping))
}

pub(crate) fn is_asked_for(call: &Call) -> bool {
    call.served().is("", "nodes")
        && call.access.target().subresource == "tunnel"
        && matches!(call.verb(), "create" | "get" | "update")
}

/// A node creates its tunnel, and another server uses it.
pub(crate) async fn serve(
    call: Call,
    upgrade: Option<OnUpgrade>,
    body: Body,
) -> Result<Response<Body>> {
    if call.verb() == "create" { accept(call, upgrade) } else { relay::serve(call, body).await }
}

/// No role is enough: another's tunnel would get all that is typed into the node's pods, and would
/// outlive the node's revocation.
fn accept(call: Call, upgrade: Option<OnUpgrade>) -> Result<Response<Body>> {
    let target = call.access.target();
    if call.access.caller().identity.as_node() != Some(&*target.name) {
        let why = "only a node itself opens its tunnel; run `bulkhead join` there";
        return Err(ApiError::forbidden(target, why));
    }
    let protocol = version::agree(call.header(&header::UPGRADE)).map_err(ApiError::bad_request)?;
    let upgrade = upgrade.ok_or_else(|| ApiError::bad_request(version::not_an_agent()))?;
    let (server, node) = (Arc::clone(&call.server), target.name.clone());
    let guard = call.access.guard();
    tokio::spawn(async move {
        if let Err(error) = hold(&server, &guard, &node, upgrade).await {
            tracing::debug!(node, "the tunnel broke: {error}");
        }
    });
    let mut response = reply::whole(StatusCode::SWITCHING_PROTOCOLS, TEXT, "");
    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    response.headers_mut().insert(header::UPGRADE, protocol);
    Ok(response)
}

/// Offers the tunnel for as long as it is open and its node may have it.
async fn hold(
    server: &Shared,
    guard: &Guard,
    node: &str,
    upgrade: OnUpgrade,
) -> Result<(), BoxError> {
    // Boxed, since it is several times the size of what stays.
    let (asker, connection) = Box::pin(exchange::connect(TokioIo::new(upgrade.await?))).await?;
    let asker = Arc::new(asker);
    server.tunnels.0.lock().insert(node.to_owned(), Arc::clone(&asker));
    let outcome = tokio::select! {
        outcome = connection => outcome,
        _ = guard.revoked() => Ok(()),
        () = server.stopping.cancelled() => Ok(()),
    };
    server.tunnels.close(node, &asker);
    outcome
}
