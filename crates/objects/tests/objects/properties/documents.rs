//! What works on documents: conforming, patching, applying, and custom resources.

use objects::codec::{Format, decode};
use objects::edit::Edit;
use objects::managed::{self, Writer};
use objects::meta::Meta;
use objects::patch::{Patch, Type};
use objects::schema::Schema;
use objects::{custom, kind, table};
use serde_json::{Value, json};

use super::for_all;
use super::inputs::{json, mutated, tokens};
use crate::custom::{definition, definitions_kind, write};
use crate::managed::Object;

const POD_WORDS: &str = "a|b|name|env|ports|containers|finalizers|labels|1000m|2025-01-31T12:00:00+01:00|\
    $patch|delete|replace|$retainKeys|$setElementOrder/env|$deleteFromPrimitiveList/finalizers|\
    op|add|move|copy|from|path|/spec|/spec/containers/0|/spec/containers/-|.|f:spec|k:{}|v:1";
const SCHEMA_WORDS: &str = "a|b|type|object|array|string|integer|properties|items|default|required|enum|\
    additionalProperties|anyOf|oneOf|not|nullable|minimum|multipleOf|maxItems|pattern|format|duration|\
    x-kubernetes-list-type|set|map|x-kubernetes-embedded-resource|x-kubernetes-preserve-unknown-fields";

fn pod() -> Value {
    let container = json!({
        "name": "a",
        "env": [{"name": "a", "value": "1"}, {"name": "b"}],
        "ports": [{"containerPort": 80}],
        "resources": {"limits": {"cpu": "0.5"}},
    });
    json!({
        "metadata": {"finalizers": ["a", "b"], "labels": {"a": "b"}},
        "spec": {"containers": [container, {"name": "b"}], "nodeSelector": {"a": "b"}},
    })
}

#[test]
fn conforming_twice_changes_nothing() {
    let schema = Schema::builtin("", "v1", "Pod").unwrap();
    for_all(mutated(pod(), POD_WORDS), |mut document| {
        if schema.conform(&mut document).is_ok() {
            let mut again = document.clone();
            assert_eq!(schema.conform(&mut again), Ok(Vec::new()));
            assert_eq!(again, document);
        }
    });
}

#[test]
fn a_patch_is_refused_or_leaves_a_document_within_the_limits() {
    let schema = Schema::builtin("", "v1", "Pod").unwrap();
    let operations = json!([
        {"op": "copy", "from": "/spec", "path": "/spec/containers/0"},
        {"op": "replace", "path": "/metadata/a", "value": 1},
    ]);
    for_all((mutated(pod(), POD_WORDS), mutated(operations, POD_WORDS)), |(merge, operations)| {
        for (patch_type, body) in
            [(Type::Merge, &merge), (Type::Strategic, &merge), (Type::Json, &operations)]
        {
            let mut document = pod();
            let patch = Patch::parse(patch_type, body.to_string().as_bytes());
            if patch.and_then(|patch| patch.apply(&mut document, &schema)).is_ok() {
                assert!(decode(document.to_string().as_bytes(), Format::Json).is_ok());
            }
        }
    });
}

#[test]
fn applying_twice_changes_nothing() {
    let pods = kind::builtin().into_iter().find(|kind| kind.kind == "Pod").unwrap();
    for_all(mutated(pod(), POD_WORDS), |config| {
        let mut object = Object::of(pods.clone());
        object.apply("first", pod());
        if object.send("second", config.clone(), true).is_ok() {
            let once = object.value.clone();
            object.apply("second", config);
            assert_eq!(object.value, once);
        }
    });
}

#[test]
fn managed_fields_from_a_client_never_stop_a_later_apply() {
    let pods = kind::builtin().into_iter().find(|kind| kind.kind == "Pod").unwrap();
    let mut seed = Object::of(pods.clone());
    seed.apply("first", pod());
    for_all(mutated(seed.value.at("/metadata/managedFields").clone(), POD_WORDS), |entries| {
        let mut object = Object::of(pods.clone());
        object.value = seed.value.clone();
        object.value.set("/metadata/managedFields", entries);
        if pods.schema.conform(&mut object.value).is_ok() {
            let writer =
                Writer { manager: "editor", subresource: None, now: jiff::Timestamp::UNIX_EPOCH };
            managed::record_update(&pods, Some(&seed.value), &mut object.value, &writer);
            object.send("first", json!({}), true).unwrap();
            assert_eq!(object.value.name(), "one");
        }
    });
}

#[test]
fn an_accepted_definition_is_served_and_copes_with_any_object() {
    let item =
        json!({"type": "object", "required": ["a"], "properties": {"a": {"type": "string"}}});
    let schema = json!({"type": "object", "properties": {
        "a": {"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["a"], "items": item},
        "b": {"type": "integer", "default": 1, "anyOf": [{"minimum": 0}]},
    }});
    let path =
        tokens(r#".|.spec|.a|..|*|[|]|[0]|[-1:]|[?(@.a|==|<|"b"|1|)]|'|\|9223372036854775807"#);
    let pattern = tokens(r"a|-|[|[^|]|(|)|{|}|{2}|\|\w|\b|\Q|\E|[:alpha:]|&&|(?i|*|^");
    let inputs = (mutated(schema, SCHEMA_WORDS), path, pattern, json("a|b"));
    let definitions = definitions_kind();
    for_all(inputs, |(mut schema, path, pattern, spec)| {
        schema.fill("/properties/a/items/properties/a/pattern", pattern);
        let mut definition = definition(schema);
        let column = json!({"name": "A", "type": "string", "jsonPath": format!(".{path}")});
        definition["spec"]["versions"][0]["additionalPrinterColumns"] = json!([column]);
        if !write(&definitions, &mut definition, None, None).is_empty() {
            return;
        }
        let now = jiff::Timestamp::UNIX_EPOCH;
        custom::settle_status(&mut definition, [], now);
        let kind = custom::kinds(&definition).remove(0);
        let mut object = Object::of(kind.clone());
        for spec in [json!({"a": [{"a": "b"}]}), spec] {
            let _ = object.send("first", json!({"spec": spec}), true);
            write(&kind, &mut object.value.clone(), None, None);
            assert_eq!(table::cells(&kind, &object.value, now).len(), 2);
        }
    });
}
