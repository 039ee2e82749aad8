//! The validating admission webhook: a permit's conditions, on the old and the new object.
//!
//! It makes the whole decision again, since on a managed cluster nothing has come before it.

use std::sync::Arc;

use objects::meta::Meta;
use policy::{Condition, Identity, NoObjects, Permit, Request, Resource};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::{Unavailable, faults_of_scope};
use crate::report::{Finding, NO_HERITAGE, NO_OBJECT, NO_SURE_ADDRESS};
use crate::{Guard, Mode, Verdict};

/// The `response` to an AdmissionReview's `request`.
pub(crate) async fn answer(guard: &Guard, asked: &Value) -> Result<Value, Unavailable> {
    let verdict = match guard.cluster.identify(identity(&asked["userInfo"])).await? {
        None => Verdict::Pass,
        Some((identity, held)) => guard.conclude(held, examine(guard, &identity, asked).await?),
    };
    Ok(response(asked, verdict, (403, "Forbidden")))
}

/// The same for anyone's write of a NodeScope, whose definition checks only its types.
pub(crate) fn validate(guard: &Guard, asked: &Value) -> Value {
    let verdict = match (faults_of_scope(&asked["object"]), guard.settings.mode) {
        (None, _) => Verdict::Pass,
        (Some(faults), Mode::Audit) => Verdict::Warn(format!("the NodeScope is invalid: {faults}")),
        (Some(faults), Mode::Enforce) => Verdict::Refuse(faults),
    };
    response(asked, verdict, (422, "Invalid"))
}

fn response(asked: &Value, verdict: Verdict, (code, reason): (u16, &str)) -> Value {
    let uid = &asked["uid"];
    match verdict {
        Verdict::Pass => json!({"uid": uid, "allowed": true}),
        Verdict::Warn(text) => json!({
            "uid": uid, "allowed": true, "warnings": [text], "auditAnnotations": {"finding": text},
        }),
        Verdict::Refuse(message) => json!({
            "uid": uid, "allowed": false,
            "status": {"code": code, "reason": reason, "message": message},
        }),
    }
}

async fn examine(
    guard: &Guard,
    identity: &Arc<Identity>,
    asked: &Value,
) -> Result<Option<Finding>, Unavailable> {
    let request = request(asked);
    // What is sent with these is a command, and not the object that it acts on.
    let is_command = asked["operation"] == "CONNECT"
        || matches!(asked.text("/subResource"), "eviction" | "token");
    let [old, new] =
        ["oldObject", "object"].map(|side| Some(&asked[side]).filter(|it| it.is_object()));
    let decision = guard.cluster.decide(identity, &request, |state, permit| {
        if is_command { Ok(()) } else { permit.check_write(state, &NoObjects, old, new) }
    });
    Ok(match decision.await? {
        Err(denial) => Some(denial.into()),
        Ok(permit) if is_command => unprovable(&permit, asked.text("/subResource")),
        Ok(_) => None,
    })
}

/// What a command's permit asks for, and stock cannot show.
fn unprovable(permit: &Permit, subresource: &str) -> Option<Finding> {
    let related = permit.conditions().iter().find(|it| matches!(it, Condition::Related(_)));
    let (condition, gap) = match (related, permit.open_condition()) {
        // The server would take its own credential to whichever address the node has reported. This
        // is not for the authorizer to refuse: a kubelet asks that about direct calls too.
        (Some(related), _) if subresource == "proxy" => (related, NO_SURE_ADDRESS),
        (_, Some(open @ Condition::InheritedToken)) => (open, NO_HERITAGE),
        (_, open) => (open?, NO_OBJECT),
    };
    Some(Finding::unprovable(permit, condition, gap))
}

fn identity(user: &Value) -> Identity {
    Identity {
        name: user.text("/username").to_owned(),
        uid: user.text("/uid").to_owned(),
        groups: user.texts("/groups").map(str::to_owned).collect(),
        extra: Deserialize::deserialize(&user["extra"]).unwrap_or_default(),
    }
}

/// Admission does not tell a patch from an update, and nor does any scope.
fn request(asked: &Value) -> Request {
    let subresource = asked.text("/subResource");
    let (verb, name) = match asked.text("/operation") {
        "UPDATE" => ("update", asked.text("/name")),
        // The members of a collection come one by one, each without its name.
        "DELETE" => ("delete", asked["oldObject"].name()),
        _ if subresource.is_empty() => ("create", ""),
        _ => ("create", asked.text("/name")),
    };
    let target = Resource::new(asked.text("/resource/group"), asked.text("/resource/resource"));
    let target = Resource { subresource: subresource.to_owned(), ..target };
    Request::new(verb, target.within(asked.text("/namespace")).named(name))
}
