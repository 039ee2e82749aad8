//! What stands behind the `kubernetes` Service.

use std::sync::Arc;

use apiserver::{Config, Server};
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::api::Api;
use crate::sharing::{LEASES, config, sharing};

const ENDPOINTS: &str = "/api/v1/namespaces/default/endpoints";
const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";

/// Each `ADDRESS:PORT` that the Endpoints and that the Service's slices lead to.
async fn published(api: &Api) -> [Vec<String>; 2] {
    let flatten = |group: &Value, hosts: &str, host: &str| {
        assert_eq!(group["ports"][0]["name"], "https");
        let port = &group["ports"][0]["port"];
        Vec::from_iter(group.items(hosts).iter().map(|it| format!("{}:{port}", it.text(host))))
    };
    let endpoints = api.admin.get(&format!("{ENDPOINTS}/kubernetes")).await.body;
    let subsets = endpoints.items("/subsets").iter();
    let ours = format!("{SLICES}?labelSelector=kubernetes.io/service-name=kubernetes");
    let slices = api.admin.get(&ours).await.expect(200);
    let slices = slices.items("/items").iter();
    [
        subsets.flat_map(|subset| flatten(subset, "/addresses", "/ip")).collect(),
        slices.flat_map(|slice| flatten(slice, "/endpoints", "/addresses/0")).collect(),
    ]
}

async fn until_published(api: &Api, due: &[&str]) {
    let [mut endpoints, mut slices] =
        [api.admin.watch(ENDPOINTS, "").await, api.admin.watch(SLICES, "").await];
    while published(api).await != [due, due] {
        tokio::select! {
            _ = endpoints.next() => {}
            _ = slices.next() => {}
        }
    }
}

#[tokio::test]
async fn a_lone_server_publishes_where_it_is_now_and_undoes_any_edit() {
    let at = |address: &str| {
        let endpoint = address.parse().ok();
        move |config: &mut Config| config.endpoint = endpoint
    };
    let api = Api::start_with(at("192.0.2.1:6443")).await;
    assert_eq!(published(&api).await, [["192.0.2.1:6443"]; 2]);
    let elsewhere = json!({"endpoints": [{"addresses": ["192.0.2.9"]}]});
    for edit in [elsewhere, json!({"metadata": {"labels": null}})] {
        api.admin.merge(&format!("{SLICES}/kubernetes"), &edit).await.expect(200);
        until_published(&api, &["192.0.2.1:6443"]).await;
    }
    api.admin.delete(&format!("{ENDPOINTS}/kubernetes")).await.expect(200);
    until_published(&api, &["192.0.2.1:6443"]).await;

    let before = api.store.barrier().await.unwrap();
    let api = Api::open(api.stop().await, at("192.0.2.1:6443")).await.unwrap();
    assert_eq!(api.store.barrier().await.unwrap(), before);
    let api = Api::open(api.stop().await, at("192.0.2.2:443")).await.unwrap();
    assert_eq!(published(&api).await, [["192.0.2.2:443"]; 2]);
    let api = Api::open(api.stop().await, at("nowhere")).await.unwrap();
    assert_eq!(published(&api).await, [[""; 0]; 2]);
}

#[tokio::test]
async fn each_server_adds_itself_and_a_lease_alone_adds_nobody() {
    let api = Api::start_with(|config| {
        (config.sharing, config.endpoint) = (sharing("a"), "192.0.2.1:6443".parse().ok());
    })
    .await;
    let annotations = json!({"bulkhead.dev/endpoint": "192.0.2.66:6443"});
    let forged = json!({"metadata": {"name": "bulkhead-server-x", "annotations": annotations}});
    api.admin.create(LEASES, &forged).await;
    let start = async |id, address: &str| {
        let config = config(Arc::clone(&api.store), api.folder.path(), id);
        Server::start(Config { endpoint: address.parse().ok(), ..config }).await.unwrap()
    };
    let (b, c) = tokio::join!(start("b", "192.0.2.2:6443"), start("c", "192.0.2.3:443"));
    until_published(&api, &["192.0.2.3:443", "192.0.2.1:6443", "192.0.2.2:6443"]).await;
    c.stop().await;
    until_published(&api, &["192.0.2.1:6443", "192.0.2.2:6443"]).await;
    b.stop().await;
    until_published(&api, &["192.0.2.1:6443"]).await;
}
