//! The variable `authorizer`: what the caller may do, as an access review would answer.
//!
//! A question is a map that each method adds to, until `check` turns it into an answer.

use std::collections::HashMap;
use std::sync::Arc;

use cel::extractors::This;
use cel::objects::Key;
use cel::{Context, ExecutionError, ResolveResult, Value as Cel};
use objects::meta::Meta;
use policy::{Attributes, Identity};
use serde_json::{Value, json};

use super::{meter, to_cel};
use crate::storage::Storage;

const PARTS: [&str; 8] = [
    "group",
    "resource",
    "subresource",
    "namespace",
    "name",
    "path",
    "fieldSelector",
    "labelSelector",
];
const ANSWERS: [&str; 4] = ["allowed", "reason", "errored", "error"];

/// What a decision costs on the meter.
const CHECK_UNITS: usize = 10_000;

type Text = Arc<String>;

pub(super) fn has_function(name: &str) -> bool {
    PARTS.iter().chain(&ANSWERS).chain(&["serviceAccount", "check"]).any(|own| *own == name)
}

pub(super) fn add_to(
    context: &mut Context,
    request: &Value,
    storage: &Arc<Storage>,
    caller: &Arc<Identity>,
) -> Result<(), String> {
    let own = json!({
        "group": request.text("/requestResource/group"),
        "resource": request.text("/requestResource/resource"),
        "subresource": request.text("/requestSubResource"),
        "namespace": request.text("/namespace"),
        "name": request.text("/name"),
    });
    context.add_variable_from_value("authorizer", to_cel(&json!({"requestResource": own})));

    let mut declared = Vec::new();
    for part in PARTS {
        let add = move |This(question): This<Cel>, text: Text| with(&question, part, text);
        declared.push(context.add_function(part, add));
    }
    for part in ANSWERS {
        let read = move |This(answer): This<Cel>| field(&answer, part).ok_or_else(|| misuse(part));
        declared.push(context.add_function(part, read));
    }
    let as_account = |This(question): This<Cel>, namespace: Text, name: Text| {
        with(&with(&question, "accountNamespace", namespace)?, "account", name)
    };
    declared.push(context.add_function("serviceAccount", as_account));
    let (storage, caller) = (Arc::clone(storage), Arc::clone(caller));
    let ask =
        move |This(question): This<Cel>, verb: Text| check(&storage, &caller, &question, &verb);
    declared.push(context.add_function("check", ask));
    declared.into_iter().collect::<Result<(), _>>().map_err(|error| error.to_string())
}

fn check(storage: &Storage, caller: &Arc<Identity>, question: &Cel, verb: &str) -> ResolveResult {
    meter::spend(CHECK_UNITS)?;
    let text = |part| match field(question, part) {
        Some(Cel::String(text)) => Some(text),
        _ => None,
    };
    let identity = match (text("accountNamespace"), text("account")) {
        (Some(namespace), Some(name)) => Arc::new(Identity::service_account(&namespace, &name)),
        _ => Arc::clone(caller),
    };
    let mut asked = json!({"verb": verb});
    for part in PARTS {
        let given = json!(text(part));
        asked[part] =
            if part.ends_with("Selector") { json!({"rawSelector": given}) } else { given };
    }
    let spec = match (text("path"), text("resource")) {
        (Some(_), None) => json!({"nonResourceAttributes": asked}),
        (None, Some(_)) => json!({"resourceAttributes": asked}),
        _ => return Err(misuse("check")),
    };
    let (allowed, reason) = match storage.decide(&identity, Attributes::read(&spec).request) {
        Ok(permit) => match permit.open_condition() {
            None => (true, permit.grant().to_string()),
            Some(condition) => (false, format!("allowed only if {condition}")),
        },
        Err(denial) => (false, denial.refusal.to_string()),
    };
    Ok(to_cel(&json!({"allowed": allowed, "reason": reason, "errored": false, "error": ""})))
}

fn with(question: &Cel, part: &str, text: Text) -> ResolveResult {
    let Cel::Map(question) = question else { return Err(misuse(part)) };
    let mut parts = HashMap::clone(&question.map);
    parts.insert(Key::from(part), Cel::String(text));
    Ok(parts.into())
}

fn field(map: &Cel, name: &str) -> Option<Cel> {
    let Cel::Map(map) = map else { return None };
    map.map.get(&Key::from(name)).cloned()
}

fn misuse(method: &str) -> ExecutionError {
    ExecutionError::function_error(method, "it does not follow what it needs")
}
