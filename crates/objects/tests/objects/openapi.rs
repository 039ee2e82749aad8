use objects::kind::{self, Kind};
use objects::meta::Meta;
use objects::openapi;
use serde_json::{Value, json};

fn document(api_version: &str) -> Value {
    let kinds = kind::builtin();
    openapi::v3(&kinds.iter().filter(|kind| kind.api_version() == api_version).collect::<Vec<_>>())
}

/// Checks that every reference in `part` leads to a schema of `document`.
pub(crate) fn assert_references_resolve(document: &Value, part: &Value) {
    if let Some(target) = part["$ref"].as_str() {
        assert!(document.at(&target[1..]).is_object(), "{target} is missing");
    }
    for child in part.items("").iter().chain(part.entries("").map(|(_, child)| child)) {
        assert_references_resolve(document, child);
    }
}

#[test]
fn every_kind_is_described_and_every_reference_resolves() {
    let kinds = kind::builtin();
    let document = openapi::v3(&kinds.iter().collect::<Vec<_>>());
    assert_references_resolve(&document, &document);
    for Kind { group, version, kind, schema, .. } in kinds {
        let identity = json!([{"group": group, "version": version, "kind": kind}]);
        let mut schemas = document.entries("/components/schemas").map(|(_, schema)| schema);
        let found = schemas.find(|found| found["x-kubernetes-group-version-kind"] == identity);
        assert!(found.unwrap().has("/description") || schema.is_custom(), "{kind}");
    }
}

#[test]
fn kubectl_finds_what_it_needs_to_validate_and_to_patch() {
    let document = document("v1");
    let patch = &document["paths"]["/api/v1/namespaces/{namespace}/pods/{name}"]["patch"];
    assert_eq!(
        patch["x-kubernetes-group-version-kind"],
        json!({"group": "", "version": "v1", "kind": "Pod"})
    );
    assert!(patch.items("/parameters").iter().any(|found| found["name"] == "fieldValidation"));
    assert!(patch["requestBody"]["content"]["application/strategic-merge-patch+json"].is_object());
    let volumes = document.at("/components/schemas/io.k8s.api.core.v1.PodSpec/properties/volumes");
    assert_eq!(volumes["x-kubernetes-patch-strategy"], "merge,retainKeys");
    assert_eq!(volumes["x-kubernetes-patch-merge-key"], "name");
    assert!(volumes.text("/description").contains("volumes"));
}

#[test]
fn only_the_verbs_that_a_kind_serves_are_listed() {
    let document = document("authentication.k8s.io/v1");
    let reviews = &document["paths"]["/apis/authentication.k8s.io/v1/tokenreviews"];
    assert!(reviews.has("/post") && !reviews.has("/get"));
    assert!(document.entries("/paths").all(|(url, _)| !url.contains("{name}")));
}

#[test]
fn the_version_2_document_defines_the_kinds_given() {
    let kinds = kind::builtin();
    let bytes = openapi::v2_protobuf(
        &kinds.iter().filter(|kind| kind.kind == "Secret").collect::<Vec<_>>(),
    );
    let text = String::from_utf8_lossy(&bytes);
    assert!(text.starts_with("\n\u{3}2.0"));
    assert!(text.contains("io.k8s.api.core.v1.Secret") && !text.contains("io.k8s.api.core.v1.Pod"));
    assert!(text.contains("#/definitions/io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"));
}
