//! Who is calling: by client certificate, by service account token, by invitation, or nobody.

mod impersonation;
mod invitation;
mod token;

use std::sync::Arc;

use authority::certificate::Peer;
use http::{HeaderMap, header};
use jiff::Timestamp;
use policy::{Identity, Permit, Proof, group};
use serde_json::{Value, json};

pub(crate) use self::impersonation::{assumed, impersonate};
pub(crate) use self::token::{AUDIENCE, verify_token};
use crate::audit::Trail;
use crate::authorization::Lease;
use crate::error::{ApiError, Result};
use crate::flow::Payer;
use crate::server::Shared;
use crate::storage::Key;

const SERVER: &str = "system:apiserver";

/// An identity, with all that must stay true for its credential to count.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) identity: Arc<Identity>,
    pub(crate) expires: Option<Timestamp>,
    pub(crate) anchors: Vec<Anchor>,
    /// What a Revocation can end it by.
    pub(crate) proofs: Vec<Proof>,
    /// The rights by which the credential's holder acts as `identity`, if that is someone else.
    pub(crate) impersonation: Vec<Permit>,
    /// The webhook's grants that this request rests on.
    pub(crate) leases: Vec<Lease>,
    pub(crate) trail: Trail,
    /// Who is charged for what it stores.
    pub(crate) payer: Payer,
}

/// An object that a token dies with.
#[derive(Clone)]
pub(crate) struct Anchor {
    pub(crate) key: Key,
    pub(crate) uid: String,
}

impl Caller {
    fn new(identity: Identity, expires: Option<Timestamp>) -> Self {
        Self {
            identity: Arc::new(identity),
            expires,
            anchors: Vec::new(),
            proofs: Vec::new(),
            impersonation: Vec::new(),
            leases: Vec::new(),
            trail: Trail::default(),
            payer: Payer::default(),
        }
    }

    /// The server itself.
    pub(crate) fn server() -> Self {
        Self::new(Identity::new(SERVER, [group::MASTERS]), None)
    }

    /// Whether it is this server or one of its peers.
    pub(crate) fn is_a_server(&self) -> bool {
        self.identity.name == SERVER && self.identity.is_in(group::MASTERS)
    }

    /// The holder of a certificate whose chain the handshake has verified.
    pub(crate) fn certified(peer: Peer) -> Self {
        let Peer { subject, uid, serial, not_after } = peer;
        let identity = Identity { uid: uid.clone(), ..Identity::new(subject.name, subject.groups) };
        let node = identity.as_node().or(identity.as_invited());
        let enrolment = node.map(|node| Proof::Enrolment { node: node.to_owned(), uid });
        let proofs = enrolment.into_iter().chain([Proof::Certificate(serial)]).collect();
        Self { proofs, ..Self::new(identity, Some(not_after)) }
    }

    /// The nodes that may hold this credential, each with the uid of its Enrolment.
    pub(crate) fn enrolments(&self) -> impl Iterator<Item = (&str, &str)> {
        self.proofs.iter().filter_map(|proof| match proof {
            Proof::Enrolment { node, uid } => Some((node.as_str(), uid.as_str())),
            Proof::Certificate(_) => None,
        })
    }
}

/// A certificate comes before a token, as on stock. A bad token is refused, not taken for none.
pub(crate) fn authenticate(
    server: &Shared,
    peer: Option<Arc<Caller>>,
    headers: &HeaderMap,
) -> Result<Arc<Caller>> {
    let caller = match (peer, headers.get(header::AUTHORIZATION)) {
        (Some(peer), _) => peer,
        (None, None) => Arc::new(Caller::new(Identity::anonymous(), None)),
        (None, Some(authorization)) => {
            let token = authorization.to_str().ok().and_then(|value| value.trim().split_once(' '));
            let (_, token) =
                token.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or_else(
                    || ApiError::unauthorized("the Authorization header must carry a bearer token"),
                )?;
            Arc::new(match token.trim() {
                token if token.starts_with(authority::invitation::PREFIX) => {
                    invitation::verify(server, token)?
                }
                token => verify_token(server, token, &[AUDIENCE])?.0,
            })
        }
    };
    server.storage.vouch_for(&caller)?;
    Ok(caller)
}

/// An identity as a `UserInfo`.
pub(crate) fn user_info(identity: &Identity) -> Value {
    let mut info = json!({"username": identity.name, "groups": identity.groups});
    if !identity.uid.is_empty() {
        info["uid"] = json!(identity.uid);
    }
    if !identity.extra.is_empty() {
        info["extra"] = json!(identity.extra);
    }
    info
}
