use std::time::Duration;

use objects::meta::Meta;
use serde_json::json;

use crate::api::{Api, CONFIG_MAPS, PODS, labelled, named, pod};

#[tokio::test]
async fn a_running_pods_grace_period_can_only_be_shortened() {
    let api = Api::start().await;
    api.admin.create(PODS, &pod("web", "a")).await;
    for (query, grace) in [
        ("", 30),
        ("gracePeriodSeconds=60", 30),
        ("gracePeriodSeconds=20", 20),
        ("gracePeriodSeconds=0", 0),
    ] {
        let deleted = api.admin.delete(&format!("{PODS}/web?{query}")).await.expect(200);
        assert_eq!(deleted["metadata"]["deletionGracePeriodSeconds"], grace);
        assert_eq!(api.admin.names(PODS).await.is_empty(), grace == 0);
    }
    api.admin.create(PODS, &pod("unscheduled", "")).await;
    api.admin.delete(&format!("{PODS}/unscheduled")).await.expect(200);
    assert!(api.admin.names(PODS).await.is_empty());
}

#[tokio::test]
async fn a_node_learns_that_a_pod_was_deleted_by_force() {
    let api = Api::start().await;
    api.admin.create(PODS, &pod("web", "a")).await;
    let mut watch = api.node("a").watch(PODS, "fieldSelector=spec.nodeName=a").await;
    watch.expect("ADDED web").await;
    api.admin.delete(&format!("{PODS}/web?gracePeriodSeconds=0")).await.expect(200);
    for event in ["MODIFIED web", "DELETED web"] {
        assert_eq!(watch.expect(event).await["metadata"]["deletionGracePeriodSeconds"], 0);
    }
}

#[tokio::test]
async fn an_object_goes_with_its_last_finalizer() {
    let api = Api::start().await;
    let path = format!("{CONFIG_MAPS}/a");
    api.admin
        .create(
            CONFIG_MAPS,
            &json!({"metadata": {"name": "a", "finalizers": ["example.test/keep"]}}),
        )
        .await;
    let marked =
        api.admin.delete(&format!("{path}?propagationPolicy=Foreground")).await.expect(200);
    assert_eq!(
        marked["metadata"]["finalizers"],
        json!(["example.test/keep", "foregroundDeletion"])
    );

    let revive =
        json!({"metadata": {"deletionTimestamp": null, "finalizers": ["example.test/keep"]}});
    assert!(api.admin.merge(&path, &revive).await.expect(200).is_terminating());
    api.admin.merge(&path, &json!({"metadata": {"finalizers": null}})).await.expect(200);
    api.admin.get(&path).await.expect(404);
}

#[tokio::test]
async fn a_precondition_protects_a_newer_object() {
    let api = Api::start().await;
    let object = api.admin.create(CONFIG_MAPS, &named("a")).await;
    for (field, value, code) in
        [("uid", "older", 409), ("resourceVersion", "1", 409), ("uid", object.uid(), 200)]
    {
        let options = json!({"preconditions": {field: value}});
        api.admin
            .send("DELETE", &format!("{CONFIG_MAPS}/a"), options.to_string())
            .await
            .expect(code);
    }
}

#[tokio::test]
async fn deleting_a_collection_keeps_to_its_selector() {
    let api = Api::start().await;
    for (name, tier) in [("a", "web"), ("b", "db"), ("c", "web")] {
        api.admin.create(CONFIG_MAPS, &labelled(name, tier)).await;
    }
    api.admin.delete(&format!("{CONFIG_MAPS}?labelSelector=tier%20in%20(")).await.expect(400);
    api.admin.delete("/api/v1/configmaps").await.expect(405);
    api.admin.delete(&format!("{CONFIG_MAPS}?labelSelector=tier=web")).await.expect(200);
    assert_eq!(api.admin.names(CONFIG_MAPS).await, ["b"]);
}

#[tokio::test]
async fn a_namespace_stays_until_it_is_finalized() {
    let api = Api::start().await;
    let path = "/api/v1/namespaces/shop";
    api.admin.create("/api/v1/namespaces", &named("shop")).await;
    api.admin.delete(path).await.expect(200);
    let mut namespace = api.admin.delete(path).await.expect(200);
    assert_eq!(namespace["status"]["phase"], "Terminating");
    namespace["spec"] = json!({});
    api.admin.put(&format!("{path}/finalize"), &namespace).await.expect(200);
    api.admin.get(path).await.expect(404);
    api.admin.delete("/api/v1/namespaces/kube-system").await.expect(403);
}

#[tokio::test]
async fn an_event_expires_whatever_time_it_claims() {
    const EVENTS: &str = "/api/v1/namespaces/default/events";
    let api = Api::start_with(|config| config.event_lifetime = Duration::from_millis(100)).await;
    api.admin.create(CONFIG_MAPS, &named("stays")).await;
    let mut watch = api.admin.watch(EVENTS, "").await;
    let event = json!({"metadata": {"name": "e"}, "involvedObject": {"namespace": "default"}, "lastTimestamp": "2999-01-01T00:00:00Z"});
    api.admin.create(EVENTS, &event).await;
    watch.expect("ADDED e").await;
    watch.expect("DELETED e").await;
    assert_eq!(api.admin.names(CONFIG_MAPS).await, ["stays"]);
}
