//! NodeScope as a CustomResourceDefinition, from the schema that a Bulkhead server has for it.

use objects::edit::Edit;
use objects::meta::Meta;
use objects::{node_scope, openapi};
use serde_json::{Value, json};

pub(super) fn node_scopes() -> Value {
    let kind = node_scope::kind();
    let document = openapi::v3(&[kind]);
    let mut spec = document.at("/components/schemas/dev.bulkhead.v1.NodeScopeSpec").clone();
    inline(&mut spec, &document);
    spec.set("/properties/mode/default", "Enforce");
    let description = document.at("/components/schemas/dev.bulkhead.v1.NodeScope/description");
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", kind.plural, kind.group)},
        "spec": {
            "group": kind.group,
            "scope": "Cluster",
            "names": {"kind": kind.kind, "plural": kind.plural, "singular": kind.singular},
            "versions": [{
                "name": kind.version, "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {
                    "type": "object", "description": description,
                    "required": ["spec"], "properties": {"spec": spec},
                }},
                "additionalPrinterColumns": [
                    {"name": "Mode", "type": "string", "jsonPath": ".spec.mode"},
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                ],
            }],
        },
    })
}

/// A definition's schema may hold no references.
fn inline(schema: &mut Value, document: &Value) {
    let wrapped = schema.extract("/allOf");
    let reference = Some(schema.extract("/$ref")).filter(Value::is_string);
    if let Some(pointer) = reference.as_ref().unwrap_or(&wrapped[0]["$ref"]).as_str() {
        for (keyword, value) in document.entries(pointer.trim_start_matches('#')) {
            schema.fill(&format!("/{keyword}"), value.clone());
        }
    }
    schema.each("/items", |items| inline(items, document));
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(|property| inline(property, document));
    }
}
