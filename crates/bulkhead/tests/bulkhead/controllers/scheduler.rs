//! Where pods go, and what those that fit nowhere are told.

use objects::meta::Meta;
use objects::placement::REQUIRED;
use serde_json::{Value, json};

use super::harness::{NODES, Stage, ZONE};
use super::{Scenario, scenarios};

const HOST: &str = "kubernetes.io/hostname";

pub(super) const SCENARIOS: &[Scenario] = scenarios![
    pod_that_fits_nowhere_says_why_and_is_placed_once_there_is_room,
    pods_keep_apart_and_together_as_their_affinity_asks,
    pods_spread_evenly_over_zones,
];

fn wait_until_unschedulable(stage: &Stage<'_>, pod: &str, why: &str) {
    stage.wait_for(&format!("pods/{pod}"), why, |pod| {
        let scheduled = pod.condition("PodScheduled");
        scheduled
            .is_some_and(|it| it["reason"] == "Unschedulable" && it.text("/message").contains(why))
    });
}

fn homes(pods: &[Value]) -> Vec<&str> {
    let mut homes: Vec<_> = pods.iter().map(|pod| pod.text("/spec/nodeName")).collect();
    homes.sort_unstable();
    homes
}

fn pod_that_fits_nowhere_says_why_and_is_placed_once_there_is_room(stage: &Stage<'_>) {
    let node = stage.add_own_node("a", &[]);
    let large = json!({"name": "main", "image": "app:1", "resources": {"requests": {"cpu": "6"}}});
    let spec = stage.on_own_nodes(json!({"containers": [large]}));
    stage.create_pod("first", "first", spec.clone());
    stage.wait_for_ready_pods("first", 1);
    stage.create_pod("second", "second", spec);
    wait_until_unschedulable(stage, "second", "1 Insufficient cpu");
    stage.wait_for_event("second", "FailedScheduling");

    stage.delete("pods/first");
    assert_eq!(homes(&stage.wait_for_ready_pods("second", 1)), [node]);
    stage.wait_for_event("second", "Scheduled");
}

fn pods_keep_apart_and_together_as_their_affinity_asks(stage: &Stage<'_>) {
    let term = |app| json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}});
    let apart = json!({"affinity": {"podAntiAffinity": {REQUIRED: [term("db")]}}});
    for name in ["db-1", "db-2", "db-3"] {
        stage.create_pod(name, "db", apart.clone());
    }
    assert_eq!(homes(&stage.wait_for_ready_pods("db", 3)), NODES);
    stage.create_pod("db-4", "db", apart);
    wait_until_unschedulable(stage, "db-4", "anti-affinity");

    let mut near = term("cache");
    near["namespaceSelector"] =
        json!({"matchLabels": {"kubernetes.io/metadata.name": stage.namespace}});
    stage.create_pod("web", "web", json!({"affinity": {"podAffinity": {REQUIRED: [near]}}}));
    wait_until_unschedulable(stage, "web", "pod's affinity");
    stage.create_pod("cache", "cache", json!({"nodeName": NODES[1]}));
    assert_eq!(homes(&stage.wait_for_ready_pods("web", 1)), [NODES[1]]);
}

fn pods_spread_evenly_over_zones(stage: &Stage<'_>) {
    let spread = json!({"topologySpreadConstraints": [{
        "topologyKey": ZONE,
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }]});
    for number in 0..6 {
        stage.create_pod(&format!("web-{number}"), "web", spread.clone());
    }
    let pods = stage.wait_for_ready_pods("web", 6);
    assert_eq!(homes(&pods).iter().filter(|home| **home == NODES[2]).count(), 3);
}
