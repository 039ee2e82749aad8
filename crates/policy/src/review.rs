//! A request that is described, as in an access review, rather than made.

use objects::meta::Meta;
use objects::selector::{FieldSelector, LabelSelector};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Identity, Request, Resource};

pub struct Attributes<'a> {
    pub request: Request,
    /// The resource's API version, or `*`.
    pub version: &'a str,
}

impl<'a> Attributes<'a> {
    /// Reads the `resourceAttributes` or the `nonResourceAttributes` of `spec`.
    pub fn read(spec: &'a Value) -> Self {
        let request = match (spec.at("/resourceAttributes"), spec.at("/nonResourceAttributes")) {
            (Value::Null, path) => Request::path(path.text("/verb"), path.text("/path")),
            (asked, _) => Request::new(asked.text("/verb"), resource(asked)),
        };
        let version = Some(spec.text("/resourceAttributes/version"));
        Self { request, version: version.filter(|given| !given.is_empty()).unwrap_or("*") }
    }
}

impl Identity {
    /// The identity exactly as an access review's `spec` gives it, with no group implied.
    pub fn of_review(spec: &Value) -> Self {
        Self {
            name: spec.text("/user").to_owned(),
            uid: spec.text("/uid").to_owned(),
            groups: spec.texts("/groups").map(str::to_owned).collect(),
            extra: Deserialize::deserialize(&spec["extra"]).unwrap_or_default(),
        }
    }
}

fn resource(asked: &Value) -> Resource {
    let text = |field: &str| asked[field].as_str().unwrap_or_default().to_owned();
    // Only these are held to their selectors. One that cannot be read proves nothing.
    let selects = matches!(asked.text("/verb"), "list" | "watch" | "deletecollection");
    let fields = fields(&asked["fieldSelector"]).filter(|_| selects).unwrap_or_default();
    let target = Resource {
        group: text("group"),
        resource: text("resource"),
        subresource: text("subresource"),
        namespace: text("namespace"),
        name: text("name"),
        fields,
        labels: labels(&asked["labelSelector"]).filter(|_| selects).unwrap_or_default(),
    };
    target.named_by_selector(asked.text("/verb"))
}

fn labels(selector: &Value) -> Option<LabelSelector> {
    match selector.text("/rawSelector") {
        "" => {
            LabelSelector::from_value(&json!({"matchExpressions": selector["requirements"]})).ok()
        }
        raw => raw.parse().ok(),
    }
}

fn fields(selector: &Value) -> Option<FieldSelector> {
    let is_plain = |text: &str| !text.contains([',', '=', '!', '\\']);
    let term = |requirement: &Value| match (
        requirement.text("/key"),
        requirement.text("/operator"),
        requirement.items("/values"),
    ) {
        (key, "In", [Value::String(value)]) if is_plain(key) && is_plain(value) => {
            Some(format!("{key}={value}"))
        }
        _ => None,
    };
    match selector.text("/rawSelector") {
        "" => selector
            .items("/requirements")
            .iter()
            .filter_map(term)
            .collect::<Vec<_>>()
            .join(",")
            .parse()
            .ok(),
        raw => raw.parse().ok(),
    }
}
