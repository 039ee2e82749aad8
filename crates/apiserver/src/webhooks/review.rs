//! One `AdmissionReview`: sending it, and reading the answer.

use std::sync::atomic::Ordering;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use objects::meta::Meta;
use objects::patch::{self, Patch};
use serde_json::{Value, json};

use super::Admission;
use super::client::excerpt;
use super::configuration::Hook;
use super::matching::Invocation;
use crate::error::{ApiError, Result};
use crate::{limits, reply};

const KIND: &str = "AdmissionReview";

/// Room for a patch that replaces the largest object, in Base64.
const LONGEST_ANSWER: usize = 2 * limits::BODY_BYTES;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Mutating,
    Validating,
}

/// The first version of a review that both sides know.
pub(super) fn version_among<'a>(mut offered: impl Iterator<Item = &'a str>) -> &'static str {
    match offered.find(|version| matches!(*version, "v1" | "v1beta1")) {
        Some("v1beta1") => "v1beta1",
        _ => "v1",
    }
}

impl Admission<'_> {
    /// Asks a webhook. Gives its patch, if it allows the request with one.
    pub(super) async fn ask(&self, due: &Invocation<'_>, phase: Phase) -> Result<Option<Patch>> {
        let Invocation { hook, request, .. } = due;
        let api_version = format!("admission.k8s.io/{}", hook.review_version);
        let review = json!({"apiVersion": api_version, "kind": KIND, "request": request});
        // A node that is sent a Secret has it, whatever it answers.
        let exposure = self.exposure.of(request);
        let answer =
            hook.client.post(&self.call.server, reply::encode(&review), LONGEST_ANSWER, exposure);
        let answer = answer.await.and_then(|answer| {
            let patch = read_patch(&review, &answer, phase)?;
            Ok((answer, patch))
        });
        match answer {
            Ok((answer, patch)) => {
                hook.is_failing.store(false, Ordering::Relaxed);
                let response = &answer["response"];
                self.call.warnings.extend(response.texts("/warnings").map(str::to_owned));
                if response.flag("/allowed") { Ok(patch) } else { Err(denial(hook, response)) }
            }
            Err(why) => {
                hook.report_failure(&why);
                // Installers match on these words, and try again.
                let why = format!("failed calling webhook {:?}: {why}", hook.name);
                if hook.fails_open { Ok(None) } else { Err(failure(&why)) }
            }
        }
    }
}

impl Hook {
    pub(super) fn report_failure(&self, why: &str) {
        if !self.is_failing.swap(true, Ordering::Relaxed) {
            let result = if self.fails_open { "go on without it" } else { "are refused" };
            // The webhook may have chosen some of the words, and must not begin a line of the log.
            let why = why.replace('\n', " ");
            tracing::warn!("webhook {:?} fails, and requests {result}: {why}", self.name);
        }
    }
}

/// A webhook's fault, which is no news for the server's log.
pub(super) fn failure(why: &str) -> ApiError {
    let message = format!("Internal error occurred: {why}");
    ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, message).with_cause("", "", why)
}

/// Checks that `answer` is one to `review`.
fn read_patch(review: &Value, answer: &Value, phase: Phase) -> Result<Option<Patch>, String> {
    let response = &answer["response"];
    if !response.is_object() {
        return Err("its answer has no response".to_owned());
    }
    let (patch, patch_type) = (response.text("/patch"), response.text("/patchType"));
    // The older version asks for none of this.
    if review["apiVersion"] == "admission.k8s.io/v1" {
        let fault = match phase {
            _ if answer["apiVersion"] != review["apiVersion"] || answer["kind"] != KIND => {
                "is no admission.k8s.io/v1 AdmissionReview"
            }
            _ if response["uid"] != review["request"]["uid"] => "lacks the request's uid",
            Phase::Validating if !patch.is_empty() || !patch_type.is_empty() => {
                "has a patch, which only a mutating webhook may send"
            }
            _ if patch.is_empty() != patch_type.is_empty() => "has only one of patch and patchType",
            _ if !matches!(patch_type, "" | "JSONPatch") => "has a patch that is no JSONPatch",
            _ => "",
        };
        if !fault.is_empty() {
            return Err(format!("its answer {fault}"));
        }
    }
    if patch.is_empty() || phase == Phase::Validating || !response.flag("/allowed") {
        return Ok(None);
    }
    let patch = BASE64_STANDARD.decode(patch).map_err(|_| "its patch is not in Base64")?;
    // Webhooks in Go send either for no change.
    if matches!(patch.trim_ascii(), b"null" | b"[]") {
        return Ok(None);
    }
    Patch::parse(patch::Type::Json, &patch).map(Some).map_err(|error| excerpt(&error.to_string()))
}

fn denial(hook: &Hook, response: &Value) -> ApiError {
    let status = &response["status"];
    let code = match status.integer("/code").and_then(|code| u16::try_from(code).ok()) {
        // Clients act on a 401 as on the end of their credential.
        Some(401) => 403,
        Some(code @ 400..600) => code,
        _ => 400,
    };
    let denied = format!("admission webhook {:?} denied the request", hook.name);
    let message = match (status.text("/message"), status.text("/reason")) {
        ("", "") => format!("{denied} without explanation"),
        ("", why) | (why, _) => format!("{denied}: {}", excerpt(why)),
    };
    let error = ApiError::new(StatusCode::from_u16(code).unwrap_or(StatusCode::FORBIDDEN), message);
    error.explained_by(status, excerpt)
}
