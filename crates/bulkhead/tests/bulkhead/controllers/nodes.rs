//! The node controller.

use std::collections::BTreeSet;

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::cluster::Cluster;
use testkit::{isolation, need};

use super::harness::{Simulation, Stage};
use super::{Scenario, scenarios};
use crate::BULKHEAD;

pub(super) const SCENARIOS: &[Scenario] = scenarios![
    silent_node_loses_the_pods_that_do_not_tolerate_it_and_recovers,
    taint_evicts_and_cordon_is_mirrored,
    every_node_has_a_pod_range_of_its_own,
];

/// A pod spec that stays on an unreachable node for this many seconds.
pub(super) fn tolerating_silence(seconds: u32) -> Value {
    let key = "node.kubernetes.io/unreachable";
    json!({"tolerations": [{"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]})
}

pub(super) fn has_taint(node: &Value, name: &str, effect: &str) -> bool {
    let key = format!("node.kubernetes.io/{name}");
    node.items("/spec/taints").iter().any(|taint| taint["key"] == key && taint["effect"] == effect)
}

fn silent_node_loses_the_pods_that_do_not_tolerate_it_and_recovers(stage: &Stage<'_>) {
    let node = stage.add_own_node("a", &[]);
    stage.create_pod("hasty", "web", stage.on_own_nodes(tolerating_silence(1)));
    stage.create_pod("patient", "web", stage.on_own_nodes(json!({})));
    stage.wait_for_ready_pods("web", 2);

    stage.fleet.silence(&node);
    let evicted = stage.wait_for("pods/hasty", "evicted", Meta::is_terminating);
    assert_eq!(evicted.condition("DisruptionTarget").unwrap()["reason"], "DeletionByTaintManager");
    stage.wait_for_event("hasty", "TaintManagerEviction");
    stage.wait_for("pods/patient", "not Ready", |pod| !pod.condition_holds("Ready"));
    let silent = stage.get(&format!("nodes/{node}"));
    assert_eq!(silent.condition("Ready").unwrap()["status"], "Unknown");
    assert!(["NoSchedule", "NoExecute"].iter().all(|it| has_taint(&silent, "unreachable", it)));

    stage.fleet.revive(&node);
    stage.fleet.wait_until_ready(&node);
    assert_eq!(stage.wait_for_ready_pods("web", 1)[0].name(), "patient");
}

fn taint_evicts_and_cordon_is_mirrored(stage: &Stage<'_>) {
    let node = stage.add_own_node("a", &[]);
    let tolerant = json!({"tolerations": [{"key": "repairs", "operator": "Exists"}]});
    stage.create_pod("tolerant", "web", stage.on_own_nodes(tolerant));
    stage.create_pod("plain", "web", stage.on_own_nodes(json!({})));
    stage.wait_for_ready_pods("web", 2);
    stage.kubectl(&["taint", "node", &node, "repairs:NoExecute"]);
    assert_eq!(stage.wait_for_ready_pods("web", 1)[0].name(), "tolerant");

    for (command, is_tainted) in [("cordon", true), ("uncordon", false)] {
        stage.kubectl(&[command, &node]);
        stage.wait_for(&format!("nodes/{node}"), command, |node| {
            has_taint(node, "unschedulable", "NoSchedule") == is_tainted
        });
    }
}

fn every_node_has_a_pod_range_of_its_own(stage: &Stage<'_>) {
    stage.add_own_node("a", &[]);
    let nodes = stage.wait_for_list("nodes", "with ranges", |nodes| {
        nodes.iter().all(|node| node.text("/spec/podCIDR").ends_with(".0/24"))
    });
    let ranges = BTreeSet::from_iter(nodes.iter().map(|node| node.text("/spec/podCIDRs/0")));
    assert_eq!(ranges.len(), nodes.len());
}

#[test]
fn node_registers_tainted_and_cannot_lift_the_taint_itself() {
    let simulation = need!(Simulation::start());
    let (stage, name) = (simulation.stage("shop"), "new");
    let own = format!("nodes/{name}");
    let as_node = |method, what: &str, body: Value| {
        let media_type =
            if method == "POST" { "application/json" } else { "application/merge-patch+json" };
        let request =
            stage.admin.request(method, &stage.path(what)).body(media_type, body.to_string());
        let request = request.header("impersonate-user", &format!("system:node:{name}"));
        request.header("impersonate-group", "system:nodes").send()
    };
    let choosy = json!({"metadata": {"name": name}, "spec": {"taints": [{"key": "k", "effect": "NoSchedule"}]}});
    assert_eq!(as_node("POST", "nodes", choosy).status, 403);
    let created = as_node("POST", "nodes", json!({"metadata": {"name": name}})).ok();
    assert!(has_taint(&created, "not-ready", "NoSchedule"));
    assert_eq!(as_node("PATCH", &own, json!({"spec": {"taints": null}})).status, 403);

    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    as_node("PATCH", &format!("{own}/status"), ready).ok();
    stage.wait_for(&own, "untainted", |node| !has_taint(node, "not-ready", "NoSchedule"));
}

#[test]
fn chosen_pod_range_is_handed_out_and_no_node_may_claim_an_address_in_it() {
    need!(isolation::enter());
    let cluster = Cluster::start(BULKHEAD, &["--no-node", "--pod-range", "10.128.0.0/11"]);
    let (admin, path) = (cluster.admin(), "/api/v1/nodes/a");
    admin.post("/api/v1/nodes", &json!({"metadata": {"name": "a"}})).ok();
    admin.wait_for(path, "given a range", |node| node["spec"]["podCIDR"] == "10.128.0.0/24");
    for (address, code) in [("10.159.0.9", 403), ("10.160.0.9", 200)] {
        let patch = json!({"status": {"addresses": [{"type": "InternalIP", "address": address}]}});
        let request = admin.request("PATCH", &format!("{path}/status"));
        let request = request.body("application/merge-patch+json", patch.to_string());
        let request = request.header("impersonate-user", "system:node:a");
        assert_eq!(request.header("impersonate-group", "system:nodes").send().status, code);
    }
}
