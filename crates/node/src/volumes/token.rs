//! Service account tokens, bound to the pod and replaced well before they expire.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ServiceAccount, ServiceAccountTokenProjection};
use serde::Deserialize;
use serde_json::json;

use crate::Confidential;
use crate::agent::Agent;
use crate::api::{self, Path};
use crate::pod::Pod;

const DEFAULT_LIFETIME_SECONDS: i64 = 3600;

#[derive(Clone, Debug)]
pub(super) struct Token {
    pub(super) value: Confidential,
    pub(super) renew_at: Timestamp,
}

#[derive(Deserialize)]
struct Answer {
    status: Issued,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Issued {
    token: String,
    expiration_timestamp: Timestamp,
}

pub(super) async fn request(
    Agent { client, settings, .. }: &Agent,
    pod: &Pod,
    wanted: &ServiceAccountTokenProjection,
) -> Result<Token, api::Error> {
    let seconds = wanted.expiration_seconds.unwrap_or(DEFAULT_LIFETIME_SECONDS);
    let audiences: Vec<_> = wanted.audience.iter().filter(|name| !name.is_empty()).collect();
    let request = json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenRequest",
        "spec": {
            "audiences": audiences,
            "expirationSeconds": seconds,
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.uid()},
        },
    });
    let account = Path::within::<ServiceAccount>(pod.namespace()).join(pod.service_account());
    let Answer { status } = client.create(&account.join("token"), &request).await?;
    let now = Timestamp::now();
    let latest = now + Duration::from_secs(settings.token_refresh);
    let renew_at = renewal(now, seconds, status.expiration_timestamp).min(latest);
    Ok(Token { value: status.token.into(), renew_at })
}

/// When to replace a token: after four fifths of its life, and at least daily.
///
/// The server may shorten the life that was asked for, and its clock may differ from the node's,
/// so neither figure is trusted alone.
pub fn renewal(now: Timestamp, requested_seconds: i64, expires: Timestamp) -> Timestamp {
    let life = now.duration_until(expires).min(SignedDuration::from_secs(requested_seconds));
    now + (life / 5 * 4).clamp(SignedDuration::from_secs(10), SignedDuration::from_hours(24))
}
