use std::collections::BTreeSet;

use futures::future::join_all;
use objects::meta::Meta;
use serde_json::json;

use crate::api::{ACCOUNTS, Api, CONFIG_MAPS, PODS, named, pod};

#[tokio::test]
async fn an_update_must_be_based_on_the_current_version() {
    let api = Api::start().await;
    let path = format!("{CONFIG_MAPS}/a");
    let mut object = api.admin.create(CONFIG_MAPS, &named("a")).await;
    assert_eq!(
        api.admin.post(CONFIG_MAPS, &named("a")).await.expect(409)["reason"],
        "AlreadyExists"
    );
    assert_eq!(
        api.admin.put(&path, &object).await.expect(200),
        object,
        "an update that changes nothing is no write"
    );

    object["data"] = json!({"k": "v"});
    assert_ne!(
        api.admin.put(&path, &object).await.expect(200).resource_version(),
        object.resource_version()
    );
    assert_eq!(api.admin.put(&path, &object).await.expect(409)["reason"], "Conflict");
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_patches_all_take_effect() {
    let api = Api::start().await;
    let path = format!("{CONFIG_MAPS}/a");
    api.admin.create(CONFIG_MAPS, &named("a")).await;
    let patch = async |index| {
        api.admin.merge(&path, &json!({"data": {format!("k{index}"): "v"}})).await.expect(200)
    };
    join_all((0..20).map(patch)).await;
    assert_eq!(api.admin.get(&path).await.expect(200).entries("/data").count(), 20);
}

#[tokio::test]
async fn a_dry_run_stores_nothing() {
    let api = Api::start().await;
    let kept = api.admin.create(CONFIG_MAPS, &named("kept")).await;
    api.admin.create(&format!("{CONFIG_MAPS}?dryRun=All"), &named("new")).await;
    let path = format!("{CONFIG_MAPS}/kept?dryRun=All");
    api.admin.merge(&path, &json!({"data": {"k": "v"}})).await.expect(200);
    api.admin.delete(&path).await.expect(200);
    api.admin.send("DELETE", &path, "{}").await.expect(200);
    api.admin.delete(&format!("{CONFIG_MAPS}?dryRun=All")).await.expect(200);
    assert_eq!(api.admin.get(CONFIG_MAPS).await.expect(200)["items"], json!([kept]));
}

#[tokio::test]
async fn an_unknown_field_is_refused_warned_of_or_ignored() {
    let api = Api::start().await;
    let object = json!({"metadata": {"generateName": "a-"}, "od\"d\u{1b}[2J": 1});
    let post = async |strictness| {
        api.admin.post(&format!("{CONFIG_MAPS}?fieldValidation={strictness}"), &object).await
    };
    post("Strict").await.expect(400);
    assert!(!post("Ignore").await.headers.contains_key("warning"));
    let warned = post("Warn").await;
    assert_eq!(warned.headers["warning"], r#"299 - "unknown field \"od\\\"d\\u{1b}[2J\"""#);
    assert_eq!(warned.expect(201).entries("").count(), 3);
}

#[tokio::test]
async fn bodies_past_the_limits_are_refused() {
    let api = Api::start().await;
    api.admin.send("POST", CONFIG_MAPS, vec![b' '; (3 << 20) + 1]).await.expect(413);
    for body in
        ["", "[]", "null", "{", r#"{"metadata": 1}"#, r#"{"kind": "Secret"}"#, &"[".repeat(10_000)]
    {
        assert_eq!(
            api.admin.send("POST", CONFIG_MAPS, body.to_owned()).await.code,
            400,
            "{body:.20}"
        );
    }
    api.admin.with("content-type", "text/html").post(CONFIG_MAPS, &named("a")).await.expect(415);
    api.admin
        .with("content-type", "application/yaml")
        .send("POST", CONFIG_MAPS, "metadata:\n  name: a\n")
        .await
        .expect(201);
}

#[tokio::test]
async fn a_new_object_needs_a_namespace_that_is_staying() {
    let api = Api::start().await;
    let path = "/api/v1/namespaces/shop/configmaps";
    api.admin.post(path, &named("a")).await.expect(404);
    api.admin.create("/api/v1/namespaces", &named("shop")).await;
    api.admin.create(path, &named("a")).await;
    api.admin.delete("/api/v1/namespaces/shop").await.expect(200);
    assert_eq!(
        api.admin.post(path, &named("b")).await.expect(403)["details"]["causes"][0]["reason"],
        "NamespaceTerminating"
    );
}

#[tokio::test]
async fn a_pod_gets_its_accounts_token_unless_told_otherwise() {
    let api = Api::start().await;
    let has_token = |pod: &serde_json::Value| {
        pod.has("/spec/volumes/1/projected") && pod.has("/spec/containers/0/volumeMounts/0")
    };
    assert!(has_token(&api.admin.create(PODS, &pod("plain", "")).await));

    let mut quiet = pod("quiet", "");
    quiet["spec"]["serviceAccountName"] = "quiet".into();
    api.admin.post(PODS, &quiet).await.expect(403);
    let account = json!({"metadata": {"name": "quiet"}, "automountServiceAccountToken": false, "imagePullSecrets": [{"name": "pull"}]});
    api.admin.create(ACCOUNTS, &account).await;
    let quiet = api.admin.create(PODS, &quiet).await;
    assert!(!has_token(&quiet));
    assert_eq!(quiet["spec"]["imagePullSecrets"], account["imagePullSecrets"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn services_never_share_an_address_or_a_node_port() {
    const SERVICES: &str = "/api/v1/namespaces/default/services";
    let api = Api::start().await;
    let service = |address: &str, node_port: Option<u16>| {
        let spec = json!({"type": "NodePort", "clusterIP": address, "ports": [{"port": 80, "nodePort": node_port}]});
        json!({"metadata": {"generateName": "s-"}, "spec": spec})
    };
    let picked =
        join_all((0..100).map(async |_| api.admin.create(SERVICES, &service("", None)).await))
            .await;
    for field in ["/spec/clusterIP", "/spec/ports/0/nodePort"] {
        assert_eq!(
            picked
                .iter()
                .map(|service| service.at(field).to_string())
                .collect::<BTreeSet<_>>()
                .len(),
            100
        );
    }

    for wanted in [service("10.96.0.10", None), service("", Some(30_001))] {
        let mut rivals = join_all((0..8).map(|_| api.admin.post(SERVICES, &wanted))).await;
        rivals.sort_by_key(|reply| reply.code);
        assert_eq!(
            rivals.iter().map(|reply| reply.code).collect::<Vec<_>>(),
            [201, 422, 422, 422, 422, 422, 422, 422]
        );
        api.admin.delete(&format!("{SERVICES}/{}", rivals[0].body.name())).await.expect(200);
        api.admin.create(SERVICES, &wanted).await;
    }
    for outside in [service("10.96.0.1", None), service("192.0.2.1", None), service("", Some(80))] {
        api.admin.post(SERVICES, &outside).await.expect(422);
    }
}

#[tokio::test]
async fn a_service_cannot_name_an_address_that_is_not_allocated() {
    let api = Api::start().await;
    for (addresses, code) in [
        (json!(["10.096.0.1"]), 422),
        (json!(["10.96.0.9", "fd00::1"]), 422),
        (json!(["10.96.0.9"]), 201),
    ] {
        let spec = json!({"clusterIP": addresses[0], "clusterIPs": addresses, "ipFamilyPolicy": "PreferDualStack", "ports": [{"port": 80}]});
        let service = json!({"metadata": {"name": "a"}, "spec": spec});
        api.admin.post("/api/v1/namespaces/default/services", &service).await.expect(code);
    }
}
