//! `enrolments/NAME/certificate`: a node's first certificate, and each one after it.

use std::time::Duration;

use authority::Subject;
use authority::certificate::{Request, Side};
use jiff::Timestamp;
use objects::edit::Edit;
use objects::enrolment::{API_VERSION, ENROLMENTS, GROUP, REVOCATIONS, Revoked};
use objects::meta::Meta;
use policy::{Identity, Resource, group};
use serde_json::{Value, json};

use super::{end_of_invitation, endow};
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::storage::Current;
use crate::verbs::{in_seconds, stamp};

/// What every answer holds. By itself it is the answer to a `get`.
pub(crate) fn describe(call: &Call) -> Result<Value> {
    let enrolment = call.access.existing()?.document;
    let mut status =
        json!({"authority": call.server.authority.ca_pem(), "time": in_seconds(Timestamp::now())});
    if call.storage().with_policy(|state| state.is_kubelet(enrolment.name())) {
        let root = call.server.authority.kubelet_ca_pem().map_err(ApiError::internal)?;
        status["kubeletAuthority"] = root.into();
    }
    let metadata = json!({"name": enrolment.name(), "uid": enrolment.uid()});
    Ok(
        json!({"apiVersion": API_VERSION, "kind": "NodeCertificate", "metadata": metadata, "status": status}),
    )
}

pub(crate) async fn issue(call: &Call, asked: &Value) -> Result<Value> {
    if !call.access.caller().impersonation.is_empty() {
        let why = "a certificate would outlast the right to impersonate; ask under your own name";
        return Err(ApiError::forbidden(call.access.target(), why));
    }
    let request = Request::from_pem(asked.text("/spec/request").as_bytes());
    let request = request.map_err(ApiError::bad_request)?;
    let key = request.key_digest().map_err(ApiError::bad_request)?;
    let enrolment = loop {
        let enrolment = call.access.existing()?;
        // After the reading, so that a credential of an earlier life gets nothing of this one.
        call.access.check(None, Some(asked))?;
        if call.options.dry_run {
            return describe(call);
        }
        if settle_invitation(call, &enrolment, &key, asked.flag("/spec/kubelet")).await? {
            break enrolment.document;
        }
    };

    let name = Identity::node(enrolment.name()).name;
    let subject = Subject { name, groups: vec![group::NODES.to_owned()] };
    let request = request.enrolled(subject, enrolment.uid());
    let lifetime = Duration::from_secs(asked["spec"]["expirationSeconds"].as_u64().unwrap_or(0));
    let issued = call.server.authority.sign(&request, Side::Client, false, lifetime);
    let mut answer = describe(call)?;
    answer.set("/status/certificate", issued.map_err(ApiError::internal)?);
    Ok(answer)
}

/// Sees to it that the invitation, if there is one, is spent. It is false if another write got in
/// between. The key that spent it may ask again, since it may never have had the answer.
async fn settle_invitation(
    call: &Call,
    enrolment: &Current,
    key: &str,
    is_kubelet: bool,
) -> Result<bool> {
    if !enrolment.document.has("/spec/invitation") {
        return Ok(true);
    }
    let Some(end) = end_of_invitation(call.storage(), &enrolment.document) else {
        return spend(call, enrolment, key, is_kubelet).await;
    };
    match end.text("/spec/spentBy") {
        "" => Err(ApiError::unauthorized("the invitation has been withdrawn")),
        spender if spender != key && call.access.caller().identity.as_invited().is_some() => {
            Err(ApiError::unauthorized("the invitation has already been used, with another key"))
        }
        _ => Ok(true),
    }
}

/// The record's name can be taken once, so of two keys that race, one loses.
async fn spend(call: &Call, enrolment: &Current, key: &str, is_kubelet: bool) -> Result<bool> {
    let (storage, now, name) = (call.storage(), Timestamp::now(), enrolment.document.name());
    let mut record = Revoked::Invitation(enrolment.document.uid()).to_object(Some(name));
    record.set("/spec/spentBy", key);
    stamp(&mut record, now);
    let mut joined = enrolment.document.clone();
    joined.set("/status/joined", in_seconds(now));
    joined.set("/status/kubelet", is_kubelet.then_some(true));

    let records = storage.own("create", Resource::new(GROUP, REVOCATIONS))?;
    let enrolments = storage.own("update", Resource::new(GROUP, ENROLMENTS))?;
    let mut writes = vec![enrolments.approve(Some(enrolment), Some(&joined))?];
    // A Node that an administrator made beforehand is never registered, so it is endowed here.
    let nodes = storage.own("update", Resource::new("", "nodes").named(name))?;
    let node = nodes.current().map(|old| {
        let mut new = old.document.clone();
        endow(&mut new, &joined);
        (old, new)
    });
    if let Some((old, new)) = &node {
        writes.push(nodes.approve(Some(old), Some(new))?);
    }
    Ok(records.approve(None, Some(&record))?.commit_with(&writes, &[]).await?.is_some())
}
