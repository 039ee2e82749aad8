//! The authorization webhook. It says "denied" or nothing, so RBAC still has to grant.

use std::sync::Arc;

use policy::{Attributes, Condition, Identity, Permit, Request, Resource, Target};
use serde_json::{Value, json};

use crate::cluster::{Found, Unavailable};
use crate::configuration::UNSCOPED_PATH;
use crate::report::{Finding, NO_HERITAGE, NO_OBJECT};
use crate::{Guard, Mode, Verdict};

/// Stock calls no admission webhook for these.
const NEVER_ADMITTED: &str = "admissionregistration.k8s.io";

/// What is left of a permit's conditions once the request's own name and selectors have spoken.
#[derive(Debug, PartialEq)]
enum Rest {
    Nothing,
    /// The named object must be the node's.
    Read,
    /// Admission has the last word, but a patch can probe an object before that is asked.
    Write,
    /// Stock offers no place to check it, for this reason.
    Gap(&'static str),
}

/// The `status` of a SubjectAccessReview.
pub(crate) async fn answer(guard: &Guard, spec: &Value) -> Result<Value, Unavailable> {
    let Attributes { request, version } = Attributes::read(spec);
    let verdict = match guard.cluster.identify(Identity::of_review(spec)).await? {
        None => Verdict::Pass,
        Some((_, held)) if is_probe(&request) => match guard.settings.mode.min(held) {
            Mode::Audit => Verdict::Pass,
            Mode::Enforce => Verdict::Refuse("the caller is node-scoped".to_owned()),
        },
        Some((identity, held)) => {
            guard.conclude(held, examine(guard, &identity, &request, version).await?)
        }
    };
    Ok(match verdict {
        Verdict::Pass => json!({"allowed": false}),
        Verdict::Warn(reason) => json!({"allowed": false, "reason": reason}),
        Verdict::Refuse(reason) => json!({"allowed": false, "denied": true, "reason": reason}),
    })
}

fn is_probe(request: &Request) -> bool {
    matches!(&request.target, Target::Path(path) if path == UNSCOPED_PATH)
}

async fn examine(
    guard: &Guard,
    identity: &Arc<Identity>,
    request: &Request,
    version: &str,
) -> Result<Option<Finding>, Unavailable> {
    let permit = match guard.cluster.decide(identity, request, |_, _| Ok(())).await? {
        Ok(permit) => permit,
        Err(denial) => return Ok(Some(denial.into())),
    };
    let (Some(condition), Some(target)) = (permit.open_condition(), request.resource()) else {
        return Ok(None);
    };
    let unprovable = |gap| Some(Finding::unprovable(&permit, condition, gap));
    let is_write = match rest(&permit, target) {
        Rest::Nothing => return Ok(None),
        Rest::Gap(gap) => return Ok(unprovable(gap)),
        rest => rest == Rest::Write,
    };
    Ok(match guard.cluster.look_up(identity, target, version).await? {
        Found::Object(object) if guard.cluster.admits(&permit, &object) => None,
        Found::Nothing if is_write => None,
        // Many agents create their object only after a 404. Any other name could be taken by
        // another node's object before the server reads it.
        Found::Nothing if request.verb == "get" && permit.node_in("metadata.name").is_some() => {
            None
        }
        Found::Object(_) | Found::Nothing => unprovable("that is so of no object of that name"),
        Found::Forbidden => unprovable(
            "the guard may not read it to find out; grant get to the guard in a ClusterRole with \
             the label bulkhead.dev/aggregate-to-guard=true",
        ),
    })
}

/// For a permit that has an open condition.
fn rest(permit: &Permit, target: &Resource) -> Rest {
    let is_named = !target.name.is_empty();
    match permit.request().verb.as_str() {
        _ if permit.conditions().contains(&Condition::InheritedToken) => Rest::Gap(NO_HERITAGE),
        _ if target.group == NEVER_ADMITTED || target.is_stream() => Rest::Gap(NO_OBJECT),
        // Events cannot be narrowed, so the request has selected those about the node or its pod.
        "list" | "watch" | "deletecollection" if is_event(target) => Rest::Nothing,
        "get" | "list" | "watch" if is_named => Rest::Read,
        "list" | "watch" | "deletecollection" => Rest::Gap(
            "only a Bulkhead server can narrow; select the node's objects, or use Cluster",
        ),
        "create" if is_named || target.subresource.is_empty() => Rest::Nothing,
        "update" | "patch" | "delete" if is_named => match permit.concealment() {
            Some(_) => Rest::Write,
            None => Rest::Nothing,
        },
        _ => Rest::Gap(NO_OBJECT),
    }
}

fn is_event(target: &Resource) -> bool {
    target.resource == "events" && matches!(target.group.as_str(), "" | "events.k8s.io")
}
