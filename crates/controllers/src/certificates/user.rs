//! The signer for people, which `bulkhead kubeconfig` asks.
//!
//! Whoever may approve for Kubernetes' own client signer can become anyone. This one gives only
//! names and groups that the requester may impersonate, so the right to use it can be handed out.

use std::time::Duration;

use jiff::SignedDuration;
use objects::meta::Meta;
use serde_json::{Value, json};

use super::Applicant;

pub const USER_SIGNER: &str = "bulkhead.dev/user";
/// The longest that one of its certificates lasts.
pub const LONGEST_USER_LIFETIME: Duration = Duration::from_hours(7 * 24);

/// Each takes a review, and all requests share the controller.
const MOST_GROUPS: usize = 32;
const LONGEST_NAME: usize = 253;

/// Says why this signer gives no certificate to such a user, whoever asks.
pub fn check_user(name: &str, groups: &[String]) -> Result<(), String> {
    if groups.len() > MOST_GROUPS {
        return Err(format!("a user can be given {MOST_GROUPS} groups at most"));
    }
    groups.iter().map(String::as_str).chain([name]).try_for_each(check_name)
}

fn check_name(name: &str) -> Result<(), String> {
    let fault = if name.is_empty() || name.len() > LONGEST_NAME {
        return Err(format!("a name or group takes 1 to {LONGEST_NAME} bytes"));
    } else if name.starts_with("system:") {
        "is reserved, like all that starts with system:; choose another, and bind a role to it"
    } else if name.trim() != name || name.contains(char::is_control) {
        "has a control character, or a space at one end; leave that out"
    } else {
        return Ok(());
    };
    Err(format!("{name:?} {fault}"))
}

/// What the requester must be allowed, as the resource attributes of access reviews.
pub(super) fn needed_rights(who: &Applicant) -> impl Iterator<Item = Value> {
    let groups = who.groups.iter().map(|group| ("groups", group));
    let all = [("users", &who.name)].into_iter().chain(groups);
    all.map(|(resource, name)| json!({"verb": "impersonate", "resource": resource, "name": name}))
}

/// Whether a request is the only record of a credential's serial number, by which that is revoked.
pub(crate) fn is_record(request: &Value) -> bool {
    request.text("/spec/signerName") == USER_SIGNER && request.has("/status/certificate")
}

/// How long the certificate of a request lasts at most.
pub(super) fn lifetime(request: &Value) -> SignedDuration {
    let longest = LONGEST_USER_LIFETIME.as_secs().cast_signed();
    let asked = request.integer("/spec/expirationSeconds");
    SignedDuration::from_secs(asked.map_or(longest, |asked| asked.min(longest)))
}
