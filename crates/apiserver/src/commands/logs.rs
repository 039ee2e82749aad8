//! A container's log, fetched from its node.

use std::io;

use futures::{TryStreamExt, stream};
use http::{Response, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use jiff::Timestamp;
use objects::field_error::{ErrorKind, FieldError};
use objects::meta::Meta;

use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::reply::{self, Body, TEXT};
use crate::request::Query;
use crate::{nodes, tunnel};

pub(super) async fn stream(call: Call) -> Result<Response<Body>> {
    let pod = call.access.existing()?.document;
    let options = options(&call.query, pod.name())?;
    let container = super::container(&pod, call.query.text("container"))?;
    if pod.text("/spec/nodeName").is_empty() {
        return Ok(reply::whole(StatusCode::NO_CONTENT, TEXT, ""));
    }
    let body = nodes::log(&call.server, &pod, container, &options).await?;
    let limit = call.query.parsed("limitBytes")?;
    Ok(tunnel::pass_on(call, at_most(limit.unwrap_or(u64::MAX), body)))
}

/// A caller may rely on its limit to bound its memory, so that is not left to the node.
fn at_most(bytes: u64, body: Body) -> Body {
    let frames =
        stream::try_unfold((bytes, body.into_data_stream()), |(left, mut rest)| async move {
            let chunk = if left == 0 { None } else { rest.try_next().await? };
            io::Result::Ok(chunk.map(|mut chunk| {
                chunk.truncate(left.try_into().unwrap_or(usize::MAX));
                let left = left - chunk.len() as u64;
                (Frame::data(chunk), (left, rest))
            }))
        });
    StreamBody::new(frames).boxed_unsync()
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
