use std::fs;

use objects::edit::Edit;
use objects::meta::Meta;
use objects::{codec, custom};
use serde_json::{Value, json};
use testkit::{need, needs};

use super::{NOW, definition, definitions_kind, served, write};

fn plain() -> Value {
    definition(json!({"type": "string"}))
}

fn created(mut definition: Value) -> Value {
    assert_eq!(write(&definitions_kind(), &mut definition, None, None), [""; 0]);
    definition
}

#[test]
fn a_definition_gets_its_defaults_and_its_stored_version() {
    let definition = created(plain());
    let names = json!({"plural": "widgets", "singular": "widget", "kind": "Widget", "listKind": "WidgetList"});
    assert_eq!(definition["spec"]["names"], names);
    assert_eq!(definition["spec"]["conversion"], json!({"strategy": "None"}));
    assert_eq!(definition["status"]["storedVersions"], json!(["v1"]));
}

#[test]
fn faults_in_a_definition_are_reported_where_kubernetes_reports_them() {
    let column = json!([{"name": "A", "type": "string", "jsonPath": "spec"}]);
    let scale =
        json!({"scale": {"specReplicasPath": ".status.a", "statusReplicasPath": ".status.a"}});
    for (pointer, value, fault) in [
        ("/metadata/name", json!("other.example.com"), "metadata.name Invalid"),
        ("/spec/scope", json!("Global"), "spec.scope NotSupported"),
        ("/spec/names/listKind", json!("Widget"), "spec.names.listKind Invalid"),
        (
            "/spec/conversion/strategy",
            json!("Webhook"),
            "spec.conversion.webhookClientConfig Required",
        ),
        ("/storage", json!(false), "spec.versions Invalid"),
        ("/schema", Value::Null, "spec.versions[0].schema.openAPIV3Schema Required"),
        ("/additionalPrinterColumns", column, "spec.additionalPrinterColumns[0].JSONPath Invalid"),
        ("/subresources", scale, "spec.subresources.scale.specReplicasPath Invalid"),
        (
            "/selectableFields",
            json!([{"jsonPath": ".status"}]),
            "spec.selectableFields[0].jsonPath Invalid",
        ),
    ] {
        let mut bad = plain();
        let is_of_version = pointer.matches('/').count() == 1;
        (if is_of_version { &mut bad["spec"]["versions"][0] } else { &mut bad })
            .set(pointer, value);
        assert_eq!(write(&definitions_kind(), &mut bad, None, None)[0], fault);
    }
}

#[test]
fn a_schema_must_be_structural() {
    let keyed = json!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["a"],
        "items": {"type": "object", "properties": {"a": {"type": "string"}}},
    });
    for (schema, fault) in [
        (json!({"description": "untyped"}), "type Required"),
        (json!({"type": "text"}), "type NotSupported"),
        (json!({"type": "array"}), "items Required"),
        (json!({"type": "string", "anyOf": [{"type": "string"}]}), "anyOf[0].type Forbidden"),
        (json!({"type": "string", "$ref": "#/a"}), "$ref Forbidden"),
        (json!({"type": "string", "pattern": "("}), "pattern Invalid"),
        (json!({"type": "string", "default": 1}), "default TypeInvalid"),
        (json!({"type": "object", "default": {"a": 1}}), "default Invalid"),
        (keyed, "items.properties[a].default Required"),
    ] {
        let faults = write(&definitions_kind(), &mut definition(schema), None, None);
        assert_eq!(faults, [format!("spec.validation.openAPIV3Schema.properties[spec].{fault}")]);
    }
    let either = json!([{"type": "integer"}, {"type": "string"}]);
    created(definition(json!({"x-kubernetes-int-or-string": true, "anyOf": either})));
}

#[test]
fn a_version_that_was_stored_cannot_be_dropped() {
    let old = created(plain());
    let mut new = old.clone();
    new["spec"]["versions"][0]["name"] = "v2".into();
    let faults = write(&definitions_kind(), &mut new, Some(&old), None);
    assert_eq!(faults, ["status.storedVersions[0] Invalid"]);
}

#[test]
fn what_is_not_acted_on_draws_a_warning() {
    let kind = definitions_kind();
    assert_eq!(kind.warnings(&plain()), [""; 0]);
    let unenforced =
        definition(json!({"type": "string", "x-kubernetes-validations": [{"rule": "true"}]}));
    assert_eq!(kind.warnings(&unenforced).len(), 1);
}

#[test]
fn a_definition_is_served_only_once_its_names_are_free() {
    let mut first = created(plain());
    assert!(custom::settle_status(&mut first, [], NOW));
    let mut second = plain();
    second.set("/metadata/name", "gadgets.example.com");
    second.set(
        "/spec/names",
        json!({"plural": "gadgets", "kind": "Gadget", "shortNames": ["widget"]}),
    );
    let mut second = created(second);

    custom::settle_status(&mut second, [&first], NOW);
    assert_eq!(second.condition("NamesAccepted").unwrap()["reason"], "ShortNamesConflict");
    assert!(custom::kinds(&second).is_empty());
    assert!(!custom::settle_status(&mut first, [&second], jiff::Timestamp::MAX));

    assert!(custom::settle_status(&mut second, [], NOW));
    assert_eq!(custom::kinds(&second)[0].short_names, ["widget"]);
}

#[test]
fn every_definition_of_the_addons_is_accepted_and_served() {
    let mut count = 0;
    for file in fs::read_dir(need!(needs::corpus("addons"))).unwrap() {
        let path = file.unwrap().path();
        let is_yaml = path.extension().unwrap() == "yaml";
        let manifests = is_yaml.then(|| codec::manifests(&fs::read(path).unwrap()).unwrap());
        for manifest in manifests.into_iter().flatten() {
            if manifest.value["kind"] == "CustomResourceDefinition" {
                assert!(!served(manifest.value).is_empty());
                count += 1;
            }
        }
    }
    assert!(count > 0);
}
