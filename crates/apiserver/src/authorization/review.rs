//! The webhook's protocol: a `SubjectAccessReview` is sent, and comes back with a status.

use std::sync::Arc;

use objects::meta::Meta;
use objects::selector::FieldSelector;
use policy::{Identity, Request, Target};
use serde_json::{Value, json};

const API_VERSION: &str = "authorization.k8s.io/v1";
const KIND: &str = "SubjectAccessReview";

/// Reasons are cached, logged and shown to callers.
const LONGEST_REASON: usize = 256;

/// An encoded review. Equal questions have equal bytes.
pub(super) type Question = Arc<str>;

pub(super) fn question(identity: &Identity, request: &Request, version: &str) -> Question {
    let Identity { name, uid, groups, extra, .. } = identity;
    let mut spec = json!({"user": name, "uid": uid, "groups": groups, "extra": extra});
    match &request.target {
        Target::Path(path) => {
            spec["nonResourceAttributes"] = json!({"verb": request.verb, "path": path});
        }
        Target::Resource(target) => {
            spec["resourceAttributes"] = without_blanks(json!({
                "verb": request.verb,
                "group": target.group,
                "version": version,
                "resource": target.resource,
                "subresource": target.subresource,
                "namespace": target.namespace,
                "name": target.name,
                "fieldSelector": selector(&target.fields),
            }));
        }
    }
    let spec = without_blanks(spec);
    json!({"apiVersion": API_VERSION, "kind": KIND, "spec": spec}).to_string().into()
}

/// The reason for a yes, or `None` for a no.
pub(super) fn grant(reply: &[u8]) -> Result<Option<String>, &'static str> {
    let reply: Value = serde_json::from_slice(reply).or(Err("its reply is not JSON"))?;
    // Stock, too, takes a reply that leaves these out.
    let is_review = ["", API_VERSION].contains(&reply.text("/apiVersion"))
        && ["", KIND].contains(&reply.text("/kind"));
    if !is_review || !reply.at("/status").is_object() {
        return Err("its reply is not a SubjectAccessReview of v1 with a status");
    }
    let reason = reply.text("/status/reason");
    match (reply.flag("/status/allowed"), reply.flag("/status/denied")) {
        (true, true) => Err("its reply both allows and denies"),
        (true, false) => Ok(Some(reason[..reason.floor_char_boundary(LONGEST_REASON)].to_owned())),
        (false, _) => Ok(None),
    }
}

fn selector(fields: &FieldSelector) -> Option<Value> {
    let requirements = fields.terms().iter().map(|term| {
        let operator = if term.equal { "In" } else { "NotIn" };
        json!({"key": term.field, "operator": operator, "values": [term.value]})
    });
    (!fields.is_empty()).then(|| json!({"requirements": requirements.collect::<Value>()}))
}

fn without_blanks(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !(value.is_null() || value == "" || *value == json!({})));
    }
    object
}
