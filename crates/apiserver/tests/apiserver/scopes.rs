//! NodeScopes through the whole pipeline, for an account that is bound to cluster-admin.

mod agreement;
mod daemon_sets;
mod tokens;
mod watches;

use objects::meta::Meta;
use serde_json::{Value, json};

use crate::api::{ACCOUNTS, Api, Client, PODS, RBAC, Reply, SECRETS, named, names, pod};
use crate::audit::{Audited, note};

const SCOPES: &str = "/apis/bulkhead.dev/v1/nodescopes";
const WIDGETS: &str = "/apis/example.test/v1/namespaces/default/widgets";

/// Pods `web` and `agent-a` on node `a`, and `db` on node `b`. Returns `agent-a`'s token.
pub(crate) async fn two_nodes(api: &Api) -> String {
    api.admin.create(ACCOUNTS, &named("agent")).await;
    let binding = json!({
        "metadata": {"name": "agents"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
    });
    api.admin.create(&format!("{RBAC}/clusterrolebindings"), &binding).await;
    for (name, node) in [("web", "a"), ("db", "b")] {
        api.admin.create("/api/v1/nodes", &named(node)).await;
        api.admin.create(SECRETS, &named(name)).await;
        api.admin.create(PODS, &pod(name, node)).await;
    }
    token_of(api, &api.admin.create(PODS, &daemon("agent-a", "a")).await).await
}

/// A pod of the account `agent`, as a DaemonSet's controller sends it.
fn daemon(name: &str, node: &str) -> Value {
    let mut pod = pod(name, node);
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": true}]);
    pod["spec"]["serviceAccountName"] = "agent".into();
    pod
}

async fn token_of(api: &Api, pod: &Value) -> String {
    let account = pod.text("/spec/serviceAccountName");
    crate::tokens::mint(&api.admin, account, crate::tokens::bound_to(pod)).await
}

fn scope(name: &str, spec: Value) -> Value {
    let mut scope = json!({"apiVersion": "bulkhead.dev/v1", "kind": "NodeScope", "metadata": {"name": name}, "spec": spec});
    scope["spec"]["serviceAccounts"] = json!([{"namespace": "default", "name": "agent"}]);
    scope
}

/// Creates or replaces the NodeScope of the account `agent`.
pub(crate) async fn set_scope(api: &Api, spec: Value) {
    let admin = api.admin.with("content-type", "application/apply-patch+yaml");
    let path = format!("{SCOPES}/agent?fieldManager=test&fieldValidation=Strict");
    let reply = admin.send("PATCH", &path, scope("agent", spec).to_string()).await;
    assert!(reply.code < 300, "{reply:?}");
}

fn reads(resource: &str, reach: &str) -> Value {
    json!({"rules": [{"apiGroups": [""], "resources": [resource], "read": reach}]})
}

pub(crate) fn warnings(reply: &Reply) -> String {
    let all = reply.headers.get_all("warning").iter();
    all.map(|warning| String::from_utf8_lossy(warning.as_bytes()) + "\n")
        .map(String::from)
        .collect()
}

fn widget(name: &str, node: &str) -> Value {
    json!({"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": name}, "colour": node})
}

/// Widgets belong to the node whose name is their colour.
fn widget_rule(reach: &str) -> Value {
    json!({"apiGroups": ["example.test"], "resources": ["widgets"], "read": reach, "write": reach, "nodeIs": {"fields": ["colour"]}})
}

#[tokio::test]
async fn an_unrelated_object_is_answered_as_an_absent_one() {
    let api = crate::definitions::with_widgets().await;
    let agent = api.bearer(&two_nodes(&api).await);
    set_scope(&api, json!({"rules": [widget_rule("Own")]})).await;
    api.admin.create(WIDGETS, &widget("db", "b")).await;
    let test = json!([{"op": "test", "path": "/colour", "value": "b"}]).to_string();
    let patcher = agent.with("content-type", "application/json-patch+json");
    for (collection, methods) in [
        (PODS, &["GET", "DELETE"][..]),
        (SECRETS, &["GET"]),
        (WIDGETS, &["GET", "PATCH", "DELETE"]),
    ] {
        let path = format!("{collection}/db");
        let ask = async || {
            let mut answers = Vec::new();
            for method in methods {
                let reply = match *method {
                    "PATCH" => patcher.send(method, &path, test.clone()).await,
                    _ => agent.send(method, &path, "").await,
                };
                answers.push((warnings(&reply), reply.expect(404)));
            }
            answers
        };
        let hidden = ask().await;
        api.admin.delete(&format!("{path}?gracePeriodSeconds=0")).await.expect(200);
        assert_eq!(hidden, ask().await);
        assert_eq!(hidden[0].1, api.admin.get(&path).await.expect(404));
    }
}

#[tokio::test]
async fn an_unrelated_object_cannot_be_taken_over_by_any_kind_of_write() {
    let api = crate::definitions::with_widgets().await;
    let agent = api.bearer(&two_nodes(&api).await);
    set_scope(&api, json!({"rules": [widget_rule("Narrow")]})).await;
    let theirs = api.admin.create(WIDGETS, &widget("theirs", "b")).await;
    agent.post(WIDGETS, &widget("planted", "b")).await.expect(403);
    agent.create(WIDGETS, &widget("ours", "a")).await;
    agent.merge(&format!("{WIDGETS}/ours"), &json!({"colour": "b"})).await.expect(403);

    let (path, taken) = (format!("{WIDGETS}/theirs?fieldManager=m"), widget("theirs", "a"));
    agent.post(WIDGETS, &taken).await.expect(409);
    agent.put(&path, &taken).await.expect(404);
    agent.merge(&path, &taken).await.expect(404);
    let applier = agent.with("content-type", "application/apply-patch+yaml");
    applier.send("PATCH", &format!("{path}&force=true"), taken.to_string()).await.expect(409);
    assert_eq!(names(&agent.delete(WIDGETS).await.expect(200)), ["ours"]);
    assert_eq!(api.admin.get(WIDGETS).await.expect(200)["items"], json!([theirs]));
}

#[tokio::test]
async fn an_account_is_named_by_one_scope_even_in_a_race() {
    let api = Api::start().await;
    let create = async |name| api.admin.post(SCOPES, &scope(name, json!({}))).await;
    let mut replies = futures::future::join_all(["x", "y", "z"].map(create)).await;
    replies.sort_by_key(|reply| reply.code);
    let winner = replies.remove(0).expect(201);
    for loser in replies.into_iter().map(|reply| reply.expect(422)) {
        assert_eq!(loser.text("/details/causes/0/field"), "spec.serviceAccounts[0]");
        assert!(loser.text("/message").contains(&format!("NodeScope {:?}", winner.name())));
    }
    let path = format!("{SCOPES}/{}", winner.name());
    api.admin.merge(&path, &json!({"spec": {"mode": "Audit"}})).await.expect(200);
    api.admin.delete(&path).await.expect(200);
    create("next").await.expect(201);
}

async fn review(client: &Client, kind: &str, spec: Value) -> Value {
    let path = format!("/apis/authorization.k8s.io/v1/{kind}");
    client.create(&path, &json!({"spec": spec})).await["status"].take()
}

#[tokio::test]
async fn an_access_review_says_yes_only_where_the_name_or_the_selectors_prove_the_relation() {
    let api = Api::start().await;
    let token = two_nodes(&api).await;
    let (agent, user) = (api.bearer(&token), tokens::user_of(&api, &token).await);
    let features = json!({"apiGroups": ["example.test"], "resources": ["features"], "read": "Narrow", "nodeIs": {"labels": ["node"]}});
    set_scope(&api, json!({"rules": [features]})).await;
    let select = |key: &str, node| json!({"requirements": [{"key": key, "operator": "In", "values": [node]}]});
    for (verb, resource, more, is_allowed) in [
        ("get", "nodes", json!({"subresource": "proxy", "name": "a"}), true),
        ("get", "nodes", json!({"subresource": "proxy", "name": "b"}), false),
        ("create", "nodes", json!({"subresource": "proxy"}), false),
        ("patch", "nodes", json!({"name": "a"}), false),
        ("get", "pods", json!({"namespace": "default", "name": "web"}), true),
        ("get", "pods", json!({"namespace": "default", "name": "db"}), false),
        ("get", "pods", json!({"fieldSelector": select("spec.nodeName", "a")}), false),
        ("list", "pods", json!({"fieldSelector": select("spec.nodeName", "a")}), true),
        ("list", "pods", json!({"fieldSelector": select("spec.nodeName", "b")}), false),
        ("list", "pods", json!({"namespace": "default", "name": "db"}), false),
        ("get", "secrets", json!({"namespace": "default"}), false),
        ("list", "features", json!({"group": "example.test"}), false),
        (
            "list",
            "features",
            json!({"group": "example.test", "labelSelector": select("node", "a")}),
            true,
        ),
        ("*", "*", json!({"group": "*"}), false),
    ] {
        let mut asked = more;
        (asked["verb"], asked["resource"]) = (verb.into(), resource.into());
        let own =
            review(&agent, "selfsubjectaccessreviews", json!({"resourceAttributes": asked})).await;
        assert_eq!(own["allowed"], is_allowed, "{asked}: {own}");
        assert_ne!(own.text("/reason"), "", "{asked}");
        let spec = json!({"user": user["username"], "groups": user["groups"], "extra": user["extra"], "resourceAttributes": asked});
        assert_eq!(review(&api.admin, "subjectaccessreviews", spec).await, own);
    }
    let rules = review(&agent, "selfsubjectrulesreviews", json!({"namespace": "default"})).await;
    assert_eq!(rules["incomplete"], true);
}

#[tokio::test]
async fn audit_mode_allows_warns_of_and_logs_what_enforce_refuses() {
    let audited = Audited::start(false).await;
    let api = &audited.api;
    let agent = api.bearer(&two_nodes(api).await);
    let about_b =
        json!({"metadata": {"name": "about-b"}, "involvedObject": {"kind": "Node", "name": "b"}});
    api.admin.create("/api/v1/namespaces/default/events", &about_b).await;
    let label = json!({"metadata": {"labels": {"trusted": "yes"}}});
    for (mode, codes) in [("Enforce", [403, 404, 404, 403, 403]), ("Audit", [200; 5])] {
        set_scope(api, json!({"mode": mode})).await;
        let replies = [
            agent.get(PODS).await,
            agent.get("/api/v1/nodes/b").await,
            agent.get("/api/v1/namespaces/default/events/about-b").await,
            agent.merge("/api/v1/nodes/a", &label).await,
            agent.get("/metrics").await,
        ];
        for (reply, code) in replies.iter().zip(codes) {
            assert_eq!(reply.code, code, "{reply:?}");
            assert_eq!(
                warnings(reply).matches("Enforce would refuse").count(),
                usize::from(code == 200)
            );
        }
        assert_eq!(warnings(&agent.get("/api/v1/nodes/a").await), "");
        agent.get(&format!("{SECRETS}/web")).await.expect(200);
    }
    let events = audited.stop().await.events("audit.log");
    let with =
        |key| events.iter().filter(|it| note(it, key).contains("NodeScope \"agent\"")).count();
    assert_eq!(with("bulkhead.dev/findings"), 5);
    assert_eq!(events.iter().filter(|it| it["objectRef"]["resource"] == "secrets").count(), 2);
}

#[tokio::test]
async fn a_review_of_another_nodes_access_does_not_name_the_pod_that_gives_it() {
    let api = Api::start().await;
    let agent = api.bearer(&two_nodes(&api).await);
    let mut hidden = daemon("hidden", "b");
    hidden["spec"]["volumes"][0]["secret"]["secretName"] = "key".into();
    let token = token_of(&api, &api.admin.create(PODS, &hidden).await).await;
    let node_b = json!({"username": "system:node:b", "groups": ["system:nodes"], "extra": {}});
    let read = json!({"verb": "get", "resource": "secrets", "namespace": "default", "name": "key"});
    for user in [tokens::user_of(&api, &token).await, node_b] {
        let spec = json!({"user": user["username"], "groups": user["groups"], "extra": user["extra"], "resourceAttributes": read});
        for asker in [&agent, &api.node("a")] {
            let status = review(asker, "subjectaccessreviews", spec.clone()).await;
            assert!(status.flag("/allowed") && !status.to_string().contains("hidden"), "{status}");
        }
    }
}
