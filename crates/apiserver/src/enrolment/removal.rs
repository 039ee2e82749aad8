//! Removes a revoked node: its Node, then its pods, and last its Enrolment.
//!
//! Its credentials ended with the Revocation itself. An Enrolment that is revoked and still there
//! is the note that this work is due, so it is finished after a crash or a restore, by any server,
//! and the name cannot enrol again until it is.

use std::iter;
use std::sync::Arc;

use futures::future::try_join_all;
use http::StatusCode;
use jiff::Timestamp;
use objects::edit::Edit;
use objects::enrolment::{ENROLMENTS, GROUP, REVOCATIONS};
use objects::meta::Meta;
use objects::pod;
use objects::selector::LabelSelector;
use policy::Resource;
use serde_json::{Value, json};

use super::{end_of_invitation, find};
use crate::commands::set_condition;
use crate::error::{ApiError, Result};
use crate::storage::{Current, Start, Storage};
use crate::verbs::{DeleteOptions, delete_one, in_seconds};

pub(crate) async fn follow(storage: &Arc<Storage>) -> Result<()> {
    let revocations = storage.own("watch", Resource::new(GROUP, REVOCATIONS))?;
    let mut watch = revocations.watch(LabelSelector::default(), Start::Now)?;
    loop {
        watch.next_changes()?;
        let due = storage.with_policy(|state| {
            let first = state.revoked_enrolments().next();
            first.map(|(node, uid)| (node.to_owned(), uid.to_owned()))
        });
        match due {
            Some((node, uid)) => remove(storage, &node, &uid).await?,
            None => watch.woken().await,
        }
    }
}

/// Makes one attempt. If a write loses a race, the Enrolment stays, and so brings on the next.
async fn remove(storage: &Arc<Storage>, name: &str, uid: &str) -> Result<()> {
    let nodes = storage.own("delete", Resource::new("", "nodes").named(name))?;
    let fields = format!("spec.nodeName={name}").parse().map_err(ApiError::internal)?;
    let node = nodes.current();
    let pods = storage.look_up_all(Resource { fields, ..Resource::new("", "pods") })?;
    // Read last: if it is still there, all of the above is from this life of the name.
    let Some(enrolment) = find(storage, name).filter(|found| found.document.uid() == uid) else {
        return Ok(());
    };
    if has_joined(storage, &enrolment.document) {
        // Finalizers cannot keep it, since its peers must let go of it now.
        if let Some(node) = &node {
            // The pods are listed again once no more can be scheduled to it.
            return nodes.approve(Some(node), None)?.commit().await.map(drop);
        }
        let evicted = try_join_all(pods.iter().map(|pod| evict(storage, pod))).await?;
        if evicted.contains(&false) {
            return Ok(());
        }
    }
    let enrolments = storage.own("delete", Resource::new(GROUP, ENROLMENTS))?;
    enrolments.approve(Some(&enrolment), None)?.commit().await.map(drop)
}

/// An invitation that was never spent leaves nothing: what bears its name is an administrator's.
fn has_joined(storage: &Arc<Storage>, enrolment: &Value) -> bool {
    !enrolment.has("/spec/invitation")
        || end_of_invitation(storage, enrolment).is_some_and(|end| end.has("/spec/spentBy"))
}

/// Ends a pod without its node's word, so that its controller replaces it. False if it lost a race.
async fn evict(storage: &Arc<Storage>, pod: &Current) -> Result<bool> {
    let old = &pod.document;
    let access = storage.own("delete", Resource::new("", "pods").within(old.namespace()))?;
    // A finalizer may keep the pod. It then holds no place, and grants nothing to a later node.
    if !pod::is_finished(old) {
        let mut failed = old.clone();
        failed.set("/status/phase", "Failed");
        let now = in_seconds(Timestamp::now());
        let disrupted = json!({
            "type": "DisruptionTarget", "status": "True", "reason": "NodeRevoked",
            "message": "Its node was revoked", "lastProbeTime": null, "lastTransitionTime": now,
        });
        set_condition(&mut failed, disrupted);
        if access.approve(Some(pod), Some(&failed))?.commit().await?.is_none() {
            return Ok(false);
        }
    }
    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": old.uid()}});
    match delete_one(&access, old.name(), &DeleteOptions::new(options, iter::empty())?).await {
        Err(error) if ![StatusCode::NOT_FOUND, StatusCode::CONFLICT].contains(&error.code) => {
            Err(error)
        }
        _ => Ok(true),
    }
}
