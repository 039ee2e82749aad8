use objects::meta::Meta;
use serde_json::{Value, json};

use crate::api::{Api, named};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const DEFINITION: &str =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.test";
const V1: &str = "/apis/example.test/v1/namespaces/default/widgets";
const V2: &str = "/apis/example.test/v2/namespaces/default/widgets";

fn versions(properties: &Value) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
    let version = |name| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema, "selectableFields": [{"jsonPath": ".colour"}]});
    json!([version("v1"), version("v2")])
}

fn definition(group: &str, plural: &str) -> Value {
    let names = json!({"kind": "Widget", "plural": plural});
    json!({
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": versions(&json!({"colour": {"type": "string"}}))},
    })
}

fn widget(name: &str, colour: &str) -> Value {
    json!({"apiVersion": "example.test/v2", "kind": "Widget", "metadata": {"name": name}, "colour": colour, "unknown": 1})
}

pub(crate) async fn with_widgets() -> Api {
    let api = Api::start().await;
    let mut watch = api.admin.watch(DEFINITIONS, "").await;
    api.admin.create(DEFINITIONS, &definition("example.test", "widgets")).await;
    while !watch.next().await.unwrap()["object"].condition_holds("Established") {}
    api
}

#[tokio::test]
async fn custom_objects_are_pruned_selected_and_shown_in_every_version_after_a_restart() {
    let api = with_widgets().await;
    for (name, colour) in [("a", "red"), ("b", "blue")] {
        api.admin.create(V2, &widget(name, colour)).await;
    }
    let api = Api::open(api.stop().await, |_| {}).await.unwrap();
    for (path, version) in [(V1, "example.test/v1"), (V2, "example.test/v2")] {
        let list = api.admin.get(&format!("{path}?fieldSelector=colour=blue")).await.expect(200);
        let [found] = list.items("/items") else { panic!("{list}") };
        assert_eq!(
            (found.name(), found.text("/apiVersion"), found.has("/unknown")),
            ("b", version, false)
        );
    }
}

#[tokio::test]
async fn a_changed_definition_ends_watches_and_defaults_older_objects() {
    let api = with_widgets().await;
    api.admin.create(V2, &widget("a", "red")).await;
    let mut watch = api.admin.watch(V1, "").await;
    watch.expect("ADDED a").await;

    let properties =
        json!({"colour": {"type": "string"}, "size": {"type": "integer", "default": 3}});
    api.admin
        .merge(DEFINITION, &json!({"spec": {"versions": versions(&properties)}}))
        .await
        .expect(200);
    assert_eq!(watch.next().await, None);
    assert_eq!(api.admin.get(&format!("{V1}/a")).await.expect(200)["size"], 3);
}

#[tokio::test]
async fn a_deleted_definition_takes_its_objects_with_it() {
    let api = with_widgets().await;
    api.admin.create(V2, &widget("plain", "red")).await;
    api.admin.create(V2, &widget("held", "red")).await;
    api.admin
        .merge(&format!("{V1}/held"), &json!({"metadata": {"finalizers": ["example.test/keep"]}}))
        .await
        .expect(200);
    let mut definitions = api.admin.watch(DEFINITIONS, "").await;
    let mut widgets =
        api.admin.watch(V1, "sendInitialEvents=false&resourceVersionMatch=NotOlderThan").await;

    api.admin.delete(DEFINITION).await.expect(200);
    widgets.expect("MODIFIED held").await;
    widgets.expect("DELETED plain").await;
    api.admin.post(V2, &widget("late", "red")).await.expect(403);
    api.admin
        .merge(&format!("{V1}/held"), &json!({"metadata": {"finalizers": null}}))
        .await
        .expect(200);
    widgets.expect("DELETED held").await;
    assert_eq!(widgets.next().await, None);
    while definitions.next().await.unwrap()["type"] != "DELETED" {}
    api.admin.get(V1).await.expect(404);
}

#[tokio::test]
async fn a_definition_cannot_take_a_built_in_group() {
    let api = Api::start().await;
    api.admin
        .post(DEFINITIONS, &definition("rbac.authorization.k8s.io", "clusterroles"))
        .await
        .expect(403);
    api.admin.post(DEFINITIONS, &named("nonsense")).await.expect(422);
}

#[tokio::test]
async fn patches_cannot_grow_an_object_past_what_can_be_read_back() {
    let api = with_widgets().await;
    let open = json!({"colour": {"type": "string"}, "any": {"x-kubernetes-preserve-unknown-fields": true}});
    api.admin.merge(DEFINITION, &json!({"spec": {"versions": versions(&open)}})).await.expect(200);
    api.admin.create(V2, &widget("a", "red")).await;
    let (path, patcher) =
        (format!("{V1}/a"), api.admin.with("content-type", "application/json-patch+json"));
    let add = async |at: String, value: Value| {
        patcher
            .send("PATCH", &path, json!([{"op": "add", "path": at, "value": value}]).to_string())
            .await
            .code
    };

    let nested = (0..80).fold(json!({}), |inner, _| json!({"n": inner}));
    assert_eq!(add("/any".to_owned(), nested.clone()).await, 200);
    assert!((400..500).contains(&add(format!("/any{}", "/n".repeat(80)), nested).await));
    assert_eq!(add("/any/first".to_owned(), "x".repeat(2 << 20).into()).await, 200);
    assert_eq!(add("/any/second".to_owned(), "x".repeat(2 << 20).into()).await, 413);
    Api::open(api.stop().await, |_| {}).await.unwrap().admin.get(&path).await.expect(200);
}
