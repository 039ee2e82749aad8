//! The names by which server, policy, signer and commands speak of enrolment and revocation.
//!
//! An Enrolment is one life of a node, and its uid is in every credential that the node gets. A
//! Revocation ends a credential for good. Its name alone says which, so the revocations of two
//! states merge as a union of names.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::meta::Meta;

pub use crate::kind::OWN_GROUP as GROUP;
pub const API_VERSION: &str = "bulkhead.dev/v1";
pub const ENROLMENTS: &str = "enrolments";
pub const REVOCATIONS: &str = "revocations";

/// How the 401 for a revoked node begins. An agent that reads it stops its pods.
pub const NODE_REVOKED: &str = "the node has been revoked";

/// In the 403 for an address that a node may not have. An agent that reads it does without.
pub const OWN_ADDRESSES: &str = "the node's addresses are its own";

/// An agent names this among its TLS protocols, though it is never chosen. It proves nothing, and
/// only lets other callers' handshakes pass the thousands that follow a restart.
pub const AGENT_MARK: &[u8] = b"bulkhead-agent";

/// What a Revocation ends. It prints as that object's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Revoked<'a> {
    /// The Enrolment with this uid.
    Enrolment(&'a str),
    /// The invitation of the Enrolment with this uid, which was spent or withdrawn.
    Invitation(&'a str),
    /// The client certificate with this serial number.
    Certificate(&'a str),
}

impl<'a> Revoked<'a> {
    /// Reads a Revocation's name. There is one spelling of each, so none can silently miss.
    pub fn parse(name: &'a str) -> Option<Self> {
        let is_hex = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let is_uid = |id: &str| id.len() == 36 && id.bytes().all(|b| b == b'-' || is_hex(b));
        let is_serial = |id: &str| (1..=40).contains(&id.len()) && id.bytes().all(is_hex);
        match name.split_once('-')? {
            ("enrolment", uid) if is_uid(uid) => Some(Self::Enrolment(uid)),
            ("invitation", uid) if is_uid(uid) => Some(Self::Invitation(uid)),
            ("certificate", serial) if is_serial(serial) && !serial.starts_with('0') => {
                Some(Self::Certificate(serial))
            }
            _ => None,
        }
    }

    /// The Revocation, with the node that it concerns, if any.
    pub fn to_object(self, node: Option<&str>) -> Value {
        let spec = node.map_or(json!({}), |node| json!({"node": node}));
        let metadata = json!({"name": self.to_string()});
        json!({"apiVersion": API_VERSION, "kind": "Revocation", "metadata": metadata, "spec": spec})
    }
}

impl fmt::Display for Revoked<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Enrolment(uid) => write!(f, "enrolment-{uid}"),
            Self::Invitation(uid) => write!(f, "invitation-{uid}"),
            Self::Certificate(serial) => write!(f, "certificate-{serial}"),
        }
    }
}

/// An Enrolment of `node`.
pub fn object(node: &str, spec: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "Enrolment", "metadata": {"name": node}, "spec": spec})
}

/// When an Enrolment's invitation expires, if it has one.
pub fn invitation_deadline(enrolment: &Value) -> Option<Timestamp> {
    let life = SignedDuration::from_secs(enrolment.integer("/spec/invitation/expirationSeconds")?);
    enrolment.time("/metadata/creationTimestamp")?.checked_add(life).ok()
}

/// The uid of the Enrolment that a certificate request for the user `applicant` belongs to.
///
/// A node that asks for its own name stays in the one that it had when it asked, revoked or not.
/// Any other request begins one, which takes the request's uid when an administrator approves it.
pub fn of_request<'a>(request: &'a Value, applicant: &str) -> &'a str {
    if request["spec"]["username"] == applicant { request.text("/spec/uid") } else { request.uid() }
}
