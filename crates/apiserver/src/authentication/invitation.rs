//! Join tokens, as bearer tokens.

use authority::invitation::Invitation;
use jiff::Timestamp;
use objects::enrolment::invitation_deadline;
use objects::meta::Meta;
use policy::{Identity, Lapse, Proof};

use super::Caller;
use crate::enrolment;
use crate::error::{ApiError, Result};
use crate::server::Shared;

/// The caller that a join token stands for. Whether it is spent depends on the key that comes with
/// it, and so is for the one request that it may make to find out.
pub(super) fn verify(server: &Shared, token: &str) -> Result<Caller> {
    let Invitation { node, enrolment: uid, secret, .. } =
        token.parse().map_err(ApiError::unauthorized)?;
    let stored = enrolment::find(&server.storage, &node).map(|found| found.document);
    let is_its_own = |stored: &serde_json::Value| {
        stored.uid() == uid
            && stored["spec"]["invitation"]["digest"] == authority::digest(secret.expose())
    };
    let stored = stored.filter(is_its_own);
    let identity = Identity::invited(&node);
    let proof = Proof::Enrolment { node, uid };
    if server.storage.with_policy(|state| state.vouch(&proof)) == Err(Lapse::NodeRevoked) {
        return Err(ApiError::unauthorized(
            "the invitation has been withdrawn, or its node revoked",
        ));
    }
    let expires = stored.as_ref().and_then(invitation_deadline);
    let expires =
        expires.ok_or_else(|| ApiError::unauthorized("the cluster knows of no such invitation"))?;
    if expires <= Timestamp::now() {
        return Err(ApiError::unauthorized(format!("the invitation expired at {expires}")));
    }
    Ok(Caller { proofs: vec![proof], ..Caller::new(identity, Some(expires)) })
}
