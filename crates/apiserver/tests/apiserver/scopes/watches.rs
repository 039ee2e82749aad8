//! Open watches, as a scope and what it relates change.

use serde_json::json;

use super::{SCOPES, reads, set_scope, two_nodes};
use crate::api::{Api, PODS, SECRETS, pod};

const FROM_NOW: &str = "sendInitialEvents=false&resourceVersionMatch=NotOlderThan";

#[tokio::test]
async fn tightening_a_scope_ends_the_watches_that_it_concerns_and_no_others() {
    let api = Api::start().await;
    let agent = api.bearer(&two_nodes(&api).await);
    let mut own = agent.watch(PODS, &format!("{FROM_NOW}&fieldSelector=spec.nodeName=a")).await;
    let mut admins = api.admin.watch(PODS, FROM_NOW).await;
    let changes = [
        (reads("pods", "Cluster"), reads("pods", "Own")),
        (reads("pods", "Cluster"), reads("pods", "Narrow")),
        (json!({"mode": "Audit"}), json!({"mode": "Enforce"})),
        // The other way round its client would miss the pods that had been hidden.
        (reads("pods", "Narrow"), reads("pods", "Cluster")),
    ];
    for (round, (before, after)) in changes.into_iter().enumerate() {
        set_scope(&api, before).await;
        let all = agent.watch(PODS, FROM_NOW).await;
        set_scope(&api, after).await;
        api.admin.create(PODS, &pod(&format!("p{round}"), "a")).await;
        all.expect_end(403).await;
        own.expect(&format!("ADDED p{round}")).await;
        admins.expect(&format!("ADDED p{round}")).await;
    }

    // No event is needed to end one.
    let all = agent.watch(PODS, FROM_NOW).await;
    let delete = async { api.admin.delete(&format!("{SCOPES}/agent")).await.expect(200) };
    tokio::join!(biased; all.expect_end(403), delete);
    set_scope(&api, reads("pods", "Deny")).await;
    own.expect_end(403).await;
}

#[tokio::test]
async fn a_watch_of_a_pods_secret_ends_with_the_pod_and_one_of_the_pod_sees_it_go() {
    let api = Api::start().await;
    let agent = api.bearer(&two_nodes(&api).await);
    let by_name = format!("{FROM_NOW}&fieldSelector=metadata.name=web");
    let (secret, mut web) =
        (agent.watch(SECRETS, &by_name).await, agent.watch(PODS, &by_name).await);
    let delete =
        async { agent.delete(&format!("{PODS}/web?gracePeriodSeconds=0")).await.expect(200) };
    tokio::join!(biased; secret.expect_end(403), delete);
    web.expect("MODIFIED web").await;
    web.expect("DELETED web").await;

    // Its namesake on another node is not shown.
    api.admin.create(PODS, &pod("web", "b")).await;
    api.admin.delete(&format!("{PODS}/agent-a?gracePeriodSeconds=0")).await.expect(200);
    web.expect_end(401).await;
}
