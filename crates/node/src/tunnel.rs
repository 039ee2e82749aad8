//! The connection through which the server asks things of the node, which listens on no port.
//!
//! The agent dials and asks for an upgrade. After that the roles reverse: it serves HTTP/2.

pub mod logs;
mod streams;
mod usage;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::StreamBody;
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper::upgrade::Upgraded;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use k8s_openapi::api::core::v1::Node;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::warn;

use self::logs::Refusal;
use crate::agent::Agent;
use crate::api::{PING_INTERVAL, Path};
use crate::backoff::Backoff;
use crate::machine::registration::{Readiness, Tunnel};
use crate::pod::worker::Snapshot;
use crate::roster::Directory;

/// Its version stands for all that an agent and a server expect of each other. When that changes,
/// raise it, and see `docs/upgrade.md` for what servers must go on accepting.
const PROTOCOL: &str = "bulkhead-tunnel/1";

/// Each forwarded connection is one.
const MOST_STREAMS: u32 = 4096;
/// A command is part of its request's URL.
const HEADER_BYTES: u32 = 128 << 10;
/// What input that is not being read may cost.
const STREAM_WINDOW: u32 = 256 << 10;
/// The largest that there is, so that such input holds up no other.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;

type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

/// Keeps the tunnel open for ever, beginning once the Node is `registered`.
pub(crate) async fn maintain(
    agent: &Arc<Agent>,
    pods: &Directory,
    readiness: &watch::Sender<Readiness>,
    mut registered: watch::Receiver<Option<String>>,
) {
    let path = Path::all::<Node>().join(&agent.machine.name).join("tunnel");
    let report = |state| {
        readiness.send_if_modified(|now| std::mem::replace(&mut now.tunnel, state) != state);
    };
    let (mut backoff, mut last_complaint) = (Backoff::default(), None);
    while registered.wait_for(Option::is_some).await.is_ok() {
        match agent.client.upgrade(&path, PROTOCOL).await {
            Ok(connection) => {
                report(Tunnel::Open);
                last_complaint = None;
                let opened = Instant::now();
                serve(connection, agent, pods).await;
                backoff.clear_if_it_lasted(opened);
            }
            // A server that restarts is no reason for every node to report a fault.
            Err(error) if error.is_transient() => {}
            Err(error) => {
                // The request has nothing but its version that could be bad.
                let is_version = error.is(StatusCode::BAD_REQUEST);
                report(if is_version { Tunnel::OtherVersion } else { Tunnel::Closed });
                let complaint = Some(error.to_string());
                if complaint != last_complaint {
                    warn!(
                        "cannot open the tunnel for logs and exec, and will keep trying: {error}"
                    );
                }
                last_complaint = complaint;
            }
        }
        backoff.wait().await;
    }
}

/// Returns when the connection ends. However it does, the answer is to dial again.
async fn serve(connection: Upgraded, agent: &Arc<Agent>, pods: &Directory) {
    let service = service_fn(|request| answer(request, agent.clone(), pods.clone()));
    let _ = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .max_concurrent_streams(MOST_STREAMS)
        .max_header_list_size(HEADER_BYTES)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .serve_connection(connection, service)
        .await;
}

async fn answer(
    request: Request<Incoming>,
    agent: Arc<Agent>,
    pods: Directory,
) -> Result<Response<Body>, Infallible> {
    let uri = request.uri();
    let answered = match uri.path().strip_prefix("/logs/") {
        Some(target) if request.method() == Method::GET => {
            logs::open(agent, &pods, target, uri.query().unwrap_or_default()).await
        }
        None if uri.path() == objects::usage::PATH => usage::report(&agent, &pods).await,
        _ if request.method() == Method::PUT => streams::open(agent, pods, request).await,
        _ => Err(unknown_request()),
    };
    let (status, text) = match answered {
        Ok(text) => (StatusCode::OK, text),
        Err((status, line)) => (status, stream::iter([Ok(Bytes::from(line))]).boxed()),
    };
    let mut response = Response::new(StreamBody::new(text.map_ok(Frame::data).boxed()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    Ok(response)
}

fn unknown_request() -> Refusal {
    (StatusCode::NOT_FOUND, "this node's agent does not know that request".into())
}

async fn find(pods: &Directory, [namespace, name, uid]: [&str; 3]) -> Result<Snapshot, Refusal> {
    (pods.find(uid).await)
        .filter(|found| found.pod.namespace() == namespace && found.pod.name() == name)
        .ok_or_else(|| {
            (StatusCode::NOT_FOUND, format!("pod {name:?} has not reached its node: try again"))
        })
}
