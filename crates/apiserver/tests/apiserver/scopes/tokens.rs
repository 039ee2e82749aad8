//! How a scope gets from a pod into its tokens, and from one token into the next.

use objects::meta::Meta;
use serde_json::{Value, json};

use super::{SCOPES, daemon, reads, set_scope, token_of, two_nodes};
use crate::api::{ACCOUNTS, Api, PODS, named, pod};
use crate::tokens::{bound_to, mint};

const MARK: &str = "bulkhead.dev/node-scoped";
const CNI_TOKEN: &str = "/api/v1/namespaces/kube-system/serviceaccounts/cni/token";

/// Whom a TokenReview takes the token for.
pub(super) async fn user_of(api: &Api, token: &str) -> Value {
    let review = json!({"spec": {"token": token}});
    let mut review = api.admin.create("/apis/authentication.k8s.io/v1/tokenreviews", &review).await;
    review["status"]["user"].take()
}

#[tokio::test]
async fn no_write_changes_whether_a_pods_tokens_are_scoped() {
    let api = Api::start().await;
    two_nodes(&api).await;
    let owners = daemon("any", "")["metadata"]["ownerReferences"].take();
    for (mut new, is_scoped) in [(daemon("orphaned", ""), true), (pod("adopted", ""), false)] {
        let forged = json!({MARK: if is_scoped { "" } else { "true" }});
        new["metadata"]["annotations"] = forged.clone();
        let path = format!("{PODS}/{}", api.admin.create(PODS, &new).await.name());
        let binding = json!({"metadata": {"name": new.name(), "annotations": forged}, "target": {"name": "a"}});
        let bound = api.admin.post(&format!("{path}/binding"), &binding).await;
        let mark = |pod: &Value| pod.annotation(MARK).map(str::to_owned);
        assert_eq!(
            (bound.code, mark(&api.admin.get(&path).await.body)),
            (201, is_scoped.then(|| "true".into()))
        );

        let edit = json!({"metadata": {
            "annotations": (!is_scoped).then_some(forged),
            "ownerReferences": (!is_scoped).then_some(&owners),
        }});
        api.admin.merge(&format!("{path}/status"), &edit).await.expect(200);
        let token = token_of(&api, &api.admin.merge(&path, &edit).await.expect(200)).await;
        assert_eq!(
            api.bearer(&token).get("/api/v1/nodes").await.code,
            if is_scoped { 403 } else { 200 }
        );
        let carried = user_of(&api, &token).await["extra"]["bulkhead.dev/node-scope"].take();
        assert_eq!(carried, json!(is_scoped.then_some(["system:serviceaccount:default:agent"])));
    }
}

#[tokio::test]
async fn naming_an_account_holds_the_tokens_that_it_has_already() {
    let api = Api::start().await;
    two_nodes(&api).await;
    let mut plain = pod("plain", "b");
    plain["spec"]["serviceAccountName"] = "agent".into();
    let placed = api.bearer(&token_of(&api, &api.admin.create(PODS, &plain).await).await);
    let homeless = api.bearer(&mint(&api.admin, "agent", json!({})).await);
    let codes = async || {
        let mut codes = Vec::new();
        for (client, node) in [(&placed, "a"), (&placed, "b"), (&homeless, "b")] {
            codes.push(client.get(&format!("/api/v1/nodes/{node}")).await.code);
        }
        codes
    };
    set_scope(&api, json!({})).await;
    assert_eq!(codes().await, [404, 200, 403]);
    api.admin.delete(&format!("{SCOPES}/agent")).await.expect(200);
    assert_eq!(codes().await, [200; 3]);
}

#[tokio::test]
async fn a_scoped_caller_mints_only_named_accounts_tokens_which_inherit_its_pod_node_and_scope() {
    let api = Api::start().await;
    let agent = api.bearer(&two_nodes(&api).await);
    api.admin.create("/api/v1/namespaces/kube-system/serviceaccounts", &named("cni")).await;
    agent.post(CNI_TOKEN, &json!({"spec": {}})).await.expect(403);
    let mut spec = reads("pods", "Narrow");
    let rule = json!({"apiGroups": [""], "resources": ["serviceaccounts/token"], "namespaces": ["kube-system"], "names": ["cni"], "write": "Own"});
    spec["rules"].as_array_mut().unwrap().push(rule);
    set_scope(&api, spec).await;

    let db = api.admin.get(&format!("{PODS}/db")).await.expect(200);
    let node = json!({"boundObjectRef": {"kind": "Node", "name": "b"}});
    for spec in [json!({"audiences": ["vault"]}), bound_to(&db), node] {
        agent.post(CNI_TOKEN, &json!({"spec": spec})).await.expect(403);
    }
    agent.post(&format!("{ACCOUNTS}/default/token"), &json!({"spec": {}})).await.expect(403);

    let spec = json!({"audiences": [authority::token::ISSUER], "expirationSeconds": 1_000_000});
    let first = agent.create(CNI_TOKEN, &json!({"spec": spec})).await;
    assert_eq!(first["spec"]["expirationSeconds"], 24 * 60 * 60);
    let cni = api.bearer(first.text("/status/token"));
    let second = cni.create(CNI_TOKEN, &json!({"spec": {}})).await;
    let tokens = [&first, &second].map(|request| request.text("/status/token"));
    for token in tokens {
        let user = user_of(&api, token).await;
        assert_eq!(user["username"], "system:serviceaccount:kube-system:cni");
        assert_eq!(user["extra"]["authentication.kubernetes.io/pod-name"], json!(["agent-a"]));
        assert_eq!(api.bearer(token).names(PODS).await, ["agent-a", "web"]);
        api.bearer(token).get("/api/v1/nodes/b").await.expect(404);
    }
    let on_b = json!({"boundObjectRef": {"kind": "Node", "name": "b"}});
    let podless = api.bearer(&mint(&api.admin, "agent", on_b).await);
    let third = podless.create(CNI_TOKEN, &json!({"spec": {}})).await;
    assert_eq!(api.bearer(third.text("/status/token")).names(PODS).await, ["db"]);

    api.admin.delete(&format!("{PODS}/agent-a?gracePeriodSeconds=0")).await.expect(200);
    for token in tokens {
        api.bearer(token).get(PODS).await.expect(401);
    }
}

#[tokio::test]
async fn a_scoped_caller_cannot_impersonate_whatever_its_rules_say() {
    let api = Api::start().await;
    let agent = api.bearer(&two_nodes(&api).await);
    set_scope(
        &api,
        json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "write": "Cluster"}]}),
    )
    .await;
    for user in ["admin", "system:serviceaccount:default:default"] {
        let masked =
            agent.with("impersonate-user", user).with("impersonate-group", "system:masters");
        assert!(masked.get(PODS).await.expect(403).text("/message").contains("never impersonates"));
    }
    // To act as a named account without its pod is no way around its scope either.
    api.user("system:serviceaccount:default:agent").get(PODS).await.expect(403);
    api.user("system:serviceaccount:default:default").get(PODS).await.expect(200);
}
