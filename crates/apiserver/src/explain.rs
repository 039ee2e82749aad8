//! What `bulkhead can-i` and `who-can` ask: decisions with their reasons.
//!
//! Callers have their own rights explained by a `SelfSubjectAccessReview` with `?explain=true`.
//! Anything about others goes to one of the two paths here, which by default only administrators
//! may post to.

mod holders;

use std::sync::Arc;

use http::{Response, StatusCode};
use objects::enrolment::ENROLMENTS;
use objects::kind::OWN_GROUP;
use objects::meta::Meta;
use policy::explanation::Explanation;
use policy::rbac::Subject;
use policy::{Attributes, Denial, Identity, Permit, Request, Resource, Target};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::authentication::{Caller, assumed};
use crate::authorization::{self, UNANSWERED};
use crate::error::{ApiError, Result};
use crate::reply::{self, Body};
use crate::server::Shared;
use crate::storage::Storage;

const CAN_I: &str = "/bulkhead/v1/can-i";
const WHO_CAN: &str = "/bulkhead/v1/who-can";

const NOT_ENROLLED: &str = "no such node is enrolled, so no certificate has its rights now";

pub(crate) fn is_asked_for(request: &Request) -> bool {
    matches!(&request.target, Target::Path(path) if path == CAN_I || path == WHO_CAN)
}

pub(crate) async fn serve(
    server: &Shared,
    caller: &Caller,
    permit: &Permit,
    body: &[u8],
) -> Result<Response<Body>> {
    let Request { verb, target, .. } = permit.request();
    if verb != "post" {
        return Err(ApiError::no_method(verb));
    }
    let body: Value = serde_json::from_slice(body)
        .map_err(|error| ApiError::bad_request(format!("the body is not JSON: {error}")))?;
    if body.has("/resourceAttributes") == body.has("/nonResourceAttributes") {
        return Err(ApiError::bad_request("give resourceAttributes or nonResourceAttributes"));
    }
    let answer = match target {
        Target::Path(path) if path == CAN_I => json!(of_another(server, &body).await?),
        _ => holders::who_can(server, Attributes::read(&body).request).await?,
    };
    // Both the body and the answer can take a while.
    server.storage.confirm(caller, permit)?;
    Ok(reply::json(StatusCode::OK, &answer))
}

/// Explains the caller's own right. It says nothing that they could not find out by trying.
pub(crate) async fn of_self(
    server: &Shared,
    identity: &Arc<Identity>,
    spec: &Value,
) -> Explanation {
    let subject = match identity.as_node() {
        Some(name) => Subject::Node { name: name.to_owned() },
        None => Subject::user(&identity.name),
    };
    explain(server, subject, identity, spec).await
}

async fn of_another(server: &Shared, body: &Value) -> Result<Explanation> {
    let subject = Subject::deserialize(body.at("/subject"))
        .map_err(|error| ApiError::bad_request(format!("subject is invalid: {error}")))?;
    let groups = body.texts("/groups").map(str::to_owned).collect();
    let identity = match &subject {
        Subject::User { name } => assumed(name.clone(), groups),
        Subject::ServiceAccount { namespace, name } => {
            assumed(Identity::service_account(namespace, name).name, groups)
        }
        Subject::Group { name } => Identity::new("", [name]),
        Subject::Node { name } => Identity::node(name),
        Subject::Pod { namespace, name } => {
            let pod = Resource::new("", "pods").within(namespace).named(name);
            Identity::of_pod(&server.storage.own("get", pod)?.existing()?.document)
        }
    };
    let mut explanation = explain(server, subject, &Arc::new(identity), body).await;
    if let Subject::Node { name } = &explanation.subject {
        let enrolment = Resource::new(OWN_GROUP, ENROLMENTS).named(name);
        if server.storage.look_up(enrolment).is_none() {
            explanation.notes.push(NOT_ENROLLED.to_owned());
        }
        if !explanation.allowed {
            let elsewhere =
                holders::link_elsewhere(&server.storage, Attributes::read(body).request)?;
            explanation.nearest_miss = elsewhere.or(explanation.nearest_miss);
        }
    }
    Ok(explanation)
}

async fn explain(
    server: &Shared,
    subject: Subject,
    identity: &Arc<Identity>,
    spec: &Value,
) -> Explanation {
    let Attributes { request, version } = Attributes::read(spec);
    let decision = authorization::decide(server, identity, request, version).await;
    let outcome = decision.outcome.and_then(|permit| try_on_object(&server.storage, permit));
    let mut explanation =
        server.storage.with_policy(|state| Explanation::of(state, subject, &outcome));
    explanation.notes.extend(decision.is_unanswered.then(|| UNANSWERED.to_owned()));
    explanation
}

/// A request for one object finds it only if the permit's conditions admit it. This looks, as the
/// request would, and like the request cannot tell a hidden object from an absent one.
fn try_on_object(storage: &Arc<Storage>, permit: Permit) -> Result<Permit, Denial> {
    let Request { verb, target: Target::Resource(target), .. } = permit.request() else {
        return Ok(permit);
    };
    let needs_one = matches!(verb.as_str(), "get" | "delete") && !target.name.is_empty();
    let Some(hidden) = permit.concealment().filter(|_| needs_one) else { return Ok(permit) };
    let catalog = storage.catalog();
    let kind = catalog.kinds().find(|kind| kind.is(&target.group, &target.resource));
    let access = kind.and_then(|kind| {
        storage.open(Arc::new(Caller::server()), permit.clone(), &kind.version).ok()
    });
    access.and_then(|access| access.get()).map(|_| permit).ok_or(hidden)
}
