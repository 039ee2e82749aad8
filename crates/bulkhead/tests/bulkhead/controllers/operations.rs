//! What operators do, and what befalls them, that takes several controllers to see through.

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::{need, wait};

use super::harness::{NODES, Simulation, Stage, pod_template, requests};
use super::nodes::tolerating_silence;
use super::{Scenario, scenarios};

pub(super) const SCENARIOS: &[Scenario] = scenarios![
    silent_node_has_its_pods_replaced_on_another,
    drain_moves_pods_no_faster_than_their_budget_allows,
];

const REPLICA_SETS: &str = "replicaset-controller";

fn create_workload(
    stage: &Stage<'_>,
    resource: &str,
    app: &str,
    replicas: Option<u32>,
    pod: Value,
) {
    let selector = json!({"matchLabels": {"app": app}});
    let mut spec = json!({"selector": selector, "template": pod_template(app, pod)});
    if let Some(replicas) = replicas {
        spec["replicas"] = replicas.into();
    }
    stage.create(resource, &json!({"metadata": {"name": app}, "spec": spec}));
}

/// Waits until the Ready pods that are not being deleted are `count`, all of them on `node`.
fn wait_for_pods_on(stage: &Stage<'_>, node: &str, count: usize) -> Vec<Value> {
    stage.wait_for_list("pods", &format!("{count} pods on {node}"), |pods| {
        let live = Vec::from_iter(pods.iter().filter(|pod| !pod.is_terminating()));
        live.len() == count
            && live
                .iter()
                .all(|pod| pod.condition_holds("Ready") && pod.text("/spec/nodeName") == node)
    })
}

fn silent_node_has_its_pods_replaced_on_another(stage: &Stage<'_>) {
    let first = stage.add_own_node("a", &[]);
    create_workload(
        stage,
        "deployments",
        "web",
        Some(2),
        stage.on_own_nodes(tolerating_silence(1)),
    );
    wait_for_pods_on(stage, &first, 2);
    let second = stage.add_own_node("b", &[]);
    stage.fleet.silence(&first);
    // The old pods may still be running, so only their node can confirm that they are gone.
    assert_eq!(wait_for_pods_on(stage, &second, 2).len(), 4);
    stage.fleet.revive(&first);
    stage.wait_for_ready_pods("web", 2);
}

fn drain_moves_pods_no_faster_than_their_budget_allows(stage: &Stage<'_>) {
    let first = stage.add_own_node("a", &[]);
    create_workload(stage, "deployments", "web", Some(2), stage.on_own_nodes(json!({})));
    wait_for_pods_on(stage, &first, 2);
    stage.kubectl(&["create", "pdb", "web", "--selector=app=web", "--max-unavailable=1"]);
    stage.wait_for("poddisruptionbudgets/web", "counted", |it| {
        it["status"]["disruptionsAllowed"] == 1
    });

    // With nowhere for the first pod's replacement to go, the second pod has to stay.
    let mut drain = stage.spawn_kubectl(&["drain", &first, "--ignore-daemonsets"]);
    drain.wait_for_line("disruption budget");
    stage.wait_for_list("pods", "one Ready, one waiting", |pods| {
        let count = |holds: fn(&Value) -> bool| pods.iter().filter(|pod| holds(pod)).count();
        count(|pod| pod.condition_holds("Ready")) == 1
            && count(|pod| !pod.has("/spec/nodeName")) == 1
    });
    assert!(drain.status().is_none(), "the drain ended while the budget was spent");

    let second = stage.add_own_node("b", &[]);
    assert_eq!(drain.finish().code, Some(0));
    wait_for_pods_on(stage, &second, 2);
}

/// Deletes the object of this resource that gives the ReplicaSet controller its rights, and restores it.
fn stops_replica_sets_alone_until_it_is_restored(resource: &str) {
    let mut simulation = need!(Simulation::start());
    let stage = simulation.stage("shop");
    create_workload(&stage, "replicasets", "web", Some(1), json!({}));
    stage.wait_for_ready_pods("web", 1);
    let name = format!("system:controller:{REPLICA_SETS}");
    let mut grant = stage.get(&format!("{resource}/{name}"));
    stage.delete(&format!("{resource}/{name}"));

    stage.patch("replicasets/web", &json!({"spec": {"replicas": 3}}));
    create_workload(&stage, "daemonsets", "agent", None, json!({}));
    stage.wait_for_ready_pods("agent", NODES.len());
    let event = format!("/api/v1/namespaces/kube-system/events/{REPLICA_SETS}.denied");
    let event = stage.admin.wait_for(&event, "there", |_| true);
    assert_eq!([&event["type"], &event["reason"]], ["Warning", "Denied"]);
    let denied =
        || Vec::from_iter(requests(stage.admin).into_iter().filter(|it| it.outcome == "denied"));
    wait::until("a denial to be counted", || !denied().is_empty());
    assert!(denied().iter().all(|series| series.controller == REPLICA_SETS), "{:#?}", denied());
    assert_eq!(stage.list("pods?labelSelector=app=web").len(), 1);

    grant["metadata"] = json!({"name": name});
    stage.create(resource, &grant);
    stage.wait_for_ready_pods("web", 3);
    let line = simulation.cluster.process().wait_for_line("denied");
    assert!(line.contains(REPLICA_SETS), "{line}");
}

#[test]
fn deleting_its_binding_stops_replica_sets_alone_until_it_is_restored() {
    stops_replica_sets_alone_until_it_is_restored("clusterrolebindings");
}

#[test]
fn deleting_its_role_stops_replica_sets_alone_until_it_is_restored() {
    stops_replica_sets_alone_until_it_is_restored("clusterroles");
}
