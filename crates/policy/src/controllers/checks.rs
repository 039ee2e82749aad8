//! The conditions on controllers' writes that depend on other objects.

use objects::meta::Meta;
use objects::{aggregation, children, placement, token_secret};
use serde_json::Value;

use super::NAMESPACE;
use crate::{Condition, Objects, Request, State, rbac, secrets};

pub(crate) fn check_child(objects: &dyn Objects, owner: &str, child: &Value) -> Result<(), String> {
    children::check(owner, child, &|group, resource, name| {
        objects.get(group, resource, child.namespace(), name)
    })
}

pub(crate) fn check_placement(objects: &dyn Objects, pod: &Value) -> Result<(), String> {
    let node =
        objects.get("", "nodes", "", pod.text("/spec/nodeName")).ok_or("there is no such node")?;
    placement::check(pod, &node)
}

pub(crate) fn check_aggregation(objects: &dyn Objects, role: &Value) -> Result<(), String> {
    if !role.has("/aggregationRule") {
        return Err("the role is not an aggregated one".to_owned());
    }
    let union = aggregation::rules(role, &objects.all(rbac::GROUP, "clusterroles"));
    if role.items("/rules") == union { Ok(()) } else { Err("they are not".to_owned()) }
}

pub(crate) fn check_token(
    condition: &Condition,
    state: &State,
    objects: &dyn Objects,
    request: &Request,
    token_request: &Value,
) -> Result<(), String> {
    let account = request.resource().ok_or("the request names no account")?;
    if account.namespace == NAMESPACE && state.controllers.contains(&account.name) {
        return Err("the account is a controller's".to_owned());
    }
    if !token_request.items("/spec/audiences").is_empty() {
        return Err("it names an audience".to_owned());
    }
    let bound = token_request.at("/spec/boundObjectRef");
    let asks_for_it = |secret: &Value| match condition {
        Condition::TokenForKubeconfig => {
            secrets::asks_for_kubeconfig(secret, &account.name, token_request)
        }
        _ => {
            secret.text("/type") == token_secret::TYPE
                && secret.annotation(token_secret::ACCOUNT_NAME) == Some(&account.name)
        }
    };
    let secret = objects.get("", "secrets", &account.namespace, bound.text("/name"));
    if bound.text("/kind") == "Secret" && secret.is_some_and(|secret| asks_for_it(&secret)) {
        Ok(())
    } else {
        Err("spec.boundObjectRef names no such Secret".to_owned())
    }
}
