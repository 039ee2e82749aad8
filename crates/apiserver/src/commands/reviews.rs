//! Questions about identity and access, answered by the code that decides real requests.

use std::sync::Arc;

use objects::meta::Meta;
use policy::{Attributes, Grant, Identity, Request, Resource, rbac};
use serde_json::{Value, json};

use crate::authentication::{AUDIENCE, user_info, verify_token};
use crate::authorization::{UNANSWERED, decide};
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::explain;

pub(super) async fn answer(call: &Call, mut review: Value) -> Result<Value> {
    let (spec, caller) = (&review["spec"], &call.access.caller().identity);
    review["status"] = match review.text("/kind") {
        "SelfSubjectReview" => json!({"userInfo": user_info(caller)}),
        "TokenReview" => token(call, spec)?,
        "SelfSubjectRulesReview" => rules(call, spec.text("/namespace"))?,
        "SelfSubjectAccessReview" => access(call, caller, spec).await,
        "SubjectAccessReview" | "LocalSubjectAccessReview" => {
            access(call, &Arc::new(Identity::of_review(spec)), spec).await
        }
        _ => return Err(ApiError::no_method(call.verb())),
    };
    if review.text("/kind") == "SelfSubjectAccessReview" && call.query.flag("explain") {
        review["explanation"] =
            json!(explain::of_self(&call.server, caller, &review["spec"]).await);
    }
    Ok(review)
}

fn token(call: &Call, spec: &Value) -> Result<Value> {
    if spec.text("/token").is_empty() {
        return Err(ApiError::bad_request("a TokenReview needs spec.token"));
    }
    let mut wanted: Vec<_> = spec.texts("/audiences").collect();
    if wanted.is_empty() {
        wanted.push(AUDIENCE);
    }
    let verified = verify_token(&call.server, spec.text("/token"), &wanted)
        .and_then(|verified| call.storage().vouch_for(&verified.0).map(|()| verified));
    Ok(match verified {
        Ok((caller, audiences)) => {
            json!({"authenticated": true, "user": user_info(&caller.identity), "audiences": audiences})
        }
        Err(error) => json!({"user": {}, "error": error.to_string()}),
    })
}

fn rules(call: &Call, namespace: &str) -> Result<Value> {
    if namespace.is_empty() {
        return Err(ApiError::bad_request("a SelfSubjectRulesReview needs spec.namespace"));
    }
    let identity = &call.access.caller().identity;
    Ok(call.storage().with_policy(|state| {
        let rules = rbac::rules_of(state, identity, namespace);
        let (resources, paths): (Vec<_>, Vec<_>) = rules.partition(|rule| rule.paths.is_empty());
        let beyond_roles = [
            (identity.as_node().is_some(), "a node's rights depend on its pods"),
            (state.is_scoped(identity), "a NodeScope subtracts from these rules"),
            (
                state.controller(identity).is_some(),
                "a controller's bounds subtract from these rules",
            ),
            (call.server.webhook.is_some(), "the authorization webhook may add to these rules"),
        ];
        let mut status =
            json!({"resourceRules": resources, "nonResourceRules": paths, "incomplete": false});
        if let Some((_, why)) = beyond_roles.into_iter().find(|(applies, _)| *applies) {
            status["incomplete"] = true.into();
            status["evaluationError"] = format!("{why}; ask about single requests").into();
        }
        status
    }))
}

async fn access(call: &Call, identity: &Arc<Identity>, spec: &Value) -> Value {
    let Attributes { request, version } = Attributes::read(spec);
    if let Some(target) = may_be_a_command(call, &request) {
        let answer = verdict(call, identity, Request::new("create", target.clone()), version).await;
        if !answer.flag("/allowed") {
            return answer;
        }
    }
    verdict(call, identity, request, version).await
}

/// A kubelet asks about `get nodes/proxy` for an exec over WebSocket too, which needs `create`.
fn may_be_a_command<'a>(call: &Call, request: &'a Request) -> Option<&'a Resource> {
    let is_proxy =
        |it: &&Resource| [&it.group, &it.resource, &it.subresource] == ["", "nodes", "proxy"];
    let is_from_node = call.access.caller().identity.as_node().is_some();
    request.resource().filter(is_proxy).filter(|_| is_from_node && request.verb == "get")
}

async fn verdict(call: &Call, identity: &Arc<Identity>, request: Request, version: &str) -> Value {
    let decision = decide(&call.server, identity, request, version).await;
    match decision.outcome {
        Err(_) if decision.is_unanswered => {
            json!({"allowed": false, "evaluationError": UNANSWERED})
        }
        Ok(permit) => match permit.open_condition() {
            None => json!({"allowed": true, "reason": reason(permit.grant())}),
            Some(condition) => {
                json!({"allowed": false, "reason": format!("allowed only if {condition}")})
            }
        },
        // kubectl prints a reason after its "no", and scripts compare that word alone.
        Err(denial) if denial.refusal == policy::Refusal::NoGrant => json!({"allowed": false}),
        Err(denial) => json!({"allowed": false, "reason": denial.refusal.to_string()}),
    }
}

/// The right to review others' access is no right to learn the names of their pods.
fn reason(grant: &Grant) -> String {
    if let Grant::UsedByPod(_) = grant { &Grant::Node } else { grant }.to_string()
}
