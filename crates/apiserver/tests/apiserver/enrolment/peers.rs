//! What a node learns of the others, and what it cannot take from them.

use objects::meta::Meta;
use serde_json::{Value, json};

use super::{NODES, join};
use crate::api::{Api, named};

const PEERS: &str = "/apis/bulkhead.dev/v1/nodepeers";

fn at(address: &str) -> Value {
    json!({"status": {"addresses": [{"type": "InternalIP", "address": address}]}})
}

#[tokio::test]
async fn a_peer_shows_its_name_addresses_and_ranges_and_nothing_else() {
    let api = Api::start().await;
    let node = json!({
        "metadata": {"name": "b", "labels": {"tier": "hidden"}, "annotations": {"note": "hidden"}},
        "spec": {"podCIDRs": ["10.244.2.0/24"], "providerID": "hidden"},
        "status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.2"}, {"type": "Hostname", "address": "hidden"}]},
    });
    let version = api.admin.create(NODES, &node).await.resource_version().to_owned();
    let a = api.node("a");
    let peer = json!({
        "apiVersion": "bulkhead.dev/v1",
        "kind": "NodePeer",
        "metadata": {"name": "b", "resourceVersion": version},
        "addresses": ["192.0.2.2"],
        "podCIDRs": ["10.244.2.0/24"],
    });
    assert_eq!(a.get(PEERS).await.expect(200)["items"], json!([peer]));
    for form in ["Table", "PartialObjectMetadataList"] {
        let accept = format!("application/json;as={form};g=meta.k8s.io;v=v1");
        let shown = a.with("accept", &accept).get(&format!("{PEERS}?includeObject=Object")).await;
        assert!(!shown.expect(200).to_string().contains("hidden"), "{form}");
    }
    assert!(a.names(&format!("{PEERS}?labelSelector=tier=hidden")).await.is_empty());
    assert_eq!(a.names(&format!("{PEERS}?labelSelector=!tier")).await, ["b"]);
    a.get(&format!("{PEERS}?fieldSelector=spec.unschedulable=false")).await.expect(400);
    api.admin.delete(&format!("{PEERS}/b")).await.expect(405);
    api.admin.merge(&format!("{PEERS}/b"), &json!({})).await.expect(405);
}

#[tokio::test]
async fn a_peers_watch_hears_only_of_addresses_ranges_and_revocation() {
    let api = Api::start().await;
    let (a, b) = (join(&api, "a").await, join(&api, "b").await);
    let mut watch = a.client.watch(PEERS, "").await;
    b.client.create(NODES, &named("b")).await;
    watch.expect("ADDED b").await;

    let (own, status) = (format!("{NODES}/b"), format!("{NODES}/b/status"));
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    b.client.merge(&status, &ready).await.expect(200);
    api.admin.merge(&own, &json!({"metadata": {"labels": {"a": "b"}}})).await.expect(200);
    b.client.merge(&status, &at("192.0.2.2")).await.expect(200);
    assert_eq!(watch.expect("MODIFIED b").await["addresses"], json!(["192.0.2.2"]));
    api.admin.merge(&own, &json!({"spec": {"unschedulable": true}})).await.expect(200);
    api.admin.merge(&own, &json!({"spec": {"podCIDR": "10.244.2.0/24"}})).await.expect(200);
    assert_eq!(watch.expect("MODIFIED b").await["podCIDRs"], json!(["10.244.2.0/24"]));
    b.revoke(&api).await;
    assert!(!watch.expect("DELETED b").await.has("/metadata/labels"));
}

#[tokio::test]
async fn after_a_restart_a_peers_watch_gets_the_changes_to_peers_and_no_others() {
    let api = Api::start().await;
    let from = |node: &Value| format!("resourceVersion={}", node.resource_version());
    let (own, status) = (format!("{NODES}/b"), format!("{NODES}/b/status"));
    let made = api.admin.create(NODES, &named("b")).await;
    let moved = api.admin.merge(&status, &at("192.0.2.2")).await.expect(200);
    api.admin.merge(&own, &json!({"metadata": {"labels": {"a": "b"}}})).await.expect(200);

    let api = Api::open(api.stop().await, |_| {}).await.unwrap();
    api.admin.watch(PEERS, &from(&made)).await.expect("MODIFIED b").await;
    api.admin.watch(NODES, &from(&moved)).await.expect("MODIFIED b").await;
    let mut watch = api.admin.watch(PEERS, &from(&moved)).await;
    let last = api.admin.create(NODES, &named("c")).await;
    watch.expect("ADDED c").await;

    drop(watch);
    api.admin.delete(&own).await.expect(200);
    let api = Api::open(api.stop().await, |_| {}).await.unwrap();
    api.admin.watch(PEERS, &from(&last)).await.expect("DELETED b").await;
}

#[tokio::test]
async fn of_nodes_that_report_one_address_at_once_one_gets_it() {
    let api = Api::start().await;
    let names = ["a", "b", "c", "d"];
    for name in names {
        api.node(name).create(NODES, &named(name)).await;
    }
    let report = async |name: &str| {
        api.node(name).merge(&format!("{NODES}/{name}/status"), &at("192.0.2.1")).await.code
    };
    let mut codes = futures::future::join_all(names.map(report)).await;
    codes.sort_unstable();
    assert_eq!(codes, [200, 403, 403, 403]);
}
