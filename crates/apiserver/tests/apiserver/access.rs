use std::convert::Infallible;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use objects::meta::Meta;
use serde_json::json;
use tower::ServiceExt;

use crate::api::{Api, CONFIG_MAPS, RBAC, SECRETS, named, rule};

#[tokio::test]
async fn anonymous_callers_get_health_and_version_and_nothing_else() {
    let api = Api::start().await;
    for path in ["/healthz", "/livez", "/readyz", "/version"] {
        api.anonymous().get(path).await.expect(200);
    }
    for path in [
        "/",
        "/api",
        "/apis",
        "/api/v1",
        "/openapi/v3",
        SECRETS,
        "/api/v1/absent",
        "/api/v1/pods?fieldSelector=(",
    ] {
        api.anonymous().get(path).await.expect(403);
    }
    api.anonymous().with("impersonate-user", "system:apiserver").get(SECRETS).await.expect(403);
    for path in ["/api", "/apis", "/api/v1", "/openapi/v3", "/openapi/v3/api/v1"] {
        api.user("ann").get(path).await.expect(200);
    }
}

#[tokio::test]
async fn readyz_waits_for_every_part() {
    let api = Api::start().await;
    let part = api.server.wait_for("controllers");
    api.anonymous().get("/readyz").await.expect(500);
    api.anonymous().get("/livez").await.expect(200);
    part.done();
    api.anonymous().get("/readyz").await.expect(200);
}

#[tokio::test]
async fn a_denial_does_not_tell_whether_the_object_exists() {
    let api = Api::start().await;
    let path = format!("{SECRETS}/key");
    let absent = api.user("ann").get(&path).await.expect(403);
    api.admin.create(SECRETS, &named("key")).await;
    assert_eq!(api.user("ann").get(&path).await.expect(403), absent);
    assert!(absent.text("/message").contains(r#"user "ann" cannot get secrets "key""#), "{absent}");
}

#[tokio::test]
async fn a_namespace_in_the_url_does_not_reach_cluster_scoped_objects() {
    let api = Api::start().await;
    let binding = json!({
        "metadata": {"name": "all"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "User", "name": "ann"}],
    });
    api.admin.create(&format!("{RBAC}/namespaces/default/rolebindings"), &binding).await;
    let ann = api.user("ann");
    ann.get(SECRETS).await.expect(200);
    ann.get("/api/v1/namespaces/default").await.expect(200);
    for (path, code) in [
        ("/api/v1/namespaces/default/nodes", 404),
        ("/api/v1/namespaces/default/namespaces", 404),
        ("/api/v1/namespaces/default/namespaces/kube-system", 404),
        ("/apis/rbac.authorization.k8s.io/v1/namespaces/default/clusterroles", 404),
        ("/api/v1/namespaces/default/secrets/..%2F..%2Fkube-system", 404),
        ("/api/v1/namespaces/default/secrets/..", 400),
        ("/api/v1/namespaces//secrets", 403),
        ("/api/v1/secrets?fieldSelector=metadata.namespace=default", 403),
    ] {
        assert_eq!(ann.get(path).await.code, code, "{path}");
    }
    ann.post(CONFIG_MAPS, &json!({"metadata": {"name": "a", "namespace": "kube-system"}}))
        .await
        .expect(400);
}

#[tokio::test]
async fn a_rule_that_names_an_object_reaches_no_other() {
    let api = Api::start().await;
    let mut only_one = rule(&["get", "list", "update", "patch"], "configmaps");
    only_one["resourceNames"] = json!(["one"]);
    api.grant("one", "ann", only_one).await;
    for name in ["one", "one-more"] {
        api.admin.create(CONFIG_MAPS, &named(name)).await;
    }
    let ann = api.user("ann");
    assert_eq!(ann.names(&format!("{CONFIG_MAPS}?fieldSelector=metadata.name=one")).await, ["one"]);
    ann.get(CONFIG_MAPS).await.expect(403);
    ann.put(&format!("{CONFIG_MAPS}/one"), &named("one-more")).await.expect(400);
    ann.merge(&format!("{CONFIG_MAPS}/one"), &named("one-more")).await.expect(400);
}

#[tokio::test]
async fn creating_by_apply_takes_the_right_to_create() {
    let api = Api::start().await;
    api.grant("patch", "ann", rule(&["patch"], "configmaps")).await;
    let ann = api.user("ann").with("content-type", "application/apply-patch+yaml");
    let path = format!("{CONFIG_MAPS}/new?fieldManager=ann");
    let apply =
        || ann.send("PATCH", &path, "{apiVersion: v1, kind: ConfigMap, metadata: {name: new}}");
    apply().await.expect(403);
    api.grant("create", "ann", rule(&["create"], "configmaps")).await;
    apply().await.expect(201);
}

#[tokio::test]
async fn nobody_binds_a_role_that_is_stronger_than_their_own() {
    let api = Api::start().await;
    api.grant("binder", "ann", rule(&["create"], "clusterrolebindings")).await;
    let path = format!("{RBAC}/clusterrolebindings");
    let binding = |role| json!({"metadata": {"name": "mine"}, "roleRef": {"kind": "ClusterRole", "name": role}});
    api.user("ann").post(&path, &binding("cluster-admin")).await.expect(403);
    api.user("ann").post(&path, &binding("binder")).await.expect(201);
}

#[tokio::test]
async fn a_right_lost_while_the_body_arrives_stops_the_write() {
    let api = Api::start().await;
    api.grant("writer", "ann", rule(&["create"], "configmaps")).await;
    let admin = api.admin.clone();
    let body = stream::once(async move {
        admin.delete(&format!("{RBAC}/clusterrolebindings/writer")).await.expect(200);
        Ok::<_, Infallible>(Frame::data(Bytes::from(named("late").to_string())))
    });
    let request = http::Request::post(CONFIG_MAPS)
        .header("impersonate-user", "ann")
        .body(StreamBody::new(body.boxed()));
    assert_eq!(
        api.server.connect_as_server().oneshot(request.unwrap()).await.unwrap().status(),
        403
    );
    assert!(api.admin.names(CONFIG_MAPS).await.is_empty());
}

#[tokio::test]
async fn an_access_review_agrees_with_the_request() {
    let api = Api::start().await;
    api.grant("reader", "ann", rule(&["list"], "configmaps")).await;
    for (resource, path, allowed) in
        [("configmaps", CONFIG_MAPS, true), ("secrets", SECRETS, false)]
    {
        let review = json!({"spec": {"resourceAttributes": {"verb": "list", "resource": resource, "namespace": "default"}}});
        let review = api
            .user("ann")
            .create("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review)
            .await;
        assert_eq!(review["status"]["allowed"], allowed);
        assert_eq!(api.user("ann").get(path).await.code == 200, allowed);
    }
}
