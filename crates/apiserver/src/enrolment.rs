//! A node's life in the cluster, from its Enrolment to its Revocation.
//!
//! Both are stored objects, and the policy index reads them from the feed: a credential counts, or
//! has stopped counting, on every server at the same revision. These modules do the rest.
//!
//! - [`certificate`] issues a node's certificates, and spends its invitation.
//! - [`approval`] enrols a node whose certificate request an administrator approves.
//! - [`removal`] clears away what a revoked node leaves.

pub(crate) mod approval;
pub(crate) mod certificate;
pub(crate) mod removal;

use std::sync::Arc;

use objects::edit::Edit;
use objects::enrolment::{API_VERSION, ENROLMENTS, GROUP, REVOCATIONS, Revoked};
use objects::meta::Meta;
use objects::placement::Taint;
use policy::Resource;
use serde_json::{Value, json};

use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::storage::{Current, Key, Storage};

/// Whether a store's entry must be carried into any older state that is restored over it.
///
/// Such entries never change and are never deleted, so merging is adding those that are missing.
/// No revoked node, revoked certificate or spent invitation then counts again.
pub fn outlives_restore(key: &[u8]) -> bool {
    Key::parse(key).is_some_and(|key| key.group_and_resource() == (GROUP, REVOCATIONS))
}

pub(crate) fn find(storage: &Arc<Storage>, node: &str) -> Option<Current> {
    storage.look_up(Resource::new(GROUP, ENROLMENTS).named(node))
}

/// The record that an Enrolment's invitation was spent or withdrawn.
fn end_of_invitation(storage: &Arc<Storage>, enrolment: &Value) -> Option<Value> {
    let name = Revoked::Invitation(enrolment.uid()).to_string();
    Some(storage.look_up(Resource::new(GROUP, REVOCATIONS).named(&name))?.document)
}

/// Gives a Node its Enrolment's labels and taints, so that it cannot shed them by registering anew.
pub(crate) fn endow(node: &mut Value, enrolment: &Value) {
    for (key, value) in enrolment.entries("/spec/labels") {
        node.make("/metadata/labels")[key] = value.clone();
    }
    for taint in enrolment.items("/spec/taints") {
        node.retain("/spec/taints", |own| !Taint::read(own).is_like(&Taint::read(taint)));
        node.push("/spec/taints", taint.clone());
    }
}

/// The Secrets to rotate because of the Revocation that the request names.
pub(crate) fn exposure(call: &Call) -> Result<Value> {
    let revocation = call.access.existing()?.document;
    let Some(Revoked::Enrolment(uid)) = Revoked::parse(revocation.name()) else {
        return Err(ApiError::bad_request(
            "Secrets are recorded for nodes alone; name an enrolment's revocation",
        ));
    };
    let secrets = call.storage().secrets_held_by(uid);
    let secrets = secrets.iter().map(|it| json!({"namespace": it.namespace(), "name": it.name()}));
    Ok(json!({
        "apiVersion": API_VERSION,
        "kind": "SecretExposure",
        "metadata": {"name": revocation.name()},
        "secrets": Value::from_iter(secrets),
    }))
}
