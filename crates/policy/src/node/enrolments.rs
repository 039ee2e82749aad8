//! Which credentials still count.

use std::collections::{HashMap, HashSet};

use objects::enrolment::{NODE_REVOKED, Revoked};
use objects::meta::Meta;
use serde_json::Value;

use crate::{Narrowed, State};

/// Something that a credential rests on, besides its signature.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Proof {
    /// A client certificate, by its serial number.
    Certificate(String),
    /// One life of a node. Its certificates, its invitation and its pods' tokens name the uid.
    Enrolment { node: String, uid: String },
}

/// Why a credential does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Lapse {
    #[error("the client certificate has been revoked")]
    CertificateRevoked,
    #[error("{NODE_REVOKED}; it needs a new invitation")]
    NodeRevoked,
    #[error("the credential belongs to no enrolment of its node; the node needs an invitation")]
    NotEnrolled,
}

#[derive(Debug, Default)]
pub(crate) struct Enrolments {
    by_node: HashMap<String, Enrolment>,
    revoked_uids: HashSet<String>,
    revoked_serials: HashSet<String>,
}

#[derive(Debug)]
pub(super) struct Enrolment {
    uid: String,
    is_kubelet: bool,
    /// What the node's object gets when it registers.
    pub(super) labels: Vec<(String, Value)>,
    pub(super) taints: Vec<Value>,
}

impl Enrolments {
    pub(super) fn set(&mut self, node: &str, object: Option<&Value>) -> Narrowed {
        let old = self.by_node.remove(node);
        if let Some(object) = object {
            let labels = object.entries("/spec/labels").map(|(k, v)| (k.clone(), v.clone()));
            let enrolment = Enrolment {
                uid: object.uid().to_owned(),
                is_kubelet: object.flag("/status/kubelet")
                    || object.has("/spec/certificateRequest"),
                labels: labels.collect(),
                taints: object.items("/spec/taints").to_vec(),
            };
            self.by_node.insert(node.to_owned(), enrolment);
        }
        // Its pods' tokens end too, and their streams are not known by node.
        let has_ended = old.is_some_and(|old| object.is_none_or(|new| new.uid() != old.uid));
        if has_ended { Narrowed::Anyone } else { Narrowed::Nobody }
    }

    /// Notes the Revocation of this name. None is ever taken back.
    pub(super) fn revoke(&mut self, name: &str) -> Narrowed {
        match Revoked::parse(name) {
            Some(Revoked::Enrolment(uid)) => self.revoked_uids.insert(uid.to_owned()),
            Some(Revoked::Certificate(serial)) => self.revoked_serials.insert(serial.to_owned()),
            Some(Revoked::Invitation(_)) | None => return Narrowed::Nobody,
        };
        Narrowed::Anyone
    }

    pub(super) fn of(&self, node: &str) -> Option<&Enrolment> {
        self.by_node.get(node)
    }
}

impl State {
    /// Checks that a credential which rests on `proof` still counts.
    pub fn vouch(&self, proof: &Proof) -> Result<(), Lapse> {
        let Enrolments { revoked_uids, revoked_serials, .. } = &self.nodes.enrolments;
        match proof {
            Proof::Certificate(serial) if revoked_serials.contains(serial) => {
                Err(Lapse::CertificateRevoked)
            }
            Proof::Enrolment { uid, .. } if revoked_uids.contains(uid) => Err(Lapse::NodeRevoked),
            Proof::Enrolment { node, uid } if self.enrolment_of(node) != Some(uid) => {
                Err(Lapse::NotEnrolled)
            }
            _ => Ok(()),
        }
    }

    /// The uid of a node's Enrolment, also of one that is revoked and not yet removed.
    pub fn enrolment_of(&self, node: &str) -> Option<&str> {
        Some(&self.nodes.enrolments.of(node)?.uid)
    }

    /// Whether a node runs a stock kubelet: it said so as it joined, or came by a certificate request.
    pub fn is_kubelet(&self, node: &str) -> bool {
        self.nodes.enrolments.of(node).is_some_and(|enrolment| enrolment.is_kubelet)
    }

    /// The name and uid of each Enrolment that is revoked and not yet removed.
    pub fn revoked_enrolments(&self) -> impl Iterator<Item = (&str, &str)> {
        let Enrolments { by_node, revoked_uids, .. } = &self.nodes.enrolments;
        let all = by_node.iter().map(|(node, enrolment)| (&**node, &*enrolment.uid));
        all.filter(|(_, uid)| revoked_uids.contains(*uid))
    }
}
