use objects::meta::Meta;
use serde_json::json;

use crate::api::{ACCOUNTS, Api, PODS, SECRETS, named, pod};

const ALL_PODS: &str = "/api/v1/pods";

/// Pod `web` on node `a` and pod `db` on node `b`, each with its Secret.
async fn two_nodes() -> Api {
    let api = Api::start().await;
    for (name, node) in [("web", "a"), ("db", "b")] {
        api.admin.create(SECRETS, &named(name)).await;
        api.admin.create(PODS, &pod(name, node)).await;
    }
    api
}

#[tokio::test]
async fn a_node_sees_its_own_pods_and_their_secrets_alone() {
    let api = two_nodes().await;
    let node = api.node("a");
    assert_eq!(node.names(&format!("{ALL_PODS}?fieldSelector=spec.nodeName=a")).await, ["web"]);
    assert_eq!(node.names(&format!("{SECRETS}?fieldSelector=metadata.name=web")).await, ["web"]);
    assert!(
        node.names(&format!("{ALL_PODS}?fieldSelector=spec.nodeName=a,spec.nodeName=b"))
            .await
            .is_empty()
    );
    node.get(&format!("{SECRETS}/web")).await.expect(200);
    for path in [
        ALL_PODS,
        "/api/v1/pods?watch=true",
        "/api/v1/watch/pods",
        "/api/v1/pods?fieldSelector=spec.nodeName=b",
        "/api/v1/pods?labelSelector=spec.nodeName=a",
        "/api/v1/namespaces/default/pods/db?fieldSelector=spec.nodeName=a",
        "/api/v1/namespaces/default/pods/db/log",
        SECRETS,
        "/api/v1/secrets?fieldSelector=metadata.name=web",
        "/api/v1/namespaces/default/secrets/db",
        "/api/v1/namespaces/default/secrets/db?fieldSelector=metadata.name=web",
        "/api/v1/watch/namespaces/default/secrets/db?fieldSelector=metadata.name=web",
    ] {
        assert_eq!(node.get(path).await.code, 403, "{path}");
    }
}

#[tokio::test]
async fn a_node_that_sees_a_pod_may_already_read_its_secret() {
    let api = Api::start().await;
    let node = api.node("a");
    let mut pods = node.watch(ALL_PODS, "fieldSelector=spec.nodeName=a").await;
    api.admin.create(SECRETS, &named("web")).await;
    api.admin.create(PODS, &pod("web", "")).await;
    node.get(&format!("{SECRETS}/web")).await.expect(403);

    let (path, binding) = (
        format!("{PODS}/web/binding"),
        json!({"metadata": {"name": "web"}, "target": {"name": "a"}}),
    );
    let read = async {
        assert!(pods.expect("ADDED web").await.condition_holds("PodScheduled"));
        node.get(&format!("{SECRETS}/web")).await.expect(200);
    };
    tokio::join!(api.admin.create(&path, &binding), read);
    api.admin.post(&path, &binding).await.expect(409);
}

#[tokio::test]
async fn a_secrets_watch_ends_when_its_pod_finishes() {
    let api = two_nodes().await;
    let mut watch = api.node("a").watch(SECRETS, "fieldSelector=metadata.name=web").await;
    let mut other = api.node("b").watch(SECRETS, "fieldSelector=metadata.name=db").await;
    watch.expect("ADDED web").await;
    other.expect("ADDED db").await;

    let status = format!("{PODS}/web/status");
    api.node("a").merge(&status, &json!({"status": {"phase": "Succeeded"}})).await.expect(200);
    for name in ["web", "db"] {
        api.admin
            .merge(&format!("{SECRETS}/{name}"), &json!({"stringData": {"key": "new"}}))
            .await
            .expect(200);
    }
    watch.expect_end(403).await;
    other.expect("MODIFIED db").await;
    api.node("a").merge(&status, &json!({"status": {"phase": "Running"}})).await.expect(403);
}

#[tokio::test]
async fn conditions_hold_for_every_way_to_write() {
    let api = two_nodes().await;
    let node = api.node("a");
    node.post("/api/v1/nodes", &named("b")).await.expect(403);
    node.post("/api/v1/nodes", &json!({"metadata": {"generateName": "a"}})).await.expect(403);
    node.create("/api/v1/nodes", &named("a")).await;
    let untainted = json!({"spec": {"taints": null}});
    node.merge("/api/v1/nodes/a", &untainted).await.expect(403);
    api.admin.merge("/api/v1/nodes/a", &untainted).await.expect(200);

    for (label, code) in [("kubernetes.io/os", 200), ("trusted", 403)] {
        let object = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "labels": {label: "linux"}}});
        let operations =
            json!([{"op": "add", "path": "/metadata/labels", "value": {label: "linux"}}]);
        for path in [
            "/api/v1/nodes/a?fieldManager=m",
            "/api/v1/nodes/a/status?fieldManager=m",
            "/api/v1/nodes/a?fieldManager=m&dryRun=All",
        ] {
            assert_eq!(node.put(path, &object).await.code, code, "PUT {path}");
            for (patch, body) in [
                ("merge-patch+json", &object),
                ("strategic-merge-patch+json", &object),
                ("apply-patch+yaml", &object),
                ("json-patch+json", &operations),
            ] {
                let client = node.with("content-type", &format!("application/{patch}"));
                assert_eq!(
                    client.send("PATCH", path, body.to_string()).await.code,
                    code,
                    "{patch} {path}"
                );
            }
        }
    }
    node.merge(&format!("{PODS}/web/status"), &json!({"metadata": {"labels": {"app": "db"}}}))
        .await
        .expect(403);
    node.delete(&format!("{PODS}/db")).await.expect(403);
    node.delete(&format!("{PODS}/web?gracePeriodSeconds=0")).await.expect(200);
}

#[tokio::test]
async fn only_a_node_itself_opens_its_tunnel() {
    let api = two_nodes().await;
    api.node("a").send("POST", "/api/v1/nodes/b/tunnel", "").await.expect(403);
    api.admin.send("POST", "/api/v1/nodes/b/tunnel", "").await.expect(403);
    let refusal = api
        .node("a")
        .with("upgrade", "bulkhead-tunnel/2")
        .send("POST", "/api/v1/nodes/a/tunnel", "")
        .await
        .expect(400);
    assert!(refusal.text("/message").contains("bulkhead-tunnel/1"));
    let refusal = api.admin.get(&format!("{PODS}/web/log")).await.expect(503);
    assert!(refusal.text("/message").contains("not connected"));
}

#[tokio::test]
async fn a_node_cannot_fill_its_object_so_that_no_taint_fits() {
    let api = Api::start().await;
    let (node, status) = (api.node("a"), "/api/v1/nodes/a/status");
    node.create("/api/v1/nodes", &named("a")).await;
    let padding = |bytes| json!({"status": {"nodeInfo": {"osImage": "x".repeat(bytes)}}});
    assert_eq!(node.merge(status, &padding(1 << 20)).await.code, 200);
    assert_eq!(node.merge(status, &padding(2 << 20)).await.code, 413);
    assert_eq!(api.admin.merge(status, &padding(2 << 20)).await.code, 200);
}

#[tokio::test]
async fn a_nodes_patch_learns_nothing_of_anothers_event() {
    const EVENTS: &str = "/api/v1/namespaces/default/events";
    let api = two_nodes().await;
    for (pod, host) in [("web", "a"), ("db", "b")] {
        let about = json!({"kind": "Pod", "namespace": "default", "name": pod});
        let event = json!({"metadata": {"name": pod}, "involvedObject": about, "source": {"host": host}, "message": "hunter2"});
        api.node(host).create(EVENTS, &event).await;
    }
    let node = api.node("a").with("content-type", "application/json-patch+json");
    let test = |guess| json!([{"op": "test", "path": "/message", "value": guess}]);
    node.send("PATCH", &format!("{EVENTS}/web"), test("hunter2").to_string()).await.expect(200);
    let echo = json!([{"op": "copy", "from": "/message", "path": "/kind"}]);
    for patch in [echo, test("hunter2"), test("wrong")] {
        let refusal =
            node.send("PATCH", &format!("{EVENTS}/db"), patch.to_string()).await.expect(403);
        assert!(!refusal.to_string().contains("hunter2"));
    }
}

#[tokio::test]
async fn a_node_evicts_and_sweeps_only_its_own() {
    const SLICES: &str = "/apis/resource.k8s.io/v1/resourceslices";
    let api = two_nodes().await;
    for (pod, node, code) in [("db", "b", 403), ("web", "a", 201)] {
        let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
        let spec = json!({"nodeName": node, "driver": "gpu.example.test", "pool": pool});
        api.node(node).create(SLICES, &json!({"metadata": {"name": node}, "spec": spec})).await;
        api.node("a").post(&format!("{PODS}/{pod}/eviction"), &named(pod)).await.expect(code);
    }
    api.node("a").delete(SLICES).await.expect(403);
    api.node("a").delete(&format!("{SLICES}?fieldSelector=spec.nodeName=a")).await.expect(200);
    assert_eq!(api.admin.names(SLICES).await, ["b"]);
}

#[tokio::test]
async fn a_node_reports_a_pod_address_from_a_pool_only_while_it_is_declared() {
    const POOLS: &str = "/apis/bulkhead.dev/v1/addresspools";
    let api = two_nodes().await;
    let report = async |address: &str| {
        let status = json!({"status": {"podIP": address}});
        api.node("a").merge(&format!("{PODS}/web/status"), &status).await.code
    };
    let pool = |range: &str| json!({"metadata": {"name": "cni"}, "spec": {"cidrs": [range]}});
    assert_eq!(report("172.20.0.1").await, 403);
    api.admin.post(POOLS, &pool("172.20.0.0")).await.expect(422);
    api.admin.create(POOLS, &pool("172.20.0.0/16")).await;
    assert_eq!(report("172.20.0.1").await, 200);
    api.admin.delete(&format!("{POOLS}/cni")).await.expect(200);
    assert_eq!(report("172.20.0.2").await, 403);
}

#[tokio::test]
async fn a_node_gets_a_token_for_the_audience_that_a_pods_storage_driver_asks_for() {
    let api = Api::start().await;
    for driver in ["inline", "claimed", "unused"] {
        let spec = json!({"tokenRequests": [{"audience": driver}]});
        let driver = json!({"metadata": {"name": driver}, "spec": spec});
        api.admin.create("/apis/storage.k8s.io/v1/csidrivers", &driver).await;
    }
    let (size, modes) = (json!({"storage": "1Gi"}), ["ReadWriteOnce"]);
    let claim =
        json!({"volumeName": "data", "accessModes": modes, "resources": {"requests": size}});
    let volume = json!({
        "claimRef": {"namespace": "default", "name": "data"}, "accessModes": modes, "capacity": size,
        "csi": {"driver": "claimed", "volumeHandle": "1"},
    });
    for (path, spec) in
        [("namespaces/default/persistentvolumeclaims", claim), ("persistentvolumes", volume)]
    {
        let object = json!({"metadata": {"name": "data"}, "spec": spec});
        api.admin.create(&format!("/api/v1/{path}"), &object).await;
    }
    let mut web = pod("web", "a");
    web["spec"]["volumes"] = json!([
        {"name": "a", "csi": {"driver": "inline"}},
        {"name": "b", "persistentVolumeClaim": {"claimName": "data"}},
    ]);
    let bound =
        json!({"kind": "Pod", "name": "web", "uid": api.admin.create(PODS, &web).await.uid()});
    for (audience, code) in [("inline", 201), ("claimed", 201), ("unused", 403)] {
        let request = json!({"spec": {"boundObjectRef": bound, "audiences": [audience]}});
        api.node("a").post(&format!("{ACCOUNTS}/default/token"), &request).await.expect(code);
    }
}
