//! Requests that ask the server to do something, rather than to keep something.

mod binding;
mod eviction;
mod logs;
mod reviews;
pub(crate) mod streams;
mod token;

use http::{Response, StatusCode};
use objects::edit::Edit;
use objects::meta::Meta;
use objects::pod;
use serde_json::Value;

pub(crate) use self::binding::set_condition;
use crate::call::Call;
use crate::enrolment::{self, certificate};
use crate::error::{self, ApiError, Result};
use crate::reply::{Body, Presenter};
use crate::webhooks::Admission;

pub(crate) async fn run(call: Call, body: &[u8]) -> Result<Response<Body>> {
    let target = call.access.target();
    if target.subresource == "log" {
        return logs::stream(call).await;
    }
    let presenter = Presenter::negotiate(&call)?;
    let kind = call.body_kind()?;
    match (call.verb(), kind.kind.as_str()) {
        ("get", "NodeCertificate") => {
            return Ok(presenter.other(StatusCode::OK, &certificate::describe(&call)?));
        }
        ("get", "SecretExposure") => {
            return Ok(presenter.other(StatusCode::OK, &enrolment::exposure(&call)?));
        }
        _ => {}
    }
    let mut command = call.decode(&kind, body)?;
    match Admission::of_write(&call, &call.access, true) {
        Some(webhooks) => webhooks.admit_command(&kind, &mut command).await?,
        None => ApiError::unless_valid(&kind, &command, None, None)?,
    }
    command.remove("/metadata/managedFields");

    let answer = match kind.kind.as_str() {
        "Binding" => binding::bind(&call, &command).await.map(|()| created())?,
        "Eviction" => eviction::evict(&call, &command).await.map(|()| created())?,
        "NodeCertificate" => certificate::issue(&call, &command).await?,
        "TokenRequest" => token::issue(&call, command)?,
        _ => reviews::answer(&call, command).await?,
    };
    Ok(presenter.other(StatusCode::CREATED, &answer))
}

/// The container that a request names, which it need not if there is only one.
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

fn created() -> Value {
    let mut status = error::success();
    status["code"] = StatusCode::CREATED.as_u16().into();
    status
}
