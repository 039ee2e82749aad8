//! The record of which Secrets a node was sent.

use std::time::Duration;

use objects::meta::Meta;
use serde_json::json;
use store::{Entry, Range};

use super::{Member, REVOCATIONS, join};
use crate::api::{Api, PODS, SECRETS, pod, rule};

async fn put(api: &Api, name: &str, value: &str) {
    let secret = json!({"metadata": {"name": name}, "stringData": {"key": value}});
    if api.admin.put(&format!("{SECRETS}/{name}"), &secret).await.code == 404 {
        api.admin.create(SECRETS, &secret).await;
    }
}

pub(super) async fn to_rotate(api: &Api, node: &Member) -> Vec<String> {
    let exposure = api.admin.get(&format!("{REVOCATIONS}/{}/secrets", node.revocation())).await;
    exposure.expect(200).items("/secrets").iter().map(|it| it.text("/name").to_owned()).collect()
}

async fn stored(api: &Api) -> Vec<Entry> {
    api.store.range(Range::prefix("/registry/bulkhead/receipts/")).await.unwrap().entries
}

#[tokio::test]
async fn a_revoked_node_is_charged_with_each_secret_that_it_was_sent_and_that_is_unchanged() {
    let api = Api::start().await;
    let (a, b) = (join(&api, "a").await, join(&api, "b").await);
    for name in
        ["got", "listed", "watched", "followed", "rotated", "relabelled", "remade", "unread"]
    {
        put(&api, name, "first").await;
        api.admin.create(PODS, &pod(name, "a")).await;
    }
    put(&api, "foreign", "first").await;
    api.admin.create(PODS, &pod("foreign", "b")).await;
    b.client.get(&format!("{SECRETS}/foreign")).await.expect(200);
    a.client.get(&format!("{SECRETS}/foreign")).await.expect(403);

    for name in ["got", "rotated", "relabelled", "remade"] {
        a.client.get(&format!("{SECRETS}/{name}")).await.expect(200);
    }
    a.client.get(&format!("{SECRETS}?fieldSelector=metadata.name=listed")).await.expect(200);
    a.client
        .watch(SECRETS, "fieldSelector=metadata.name=watched")
        .await
        .expect("ADDED watched")
        .await;
    let mut watch = a.client.watch(SECRETS, "fieldSelector=metadata.name=followed").await;
    watch.expect("ADDED followed").await;
    put(&api, "followed", "second").await;
    watch.expect("MODIFIED followed").await;

    // Its pod is long gone when the node is lost.
    api.admin.delete(&format!("{PODS}/got?gracePeriodSeconds=0")).await.expect(200);
    put(&api, "rotated", "second").await;
    let label = json!({"metadata": {"labels": {"a": "b"}}});
    api.admin.merge(&format!("{SECRETS}/relabelled"), &label).await.expect(200);
    api.admin.delete(&format!("{SECRETS}/remade")).await.expect(200);
    put(&api, "remade", "first").await;

    let api = Api::open(api.stop().await, |_| {}).await.unwrap();
    a.revoke(&api).await;
    assert_eq!(
        to_rotate(&api, &a).await,
        ["followed", "got", "listed", "relabelled", "remade", "watched"]
    );
    for name in ["followed", "got", "listed", "relabelled", "remade"] {
        put(&api, name, "third").await;
    }
    assert_eq!(to_rotate(&api, &a).await, ["watched"]);
}

#[tokio::test]
async fn what_its_pods_read_or_write_through_the_api_counts_too() {
    let api = Api::start().await;
    let a = join(&api, "a").await;
    api.grant("all", "system:serviceaccount:default:default", rule(&["*"], "secrets")).await;
    let pod = a.run(&api, &api.admin.create(PODS, &pod("web", "a")).await).await;
    for name in ["got", "patched", "swept", "unread"] {
        put(&api, name, "first").await;
    }
    pod.get(&format!("{SECRETS}/got")).await.expect(200);
    pod.merge(&format!("{SECRETS}/patched?dryRun=All"), &json!({})).await.expect(200);
    pod.delete(&format!("{SECRETS}?fieldSelector=metadata.name=swept&dryRun=All"))
        .await
        .expect(200);
    pod.create(SECRETS, &json!({"metadata": {"name": "made"}})).await;
    a.revoke(&api).await;
    assert_eq!(to_rotate(&api, &a).await, ["got", "made", "patched", "swept"]);
}

#[tokio::test]
async fn a_receipt_is_sealed_written_once_for_each_value_and_discarded_when_stale() {
    let api = Api::start().await;
    let a = join(&api, "a").await;
    for name in ["kept", "stale"] {
        put(&api, name, "first").await;
        api.admin.create(PODS, &pod(name, "a")).await;
        a.client.get(&format!("{SECRETS}/{name}")).await.expect(200);
    }
    assert_eq!(
        Vec::from_iter(stored(&api).await.iter().map(|it| it.value.starts_with(b"BHS"))),
        [true; 2]
    );
    let before = api.store.barrier().await.unwrap();
    for _ in 0..3 {
        a.client.get(&format!("{SECRETS}/kept")).await.expect(200);
        a.client
            .watch(SECRETS, "fieldSelector=metadata.name=kept")
            .await
            .expect("ADDED kept")
            .await;
    }
    assert_eq!(api.store.barrier().await.unwrap(), before);

    put(&api, "stale", "second").await;
    tokio::time::pause();
    tokio::time::advance(Duration::from_hours(1)).await;
    tokio::time::resume();
    let swept = async {
        while stored(&api).await.len() > 1 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(testkit::wait::PATIENCE, swept).await.unwrap();
    a.revoke(&api).await;
    assert_eq!(to_rotate(&api, &a).await, ["kept"]);
}

#[tokio::test]
async fn a_node_reads_the_secret_of_a_pod_that_was_just_bound_in_a_thousand_tries() {
    const LANES: usize = 10;
    let api = Api::start().await;
    let a = join(&api, "a").await;
    let lane = async |lane: usize| {
        // A Secret of the lane's own, which no other pod has when the next is bound.
        let (name, api, node) = (format!("lane-{lane}"), &api, &a.client);
        put(api, &name, "value").await;
        let binding = json!({"metadata": {"name": name}, "target": {"name": "a"}});
        for _ in 0..1000 / LANES {
            api.admin.create(PODS, &pod(&name, "")).await;
            node.get(&format!("{SECRETS}/{name}")).await.expect(403);
            api.admin.create(&format!("{PODS}/{name}/binding"), &binding).await;
            node.get(&format!("{SECRETS}/{name}")).await.expect(200);
            api.admin.delete(&format!("{PODS}/{name}?gracePeriodSeconds=0")).await.expect(200);
        }
    };
    futures::future::join_all((0..LANES).map(lane)).await;
}
