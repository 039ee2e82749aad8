//! The one way by which a request about a pod reaches its node.
//!
//! An agent is asked through its tunnel, and a stock [`kubelet`] is dialled.
//!
//! A node is not trusted: none of its headers is passed on, no redirect is followed, and its
//! refusals are cut to one short line.

pub(crate) mod kubelet;

use channels::forward::{self, Forwarded};
use channels::{LONGEST_MESSAGE, Pipe, Service};
use http::{Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use objects::meta::Meta;
use serde_json::Value;

use crate::error::{ApiError, Result};
use crate::reply::Body;
use crate::server::Shared;
use crate::tunnel;

/// A container's log. `options` is a query that has been checked.
pub(crate) async fn log(
    server: &Shared,
    pod: &Value,
    container: &str,
    options: &str,
) -> Result<Body> {
    let node = node_of(pod)?;
    let answer = if kubelet::runs_on(server, node) {
        let path =
            format!("/containerLogs/{}/{}/{container}?{options}", pod.namespace(), pod.name());
        kubelet::get(server, node, &path).await
    } else {
        tunnel::get(server, node, &format!("/logs/{}/{container}?{options}", steps(pod))).await
    };
    accepted(node, answer?).await
}

/// A connection for [`channels::command::connect`]. `action` is `exec` or `attach`.
pub(crate) async fn command(
    server: &Shared,
    pod: &Value,
    (action, container): (&str, &str),
    options: &str,
) -> Result<Pipe> {
    let path = format!("/{action}/{}/{container}?{options}", steps(pod));
    open(server, node_of(pod)?, Service::Command, &path).await
}

/// A connection for [`channels::forward`].
pub(crate) async fn ports(server: &Shared, pod: &Value) -> Result<Pipe> {
    open(server, node_of(pod)?, Service::Forward, &format!("/portForward/{}", steps(pod))).await
}

/// A TCP connection to a port on the pod's own loopback.
pub(crate) async fn dial_pod(server: &Shared, pod: &Value, port: u16) -> Result<Forwarded> {
    forward::connect(ports(server, pod).await?, port).await.map_err(|error| {
        ApiError::unavailable(format!("cannot reach pod {:?}: {error}", pod.name()))
    })
}

/// An agent takes the paths of a kubelet, and speaks SPDY on them as one does.
async fn open(server: &Shared, node: &str, service: Service, path: &str) -> Result<Pipe> {
    if kubelet::runs_on(server, node) {
        return kubelet::open(server, node, service, path).await;
    }
    let (answer, input) = tunnel::open(server, node, path).await?;
    Ok(input.joined_to(accepted(node, answer).await?))
}

fn node_of(pod: &Value) -> Result<&str> {
    Some(pod.text("/spec/nodeName")).filter(|node| !node.is_empty()).ok_or_else(|| {
        ApiError::bad_request(format!("pod {:?} has not been given a node yet", pod.name()))
    })
}

/// Validation has confined these, and containers' names, to letters, digits, dots and hyphens.
fn steps(pod: &Value) -> String {
    format!("{}/{}/{}", pod.namespace(), pod.name(), pod.uid())
}

/// The body of a 200. Any other answer is an error.
pub(crate) async fn accepted(node: &str, answer: Response<Body>) -> Result<Body> {
    let (status, body) = (answer.status(), answer.into_body());
    if status == StatusCode::OK {
        return Ok(body);
    }
    let text = Limited::new(body, LONGEST_MESSAGE).collect().await;
    Err(refusal(
        node,
        status,
        &channels::one_line(&text.map(|it| it.to_bytes()).unwrap_or_default()),
    ))
}

fn refusal(node: &str, status: StatusCode, text: &str) -> ApiError {
    match status {
        StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND => ApiError::bad_request(text),
        status => ApiError::unavailable(format!("node {node:?} answered {status}: {text}")),
    }
}
