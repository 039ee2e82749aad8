//! A custom resource whose `v1` says `spec.width` where its `v2` says `spec.size`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::cluster::Cluster;
use testkit::webhook::{Answer, Webhook};
use testkit::{isolation, need, wait};

use super::{CONFIG_MAPS, MUTATING, Transcript, configure, hook, rule};
use crate::BULKHEAD;

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const V1: &str = "/apis/example.com/v1/namespaces/default/widgets";
const V2: &str = "/apis/example.com/v2/namespaces/default/widgets";

fn answer(path: &str, review: &Value) -> Answer {
    if path == "/doubler" {
        let size = review.text("/request/object/spec/size").repeat(2);
        return Answer::patch(review, &json!([{"op": "add", "path": "/spec/size", "value": size}]));
    }
    let wanted = review.text("/request/desiredAPIVersion");
    let convert = |object: &Value| {
        let mut object = object.clone();
        let [from, to] = match wanted {
            "example.com/v1" => ["/spec/size", "/spec/width"],
            _ => ["/spec/width", "/spec/size"],
        };
        object.rename(from, to);
        object.set("/apiVersion", wanted);
        object.set("/spec/unknown", "is pruned");
        object.set("/metadata/finalizers", json!(["example.com/not-its-to-set"]));
        match object.name() {
            "renamed" => object.set("/metadata/name", "another"),
            "mislabelled" => object.set("/metadata/labels/a", "not a value"),
            _ => {}
        }
        object
    };
    let converted = Value::from_iter(review.items("/request/objects").iter().map(convert));
    Answer::to(review, json!({"result": {"status": "Success"}, "convertedObjects": converted}))
}

fn versions(stored: &str) -> Value {
    let version = |name: &str, field: &str| {
        let spec = json!({"type": "object", "properties": {field: {"type": "string"}}});
        json!({
            "name": name, "served": true, "storage": name == stored,
            "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}},
            "selectableFields": [{"jsonPath": format!(".spec.{field}")}],
        })
    };
    json!([version("v1", "width"), version("v2", "size")])
}

fn define(admin: &Client, server: &Webhook) {
    let webhook = json!({"clientConfig": server.config("/"), "conversionReviewVersions": ["v1"]});
    let spec = json!({
        "group": "example.com", "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": versions("v1"),
        "conversion": {"strategy": "Webhook", "webhook": webhook},
    });
    admin
        .post(DEFINITIONS, &json!({"metadata": {"name": "widgets.example.com"}, "spec": spec}))
        .ok();
    wait::until("widgets to be served", || admin.answers(V1) && admin.answers(V2));
}

fn widget(name: &str, size: &str) -> Value {
    json!({"apiVersion": "example.com/v2", "kind": "Widget", "metadata": {"name": name}, "spec": {"size": size}})
}

fn event(event: Option<Value>) -> String {
    let event = event.unwrap();
    format!(
        "{} {} {}",
        event.text("/type"),
        event["object"].name(),
        event.text("/object/spec/size")
    )
}

#[test]
fn every_verb_is_converted_as_on_stock() {
    need!(isolation::enter());
    let server = Webhook::start(answer);
    Transcript::compare(|admin| {
        define(admin, &server);
        let mut seen = Transcript::default();
        let mut step = |step, status, reply| seen.note(step, status, &reply, Value::Null);
        let (a, patch) = (format!("{V2}/a"), |size: &str| json!({"spec": {"size": size}}));

        let mut created = step("create", 201, admin.post(V2, &widget("a", "s")));
        assert_eq!(
            step("stored", 200, admin.get(&format!("{V1}/a")))["spec"],
            json!({"width": "s"})
        );
        let since = format!("{V2}?watch=true&resourceVersion={}", created.resource_version());
        let (mut all, mut large) =
            (admin.watch(&since), admin.watch(&format!("{since}&fieldSelector=spec.size%3Dl")));
        created.set("/spec/size", "m");
        let updated = step("update", 200, admin.put(&a, &created));
        assert_eq!(admin.put(&a, &updated).ok().resource_version(), updated.resource_version());
        step("patch", 200, admin.merge(&a, &patch("l")));
        let apply = |size| {
            let request = admin.request("PATCH", &format!("{V2}/b?fieldManager=me"));
            request.body("application/apply-patch+yaml", widget("b", size).to_string()).send()
        };
        step("apply anew", 201, apply("s"));
        step("apply", 200, apply("xs"));
        assert_eq!(step("get", 200, admin.get(&a))["spec"], json!({"size": "l"}));
        assert_eq!(step("list", 200, admin.get(V2)).items("/items").len(), 2);
        let selected = step("select", 200, admin.get(&format!("{V2}?fieldSelector=spec.size%3Dl")));
        assert_eq!(selected.items("/items").len(), 1);
        step("shrink", 200, admin.merge(&a, &patch("s")));
        step("delete some", 200, admin.delete(&format!("{V2}?fieldSelector=spec.size%3Dxs")));
        step("delete", 200, admin.delete(&a));
        let expected = "MODIFIED a m, MODIFIED a l, ADDED b s, MODIFIED b xs, MODIFIED a s, DELETED b xs, DELETED a s";
        assert_eq!([(); 7].map(|()| event(all.next())).join(", "), expected);
        assert_eq!([(); 2].map(|()| event(large.next())), ["ADDED a l", "DELETED a l"]);

        step("renamed", 500, admin.post(V2, &widget("renamed", "s")));
        step("mislabelled", 500, admin.post(V2, &widget("mislabelled", "s")));

        let doubler = json!({"rules": [rule("example.com", "v2", "widgets")]});
        configure(admin, MUTATING, "doubler", &[hook(&server, "doubler", "", &doubler)]);
        let old = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "c"}, "spec": {"width": "x"}});
        wait::until("a webhook for v2 to change an object of v1", || {
            admin.post(&format!("{V1}?dryRun=All"), &old).ok()["spec"] == json!({"width": "xx"})
        });
        seen
    });
}

#[test]
fn a_failing_converter_fails_only_the_requests_that_need_it() {
    need!(isolation::enter());
    let is_down = Arc::new(AtomicBool::new(false));
    let state = Arc::clone(&is_down);
    let server = Webhook::start(move |path, review| match state.load(Ordering::SeqCst) {
        true => {
            Answer::to(review, json!({"result": {"status": "Failure", "message": "out of order"}}))
        }
        false => answer(path, review),
    });
    let cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    let admin = cluster.admin();
    define(&admin, &server);
    let elsewhere = V2.replace("default", "doomed");
    admin.post("/api/v1/namespaces", &json!({"metadata": {"name": "doomed"}})).ok();
    for (path, name) in [(V2, "moved"), (V2, "left"), (&elsewhere, "doomed")] {
        admin.post(path, &widget(name, "s")).ok();
    }

    // Writing an object back unchanged is how it is migrated.
    let definition = format!("{DEFINITIONS}/widgets.example.com");
    admin.merge(&definition, &json!({"spec": {"versions": versions("v2")}})).ok();
    admin.merge(&format!("{V1}/moved"), &json!({})).ok();
    let mut watch = admin.watch(&format!("{V1}?watch=true&fieldSelector=metadata.name%3Dmoved"));
    assert_eq!(watch.next().unwrap()["object"]["spec"], json!({"width": "s"}));

    is_down.store(true, Ordering::SeqCst);
    let failure = admin.get(&format!("{V2}/left"));
    assert!(failure.status == 500 && failure.text().contains("out of order"), "{failure:?}");
    assert_eq!(admin.get(V2).status, 500);
    assert_eq!(admin.merge(&format!("{V1}/left"), &json!({"spec": {"width": "l"}})).status, 500);
    assert_eq!(admin.get(&format!("{V1}/left")).ok()["spec"], json!({"width": "s"}));
    admin.merge(&format!("{V2}/moved"), &json!({"spec": {"size": "l"}})).ok();
    assert_eq!(watch.next().unwrap()["object"]["code"], 500);
    assert_eq!(watch.next(), None);

    admin.post(CONFIG_MAPS, &json!({"metadata": {"name": "unaffected"}})).ok();
    for path in ["/api/v1/namespaces/doomed", &definition] {
        admin.delete(path).ok();
        wait::until(&format!("{path} to go"), || admin.get(path).status == 404);
    }
}
