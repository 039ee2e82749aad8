mod definitions;
mod resources;

use jiff::Timestamp;
use objects::custom;
use objects::kind::{self, Kind};
use serde_json::{Value, json};

const NOW: Timestamp = Timestamp::constant(86_400, 0);

pub(crate) fn definitions_kind() -> Kind {
    kind::builtin().into_iter().find(|kind| kind.kind == "CustomResourceDefinition").unwrap()
}

/// A definition of widgets whose `spec` has this schema.
pub(crate) fn definition(spec: Value) -> Value {
    let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let schema = json!({"type": "object", "properties": {"spec": spec, "status": status}});
    json!({
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Cluster",
            "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

/// Takes a write through its kind, and returns each fault as its path and reason.
pub(crate) fn write(
    kind: &Kind,
    new: &mut Value,
    old: Option<&Value>,
    subresource: Option<&str>,
) -> Vec<String> {
    if let Err(mismatch) = kind.schema.conform(new) {
        return vec![mismatch.to_string()];
    }
    kind.apply_defaults(new);
    kind.prepare(new, old, subresource, NOW);
    let errors = kind.validate(new, old, subresource).into_iter();
    errors
        .map(|error| format!("{} {}", error.path, &error.reason()["FieldValue".len()..]))
        .collect()
}

/// The kinds that a valid definition serves.
pub(crate) fn served(mut definition: Value) -> Vec<Kind> {
    assert_eq!(write(&definitions_kind(), &mut definition, None, None), [""; 0]);
    custom::settle_status(&mut definition, [], NOW);
    custom::kinds(&definition)
}
