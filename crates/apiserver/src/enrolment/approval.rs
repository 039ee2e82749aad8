//! Enrols a node when an administrator approves its certificate request.

use jiff::Timestamp;
use objects::edit::Edit;
use objects::enrolment::{self, ENROLMENTS, GROUP};
use objects::meta::Meta;
use policy::Resource;
use serde_json::{Value, json};

use crate::admission::applicant;
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::storage::{Access, Approved};
use crate::verbs::stamp;

/// The signers whose certificates authenticate a client.
const SIGNERS: [&str; 2] =
    ["kubernetes.io/kube-apiserver-client", "kubernetes.io/kube-apiserver-client-kubelet"];

/// An Enrolment to be stored in the approval's own transaction.
pub(crate) struct Newcomer {
    access: Access,
    enrolment: Value,
}

impl Newcomer {
    /// The node that a write enrols, if it does. A controller's approval never does.
    pub(crate) fn of(call: &Call, old: Option<&Value>, new: &Value) -> Result<Option<Self>> {
        let is_approval = call.served().is("certificates.k8s.io", "certificatesigningrequests")
            && new.condition_holds("Approved")
            && old.is_some_and(|old| !old.condition_holds("Approved"))
            && SIGNERS.contains(&new.text("/spec/signerName"));
        let Some(applicant) = is_approval.then(|| applicant(new)).flatten() else {
            return Ok(None);
        };
        let approver = &call.access.caller().identity;
        let is_controller =
            call.storage().with_policy(|state| state.controller(approver).is_some());
        let is_renewal = enrolment::of_request(new, &applicant.name) != new.uid();
        let Some(node) = applicant.as_node().filter(|_| !is_renewal && !is_controller) else {
            return Ok(None);
        };

        let mut enrolment = enrolment::object(node, json!({"certificateRequest": new.name()}));
        stamp(&mut enrolment, Timestamp::now());
        enrolment.set("/metadata/uid", new.uid());
        let access = call.storage().own("create", Resource::new(GROUP, ENROLMENTS))?;
        ApiError::unless_valid(access.served(), &enrolment, None, None)?;
        if access.get_named(node).is_some() {
            let why = format!(
                "node {node:?} is enrolled already; to replace it, first run `bulkhead revoke {node}`"
            );
            return Err(ApiError::forbidden(call.access.target(), why));
        }
        Ok(Some(Self { access, enrolment }))
    }

    pub(crate) fn approve(&self) -> Result<Approved<'_>> {
        self.access.approve(None, Some(&self.enrolment))
    }
}
