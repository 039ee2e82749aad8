//! Requests that ask the server to do something, rather than to keep something.

mod binding;
mod eviction;
mod logs;
mod reviews;
mod token;

use http::{Response, StatusCode};
use objects::edit::Edit;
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

fn created() -> Value {
    let mut status = error::success();
    status["code"] = StatusCode::CREATED.as_u16().into();
    status
}
