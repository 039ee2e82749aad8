//! Issues a service account token, which may be bound to a pod, a Secret or a node.

use std::collections::BTreeMap;

use authority::token::{Bound, Claims, Reference, Scope};
use jiff::{SignedDuration, Timestamp};
use objects::edit::Edit;
use objects::meta::Meta;
use objects::node_scope;
use policy::{Heritage, Resource};
use serde_json::{Value, json};

use crate::authentication::AUDIENCE;
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::verbs::in_seconds;

pub(super) fn issue(call: &Call, mut request: Value) -> Result<Value> {
    // The policy knows the API server's audience as none.
    if !call.access.permit().bounds().is_empty()
        && request["spec"]["audiences"] == json!([AUDIENCE])
    {
        request.remove("/spec/audiences");
    }
    // Nothing is stored, but the conditions are those of a write.
    call.access.check(None, Some(&request))?;
    let account = call.access.existing()?.document;
    if !["", account.uid()].contains(&request.uid()) {
        return Err(ApiError::conflict(call.access.target(), "the account now has another uid"));
    }
    let bound = match Heritage::of(call.access.permit(), &request) {
        Some(heritage) => inherit(call, &account, &heritage)?,
        None => bond(call, &account, &request["spec"]["boundObjectRef"])?,
    };

    if request.items("/spec/audiences").is_empty() {
        request.set("/spec/audiences", json!([AUDIENCE]));
    }
    let lifetime = request
        .integer("/spec/expirationSeconds")
        .into_iter()
        .chain(call.access.permit().longest_token())
        .min();
    let now = Timestamp::now();
    let expires = now
        .checked_add(SignedDuration::from_secs(lifetime.unwrap_or(0)))
        .map_err(ApiError::bad_request)?;
    let audiences = request.texts("/spec/audiences").map(str::to_owned).collect();
    let mut claims = Claims::new(bound, audiences, uuid::Uuid::new_v4().to_string(), now, expires);
    claims.enrolments = holders(call, &claims.kubernetes);
    // A node that was revoked just now must not get a token of no enrolment, or of the next.
    call.access.confirm()?;
    let token = if call.options.dry_run {
        String::new()
    } else {
        call.server.authority.sign_token(&claims).map_err(ApiError::internal)?
    };

    request.set("/metadata/name", account.name());
    request.set("/metadata/uid", account.uid());
    request.set("/metadata/creationTimestamp", in_seconds(now));
    request.set("/spec/expirationSeconds", lifetime);
    request["status"] = json!({"token": token, "expirationTimestamp": in_seconds(expires)});
    Ok(request)
}

/// The node that a token is for, and those that it is sent to, by the uids of their Enrolments.
/// Without the latter, a pod that may mint tokens could lay in some that outlive its node.
fn holders(call: &Call, bound: &Bound) -> BTreeMap<String, String> {
    call.storage().with_policy(|state| {
        let own = bound.node.as_ref().map(|node| node.name.as_str());
        let own = own.and_then(|node| Some((node, state.enrolment_of(node)?)));
        let all = own.into_iter().chain(call.access.caller().enrolments());
        all.map(|(node, uid)| (node.to_owned(), uid.to_owned())).collect()
    })
}

fn reference(object: &Value) -> Reference {
    Reference { name: object.name().to_owned(), uid: object.uid().to_owned() }
}

fn scope_of(account: &Value) -> Scope {
    Scope { namespace: account.namespace().to_owned(), serviceaccount: reference(account) }
}

/// Binds a token for `account` as the scoped caller's own is bound.
fn inherit(call: &Call, account: &Value, heritage: &Heritage) -> Result<Bound> {
    let origin = Resource::new("", "serviceaccounts").within(heritage.namespace);
    let origin = call.storage().own("get", origin.named(heritage.account))?.existing()?.document;
    let asked = match heritage.pod {
        Some((name, uid)) => json!({"kind": "Pod", "name": name, "uid": uid}),
        None => json!({"kind": "Node", "name": heritage.node}),
    };
    Ok(Bound {
        namespace: account.namespace().to_owned(),
        serviceaccount: reference(account),
        scope: Some(scope_of(&origin)),
        ..bond(call, &origin, &asked)?
    })
}

fn bond(call: &Call, account: &Value, asked: &Value) -> Result<Bound> {
    let namespace = account.namespace();
    let find = |resource, namespace| {
        let access = call
            .storage()
            .own("get", Resource::new("", resource).within(namespace).named(asked.text("/name")))?;
        let object = access.existing()?.document;
        if ["", object.uid()].contains(&asked.text("/uid")) {
            Ok(object)
        } else {
            Err(ApiError::conflict(
                access.target(),
                "it has another uid than the token was to be bound to",
            ))
        }
    };

    let mut bound = Bound {
        namespace: namespace.to_owned(),
        serviceaccount: reference(account),
        ..Bound::default()
    };
    match (asked.text("/apiVersion"), asked.text("/kind")) {
        _ if asked.is_null() => {}
        ("" | "v1", "Pod") => {
            let pod = find("pods", namespace)?;
            if pod.text("/spec/serviceAccountName") != account.name() {
                return Err(ApiError::bad_request(format!(
                    "pod {:?} runs as another service account",
                    pod.name()
                )));
            }
            bound.pod = Some(reference(&pod));
            bound.scope = node_scope::is_marked(&pod).then(|| scope_of(account));
            bound.node =
                Some(pod.text("/spec/nodeName")).filter(|name| !name.is_empty()).map(|name| {
                    let node = call.storage().look_up(Resource::new("", "nodes").named(name));
                    Reference {
                        name: name.to_owned(),
                        uid: node.map(|node| node.document.uid().to_owned()).unwrap_or_default(),
                    }
                });
        }
        ("" | "v1", "Secret") => bound.secret = Some(reference(&find("secrets", namespace)?)),
        ("" | "v1", "Node") => bound.node = Some(reference(&find("nodes", "")?)),
        _ => {
            return Err(ApiError::bad_request("a token can be bound to a Pod, a Secret or a Node"));
        }
    }
    Ok(bound)
}
