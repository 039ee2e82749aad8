//! Service account tokens.

use authority::token::{Bound, ISSUER, Reference};
use jiff::Timestamp;
use policy::{Identity, Proof};

use super::{Anchor, Caller};
use crate::error::{ApiError, Result};
use crate::server::Shared;
use crate::storage::Key;

/// The audience of tokens that are meant for the API server.
pub(crate) const AUDIENCE: &str = ISSUER;

/// The caller that a token stands for, and which of the `wanted` audiences it has. Whether its
/// anchors still exist is for storage to say.
pub(crate) fn verify_token(
    server: &Shared,
    token: &str,
    wanted: &[&str],
) -> Result<(Caller, Vec<String>)> {
    let claims =
        server.authority.verify_token(token, Timestamp::now()).map_err(ApiError::unauthorized)?;
    let audiences: Vec<_> =
        claims.aud.into_iter().filter(|audience| wanted.contains(&audience.as_str())).collect();
    if audiences.is_empty() {
        return Err(ApiError::unauthorized("the token is for another audience"));
    }

    let Bound { namespace, serviceaccount: account, pod, node, secret, scope } = claims.kubernetes;
    let mut identity = Identity::service_account(&namespace, &account.name);
    identity.uid.clone_from(&account.uid);
    let mut note = |key: &str, value: &str| {
        identity.note(&format!("authentication.kubernetes.io/{key}"), value)
    };
    note("credential-id", &format!("JTI={}", claims.jti));
    for (what, reference) in [("pod", &pod), ("node", &node)] {
        if let Some(Reference { name, uid }) = reference {
            note(&format!("{what}-name"), name);
            note(&format!("{what}-uid"), uid);
        }
    }

    let (home, origin) = scope.map(|scope| (scope.namespace, scope.serviceaccount)).unzip();
    let home = home.as_deref().unwrap_or(&namespace);
    if let Some(origin) = &origin {
        identity.carry_scope_of(home, &origin.name);
    }

    let enrolments = claims.enrolments.into_iter();
    let proofs = enrolments.map(|(node, uid)| Proof::Enrolment { node, uid }).collect();
    // A pod's token names its node, but is bound to the pod.
    let node = node.filter(|_| pod.is_none());
    let bonds = [
        ("serviceaccounts", &*namespace, Some(account)),
        ("serviceaccounts", home, origin),
        ("pods", home, pod),
        ("secrets", &namespace, secret),
        ("nodes", "", node),
    ];
    let anchor = |(resource, namespace, reference): (&str, &str, Option<Reference>)| {
        reference.map(|Reference { name, uid }| Anchor {
            key: Key::new(&Key::shelf_of("", resource), namespace, &name),
            uid,
        })
    };
    let anchors = bonds.into_iter().filter_map(anchor).collect();
    Ok((Caller { anchors, proofs, ..Caller::new(identity, Some(claims.exp)) }, audiences))
}
