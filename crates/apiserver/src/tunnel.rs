//! The way to a node. Its agent dials the server and listens on no port.
//!
//! The agent asks to upgrade `POST /api/v1/nodes/NAME/tunnel`. On the upgraded connection the roles
//! reverse: the agent serves HTTP/2, and the server is the client. Other servers use it by [`relay`].

mod relay;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioTimer;
use parking_lot::Mutex;

use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::reply::{self, Body, TEXT};
use crate::server::Shared;

/// The protocol and its version.
const PROTOCOL: &str = "bulkhead-tunnel/1";

/// How often a silent node is asked whether it is still there.
const PING_INTERVAL: Duration = Duration::from_secs(30);

type Sender = Arc<SendRequest<Empty<Bytes>>>;

/// The newest tunnel of each node.
#[derive(Default)]
pub(crate) struct Tunnels(Mutex<HashMap<String, Sender>>);

impl Tunnels {
    async fn get(&self, node: &str, path: &str) -> Result<Response<Incoming>> {
        let unreachable = |why: &dyn std::fmt::Display| {
            ApiError::unavailable(format!("cannot reach node {node:?}: {why}"))
        };
        let sender = self.0.lock().get(node).map(|sender| SendRequest::clone(sender));
        let mut sender = sender.ok_or_else(|| unreachable(&"its agent is not connected"))?;
        let request = Request::get(format!("http://node{path}"))
            .body(Empty::new())
            .map_err(ApiError::internal)?;
        sender.send_request(request).await.map_err(|error| unreachable(&error))
    }

    fn close(&self, node: &str, sender: &Sender) {
        let mut tunnels = self.0.lock();
        if tunnels.get(node).is_some_and(|newest| Arc::ptr_eq(newest, sender)) {
            tunnels.remove(node);
        }
    }
}

/// Asks a node for `path`, through whichever server holds its tunnel.
pub(crate) async fn get(server: &Shared, node: &str, path: &str) -> Result<Response<Incoming>> {
    match server.tunnels.get(node, path).await {
        Err(error) => relay::ask(server, node, path).await.ok_or(error),
        answer => answer,
    }
}

/// Streams a node's bytes for as long as the caller may have them.
pub(crate) fn pass_on(call: Call, body: Incoming) -> Response<Body> {
    let stopping = call.server.stopping.clone().cancelled_owned();
    let chunks = stream::try_unfold(
        (body.into_data_stream(), call.access.guard()),
        |(mut bytes, guard)| async {
            let chunk = tokio::select! {
                chunk = bytes.next() => chunk.transpose().map_err(io::Error::other)?,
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
        && matches!(call.verb(), "create" | "get")
}

/// A node creates its tunnel, and another server gets from it.
pub(crate) async fn serve(call: Call, upgrade: Option<OnUpgrade>) -> Result<Response<Body>> {
    if call.verb() == "get" { relay::serve(call).await } else { accept(call, upgrade) }
}

fn accept(call: Call, upgrade: Option<OnUpgrade>) -> Result<Response<Body>> {
    let upgrade =
        upgrade.filter(|_| call.header(&header::UPGRADE) == PROTOCOL).ok_or_else(|| {
            ApiError::bad_request(format!(
                "this server takes an HTTP/1.1 upgrade to {PROTOCOL}; run an agent of its version"
            ))
        })?;
    tokio::spawn(async move {
        let node = call.access.target().name.clone();
        if let Err(error) = hold(call, &node, upgrade).await {
            tracing::debug!(node, "the tunnel broke: {error}");
        }
    });
    let mut response = reply::whole(StatusCode::SWITCHING_PROTOCOLS, TEXT, "");
    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    response.headers_mut().insert(header::UPGRADE, HeaderValue::from_static(PROTOCOL));
    Ok(response)
}

/// Offers the tunnel for as long as it is open and its node may have it.
async fn hold(call: Call, node: &str, upgrade: OnUpgrade) -> hyper::Result<()> {
    let Call { server, access, .. } = call;
    let guard = access.guard();
    // The connection runs in tasks of its own, so ending it takes an executor that can be stopped.
    let open = server.stopping.child_token();
    let _close_on_return = open.clone().drop_guard();
    let (sender, connection) = Builder::new(crate::transport::Stoppable(open.clone()))
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_while_idle(true)
        .handshake(upgrade.await?)
        .await?;

    let sender = Arc::new(sender);
    server.tunnels.0.lock().insert(node.to_owned(), Arc::clone(&sender));
    let outcome = tokio::select! {
        outcome = connection => outcome,
        _ = guard.revoked() => Ok(()),
        () = open.cancelled() => Ok(()),
    };
    server.tunnels.close(node, &sender);
    outcome
}
