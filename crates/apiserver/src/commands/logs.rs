//! A container's log, fetched through its node's tunnel.

use http::{Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use objects::field_error::{ErrorKind, FieldError};
use objects::meta::Meta;
use objects::pod;
use serde_json::Value;

use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::reply::{self, Body, TEXT};
use crate::request::Query;
use crate::tunnel;

/// How much of a node's refusal is passed on.
const LONGEST_REFUSAL: usize = 4 << 10;

pub(super) async fn stream(call: Call) -> Result<Response<Body>> {
    let pod = call.access.existing()?.document;
    let options = options(&call.query, pod.name())?;
    let container = container(&pod, call.query.text("container"))?;
    let node = pod.text("/spec/nodeName");
    if node.is_empty() {
        return Ok(reply::whole(StatusCode::NO_CONTENT, TEXT, ""));
    }

    // Validation has confined every step of this path to letters, digits, dots and hyphens.
    let path =
        format!("/logs/{}/{}/{}/{container}?{options}", pod.namespace(), pod.name(), pod.uid());
    // The node is not trusted: none of its headers is passed on, and no redirect followed.
    let (answer, body) = tunnel::get(&call.server, node, &path).await?.into_parts();
    if answer.status != StatusCode::OK {
        let text = Limited::new(body, LONGEST_REFUSAL)
            .collect()
            .await
            .map(|body| body.to_bytes())
            .unwrap_or_default();
        let text = String::from_utf8_lossy(&text).trim().replace(char::is_control, " ");
        return Err(match answer.status {
            StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND => ApiError::bad_request(text),
            status => ApiError::unavailable(format!("node {node:?} answered {status}: {text}")),
        });
    }

    Ok(tunnel::pass_on(call, body))
}

fn container<'a>(pod: &'a Value, asked: &'a str) -> Result<&'a str> {
    let names: Vec<_> = pod::containers(pod).map(|container| container.text("/name")).collect();
    match pod.items("/spec/containers") {
        [only] if asked.is_empty() => Ok(only.text("/name")),
        _ if names.contains(&asked) => Ok(asked),
        _ => Err(ApiError::bad_request(format!(
            "name one of the containers of pod {:?}: {}",
            pod.name(),
            names.join(", ")
        ))),
    }
}

/// The query for the node, written anew from what has been checked.
fn options(query: &Query, pod: &str) -> Result<String> {
    let invalid = |kind, field, why| {
        ApiError::invalid_as("", "PodLogOptions", pod, &[FieldError::new(kind, field, why)])
    };
    let mut options = form_urlencoded::Serializer::new(String::new());
    for flag in ["follow", "previous", "timestamps"].into_iter().filter(|flag| query.flag(flag)) {
        options.append_pair(flag, "true");
    }
    for (name, least) in [("tailLines", 0), ("limitBytes", 1), ("sinceSeconds", 1)] {
        match query.parsed::<i64>(name)? {
            Some(number) if number < least => {
                return Err(invalid(ErrorKind::Invalid, name, format!("must be at least {least}")));
            }
            Some(number) => _ = options.append_pair(name, &number.to_string()),
            None => {}
        }
    }
    if let Some(since) = query.parsed::<Timestamp>("sinceTime")? {
        if !query.text("sinceSeconds").is_empty() {
            return Err(invalid(
                ErrorKind::Forbidden,
                "sinceTime",
                "cannot be given with sinceSeconds".to_owned(),
            ));
        }
        options.append_pair("sinceTime", &since.to_string());
    }
    Ok(options.finish())
}
