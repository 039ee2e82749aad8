//! The routes behind `can-i` and `who-can`: whom they answer, and that they tell the truth.

mod agreement;
mod random;

use objects::meta::Meta;
use serde_json::{Value, json};

use crate::api::{ACCOUNTS, Api, Client, PODS, named, pod, rule};

const CAN_I: &str = "/bulkhead/v1/can-i";
const WHO_CAN: &str = "/bulkhead/v1/who-can";
const REVIEWS: &str = "/apis/authorization.k8s.io/v1";

/// The caller's own right, as `can-i` asks for it.
async fn own(caller: &Client, spec: &Value) -> Value {
    let path = format!("{REVIEWS}/selfsubjectaccessreviews?explain=true");
    caller.create(&path, &json!({"spec": spec})).await["explanation"].take()
}

/// A pod that a DaemonSet made.
pub(crate) fn daemon(name: &str, node: &str) -> Value {
    let mut pod = pod(name, node);
    pod["metadata"]["ownerReferences"] = json!([
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": true}
    ]);
    pod
}

/// A client with the token of a stored pod.
pub(crate) async fn inside(api: &Api, pod: &Value) -> Client {
    let (namespace, account) = (pod.namespace(), pod.text("/spec/serviceAccountName"));
    let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
    let bond = json!({"spec": {"boundObjectRef": {"kind": "Pod", "name": pod.name()}}});
    api.bearer(api.admin.create(&path, &bond).await.text("/status/token"))
}

pub(crate) fn attachment(name: &str, node: &str) -> Value {
    let source = json!({"persistentVolumeName": name});
    json!({"metadata": {"name": name}, "spec": {"attacher": "x", "nodeName": node, "source": source}})
}

pub(crate) const ATTACHMENTS: &str = "/apis/storage.k8s.io/v1/volumeattachments";

fn get(group: &str, resource: &str, namespace: &str, name: &str) -> Value {
    json!({"resourceAttributes": {
        "verb": "get", "group": group, "resource": resource, "namespace": namespace, "name": name,
    }})
}

#[tokio::test]
async fn others_rights_are_told_only_to_those_who_may_post_to_the_route() {
    let api = Api::start().await;
    api.admin.create(PODS, &pod("payroll", "b")).await;
    let agent = inside(&api, &api.admin.create(PODS, &daemon("agent", "a")).await).await;
    let post_anywhere = json!({"verbs": ["post"], "nonResourceURLs": ["*"]});
    api.grant("agent", "system:serviceaccount:default:default", post_anywhere).await;
    api.grant("reviewer", "ann", rule(&["*"], "*")).await;
    api.grant("auditor", "bob", json!({"verbs": ["post"], "nonResourceURLs": [CAN_I, WHO_CAN]}))
        .await;

    let mut question = get("", "secrets", "default", "payroll");
    question["subject"] = json!({"kind": "Node", "name": "b"});
    for route in [CAN_I, WHO_CAN] {
        for caller in [&api.anonymous(), &api.user("ann"), &api.node("a"), &agent] {
            caller.post(route, &question).await.expect(403);
        }
        let answer = api.user("bob").post(route, &question).await.expect(200);
        assert!(answer.to_string().contains(r#""kind":"Pod","name":"payroll""#), "{answer}");
        api.admin.get(route).await.expect(405);
        for wrong in ["", "[]", "{}", r#"{"subject": 1}"#] {
            api.admin.send("POST", route, wrong).await.expect(400);
        }
    }

    // An access review gives the answer, as on stock, but not the pod.
    let mut spec = get("", "secrets", "default", "payroll");
    (spec["user"], spec["groups"]) = (json!("system:node:b"), json!(["system:nodes"]));
    let path = format!("{REVIEWS}/subjectaccessreviews?explain=true");
    let review = api.user("ann").create(&path, &json!({"spec": spec})).await;
    assert!(review.flag("/status/allowed") && !review.has("/explanation"));
    assert!(!review.text("/status/reason").contains("payroll"));
}

#[tokio::test]
async fn ones_own_explanation_is_the_same_whatever_others_have() {
    let api = Api::start().await;
    let agent = inside(&api, &api.admin.create(PODS, &daemon("agent", "a")).await).await;
    api.grant("agent", "system:serviceaccount:default:default", rule(&["get"], "*")).await;
    let callers = [api.user("ann"), api.node("a"), agent];
    let questions = [
        get("", "secrets", "default", "payroll"),
        get("", "pods", "default", "payroll"),
        get("", "serviceaccounts", "default", "payroll"),
        get("storage.k8s.io", "volumeattachments", "", "payroll"),
    ];
    let explanations = async || {
        let mut all = Vec::new();
        for (caller, question) in
            callers.iter().flat_map(|it| questions.iter().map(move |q| (it, q)))
        {
            all.push(own(caller, question).await);
        }
        all
    };
    let before = explanations().await;
    assert!(before.iter().all(|explanation| explanation["allowed"] == false));

    api.admin.create(crate::api::SECRETS, &named("payroll")).await;
    api.admin.create(ACCOUNTS, &named("payroll")).await;
    api.admin.create(PODS, &pod("payroll", "b")).await;
    api.admin.create(ATTACHMENTS, &attachment("payroll", "b")).await;
    api.grant("payroll", "bob", rule(&["get"], "*")).await;
    assert_eq!(explanations().await, before);
}
