//! The requests about nodes' enrolment that `up`, `invite`, `join` and `revoke` share.

use anyhow::Result;
use authority::certificate::OwnKey;
use objects::enrolment::{API_VERSION, ENROLMENTS, REVOCATIONS, Revoked};
use serde_json::{Value, json};

use crate::api;

pub(crate) fn enrolments() -> String {
    format!("{}/{ENROLMENTS}", api::version_path(API_VERSION))
}

pub(crate) fn enrolment(node: &str) -> String {
    api::object_path(API_VERSION, ENROLMENTS, "", node)
}

pub(crate) fn certificate(node: &str) -> String {
    format!("{}/certificate", enrolment(node))
}

pub(crate) fn revocations() -> String {
    format!("{}/{REVOCATIONS}", api::version_path(API_VERSION))
}

pub(crate) fn revocation(revoked: Revoked) -> String {
    api::object_path(API_VERSION, REVOCATIONS, "", &revoked.to_string())
}

/// What to send to [`certificate`] to have `key` certified.
pub(crate) fn certificate_request(key: &OwnKey) -> Result<Value> {
    Ok(json!({"spec": {"request": key.request()?}}))
}
