use objects::edit::Edit;
use objects::kind::Kind;
use objects::limits::MAX_DEPTH;
use objects::meta::Meta;
use objects::{openapi, patch, table};
use serde_json::{Value, json};

use super::{NOW, definition, served, write};
use crate::managed::Object;

fn kind(spec: Value) -> Kind {
    served(definition(spec)).remove(0)
}

/// A kind with any `spec`, whose one version has these fields as well.
fn kind_with(version: Value) -> Kind {
    let properties = json!({"colour": {"type": "string"}});
    let spec = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
    let mut definition = definition(spec);
    json_patch::merge(&mut definition["spec"]["versions"][0], &version);
    served(definition).remove(0)
}

fn widget(spec: Value) -> Value {
    json!({"metadata": {"name": "one"}, "spec": spec})
}

#[test]
fn unknown_fields_are_pruned_and_defaults_filled_in() {
    let kind = kind(json!({"type": "object", "properties": {
        "size": {"type": "integer", "default": 3},
        "note": {"type": "string", "nullable": true, "default": "a"},
        "free": {"x-kubernetes-preserve-unknown-fields": true},
        "inner": {"type": "object", "default": {}, "properties": {"on": {"type": "boolean", "default": true}}},
    }}));
    let mut object = widget(json!({"size": null, "note": null, "free": {"a": null}, "extra": 1}));
    object["metadata"]["extra"] = 1.into();
    assert_eq!(kind.schema.conform(&mut object).unwrap(), ["metadata.extra", "spec.extra"]);
    kind.apply_defaults(&mut object);
    let spec = json!({"size": 3, "note": null, "free": {"a": null}, "inner": {"on": true}});
    assert_eq!(object, widget(spec));
}

#[test]
fn defaults_cannot_multiply_an_object() {
    let item = json!({"type": "object", "properties": {"a": {"type": "string", "default": "x".repeat(100_000)}}});
    let kind = kind(json!({"type": "array", "items": item}));
    let faults = |count| write(&kind, &mut widget(vec![json!({}); count].into()), None, None);
    assert_eq!(faults(10), [""; 0]);
    assert_eq!(faults(10_000)[0], "spec[31] TooLong");
}

#[test]
fn faults_below_a_long_key_do_not_each_repeat_it() {
    let list = json!({"type": "array", "items": {"type": "integer"}});
    let kind = kind(json!({"type": "object", "additionalProperties": list}));
    let mut object = widget(json!({"k".repeat(10_000): vec!["text"; 100]}));
    let faults = write(&kind, &mut object, None, None);
    assert_eq!(faults[99], format!("spec.{}[99] TypeInvalid", "k".repeat(320)));
}

#[test]
fn values_are_checked_against_the_schema() {
    let strings = json!({"type": "string"});
    let integers = |mut schema: Value| {
        schema["type"] = "integer".into();
        schema
    };
    let resource = json!({"type": "object", "x-kubernetes-embedded-resource": true, "x-kubernetes-preserve-unknown-fields": true});
    for (schema, good, bad, fault) in [
        (integers(json!({})), json!(1), json!(1.5), "spec TypeInvalid"),
        (integers(json!({"enum": [1]})), json!(1), json!(2), "spec NotSupported"),
        (integers(json!({"minimum": 1})), json!(1), json!(0), "spec Invalid"),
        (
            integers(json!({"maximum": 1, "exclusiveMaximum": true})),
            json!(0),
            json!(1),
            "spec Invalid",
        ),
        (integers(json!({"not": {"enum": [1]}})), json!(2), json!(1), "spec Invalid"),
        (
            integers(json!({"oneOf": [{"minimum": 1}, {"minimum": 2}]})),
            json!(1),
            json!(2),
            "spec Invalid",
        ),
        (json!({"type": "number", "multipleOf": 0.1}), json!(0.3), json!(0.35), "spec Invalid"),
        (json!({"x-kubernetes-int-or-string": true}), json!("1%"), json!(true), "spec TypeInvalid"),
        (json!({"type": "string", "maxLength": 2}), json!("éé"), json!("abc"), "spec TooLong"),
        (
            json!({"type": "string", "format": "ipv4"}),
            json!("10.0.0.1"),
            json!("a"),
            "spec TypeInvalid",
        ),
        (
            json!({"type": "array", "items": strings, "maxItems": 1}),
            json!(["a"]),
            json!(["a", "b"]),
            "spec TooMany",
        ),
        (
            json!({"type": "array", "items": strings, "x-kubernetes-list-type": "set"}),
            json!(["a", "b"]),
            json!(["a", "a"]),
            "spec[1] Duplicate",
        ),
        (
            json!({"type": "object", "additionalProperties": strings}),
            json!({"a.b": ""}),
            json!({"a.b": 1}),
            "spec.a.b TypeInvalid",
        ),
        (
            json!({"type": "object", "properties": {"a": strings}, "required": ["a"]}),
            json!({"a": ""}),
            json!({}),
            "spec.a Required",
        ),
        (
            resource,
            json!({"apiVersion": "v1", "kind": "A"}),
            json!({"apiVersion": "v1"}),
            "spec.kind Required",
        ),
    ] {
        let kind = kind(schema.clone());
        assert_eq!(write(&kind, &mut widget(good), None, None), [""; 0], "{schema}");
        assert_eq!(write(&kind, &mut widget(bad), None, None), [fault], "{schema}");
    }
}

#[test]
fn patterns_mean_what_they_mean_in_go() {
    for (pattern, good, bad) in [
        (r"^\d+$", "12", "١٢"),
        (r"^[\w-.]+$", "a-b.c", "a/b"),
        (r"^[a-c-e]$", "-", "d"),
        (r"^[+--]$", ",", "."),
        (r"^[][&&]{2}$", "[&", "a&"),
        (r"^{a}\<\p{Greek}$", "{a}<α", "a<α"),
        (r"(?i-s)^\Qa.\E[[:digit:]]$", "A.1", "ab1"),
    ] {
        let kind = kind(json!({"type": "string", "pattern": pattern}));
        assert_eq!(write(&kind, &mut widget(good.into()), None, None), [""; 0], "{pattern}");
        assert_eq!(
            write(&kind, &mut widget(bad.into()), None, None),
            ["spec Invalid"],
            "{pattern}"
        );
    }
}

#[test]
fn a_stricter_schema_spares_the_values_that_do_not_change() {
    let kind =
        kind(json!({"type": "object", "additionalProperties": {"type": "integer", "maximum": 1}}));
    let old = widget(json!({"a": 5}));
    assert_eq!(write(&kind, &mut widget(json!({"a": 5, "b": 1})), Some(&old), None), [""; 0]);
    assert_eq!(write(&kind, &mut widget(json!({"a": 4})), Some(&old), None), ["spec.a Invalid"]);
}

#[test]
fn the_status_subresource_changes_the_status_alone() {
    let kind = kind_with(json!({"subresources": {"status": {}}}));
    let mut old = widget(json!({"a": 1}));
    write(&kind, &mut old, None, None);
    let mut new = widget(json!({"a": 2}));
    new.set("/metadata/labels/a", "b");
    new.set("/status/ready", true);
    assert_eq!(write(&kind, &mut new, Some(&old), Some("status")), [""; 0]);
    assert_eq!(new.extract("/status"), json!({"ready": true}));
    assert_eq!(new, old);
}

#[test]
fn replicas_are_checked_and_can_be_applied_as_a_scale() {
    let scale = json!({"specReplicasPath": ".spec.count", "statusReplicasPath": ".status.count"});
    let kind = kind_with(json!({"subresources": {"scale": scale}}));
    assert_eq!(
        write(&kind, &mut widget(json!({"count": -1})), None, None),
        [".spec.count Invalid"]
    );

    let mut object = Object::of(kind);
    object.apply("user", widget(json!({"count": 1, "colour": "red"})));
    object.subresource = Some("scale");
    let scale = json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "spec": {"replicas": 2}});
    assert!(object.send("scaler", scale.clone(), false).is_err());
    object.send("scaler", scale, true).unwrap();
    assert_eq!(object.value["spec"], json!({"count": 2, "colour": "red"}));
}

#[test]
fn columns_and_selectable_fields_read_their_paths() {
    let spec = json!({"colour": "red", "a.b": 1, "list": [{"k": "x", "n": 1}, {"k": "y", "n": 2}], "at": "1970-01-01T21:00:00Z"});
    let expected = [
        ("string", ".spec.colour", json!("red")),
        ("string", r".spec.a\.b", json!("1")),
        ("integer", r#".spec.list[?(@.k=="y")].n"#, json!(2)),
        ("string", ".spec.list[?(@.n > 1)].k", json!("y")),
        ("integer", ".spec.list[-1]['n']", json!(2)),
        ("string", ".spec.list[*].k", json!("x")),
        ("string", "..k", json!("x")),
        ("date", ".spec.at", json!("3h")),
        ("boolean", ".spec.colour", Value::Null),
        ("string", ".spec.list[2]", Value::Null),
    ];
    let column = |(cell_type, path, _): &(_, _, _)| json!({"name": "A", "type": cell_type, "jsonPath": path});
    let kind = kind_with(json!({
        "additionalPrinterColumns": expected.iter().map(column).collect::<Value>(),
        "selectableFields": [{"jsonPath": ".spec.colour"}],
    }));
    let object = widget(spec);
    assert_eq!(table::cells(&kind, &object, NOW)[1..], expected.map(|(.., cell)| cell));
    assert_eq!(kind.field("spec.colour").unwrap().read(&object), "red");
}

#[test]
fn a_custom_resource_is_in_openapi_and_takes_no_strategic_patch() {
    let kind = kind(json!({"type": "string", "description": "What it is."}));
    let document = openapi::v3(&[&kind]);
    crate::openapi::assert_references_resolve(&document, &document);
    let spec = document.at("/components/schemas/com.example.v1.Widget/properties/spec");
    assert_eq!(spec["description"], "What it is.");
    assert!(!document["paths"].to_string().contains("strategic"));
    let patch = patch::Patch::parse(patch::Type::Strategic, b"{}").unwrap();
    assert_eq!(patch.apply(&mut json!({}), &kind.schema).unwrap_err().code(), 415);
}

#[test]
fn the_deepest_schemas_are_checked_without_exploding() {
    let nested =
        |wrap: fn(Value) -> Value, depth| (0..depth).fold(json!({"minimum": 1}), |it, _| wrap(it));
    for mut schema in [
        nested(|inner| json!({"anyOf": [inner]}), MAX_DEPTH / 2 - 4),
        nested(|inner| json!({"not": inner}), MAX_DEPTH - 8),
    ] {
        schema["type"] = "integer".into();
        let kind = kind(schema);
        assert_eq!(write(&kind, &mut widget(json!(1)), None, None), [""; 0]);
        assert_eq!(write(&kind, &mut widget(json!(0)), None, None)[0], "spec Invalid");
    }
}

#[test]
fn the_deepest_object_can_be_applied_and_read_back() {
    let nested = |leaf| (1..MAX_DEPTH).fold(leaf, |inner, _| json!({"a": inner}));
    let mut object = Object::of(kind_with(json!({})));
    object.apply("first", widget(nested(json!(1))));
    assert!(object.send("second", widget(nested(json!(2))), false).is_err());
    let event = json!({"object": {"items": [object.value]}});
    assert_eq!(serde_json::from_str::<Value>(&event.to_string()).unwrap(), event);
}
