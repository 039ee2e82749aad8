use objects::meta::Meta;
use serde_json::{Value, json};

use super::{names, wait_for_owner, workload};
use crate::controllers::harness::{Scenario, Stage, scenarios};

pub(crate) const SCENARIOS: &[Scenario] = scenarios![
    replica_set_adopts_replaces_releases_and_scales,
    replication_controller_adopts_replaces_releases_and_scales,
    refused_pods_are_reported_and_made_once_they_are_allowed,
    many_replicas_are_made_exactly_once,
];

fn replica_set_adopts_replaces_releases_and_scales(stage: &Stage) {
    keeps_its_number(stage, "replicasets", json!({"replicas": 2}));
}

fn replication_controller_adopts_replaces_releases_and_scales(stage: &Stage) {
    let spec = json!({"replicas": 2, "selector": {"app": "web"}});
    keeps_its_number(stage, "replicationcontrollers", spec);
}

fn keeps_its_number(stage: &Stage, resource: &str, spec: Value) {
    let name = format!("{resource}/web");
    stage.create_pod("found", "web", json!({}));
    wait_for_owner(stage, "pods/found", &stage.create(resource, &workload(spec, json!({}))));
    stage.wait_for(&name, "available", |set| set["status"]["availableReplicas"] == 2);
    stage.wait_for_event("web", "SuccessfulCreate");

    stage.patch("pods/found", &json!({"metadata": {"labels": {"app": "debugging"}}}));
    stage.wait_for("pods/found", "released", |pod| pod.controller().is_none());
    let pods = stage.wait_for_ready_pods("web", 2);
    stage.delete(&format!("pods/{}", pods[0].name()));
    assert!(!names(&stage.wait_for_ready_pods("web", 2)).contains(pods[0].name()));

    stage.kubectl(&["scale", &name, "--replicas=1"]);
    stage.wait_for_ready_pods("web", 1);
    stage.wait_for_event("web", "SuccessfulDelete");
}

fn refused_pods_are_reported_and_made_once_they_are_allowed(stage: &Stage) {
    let pod = json!({"serviceAccountName": "late"});
    stage.create("deployments", &workload(json!({"replicas": 2}), pod));
    let failing =
        stage.wait_for("deployments/web", "failing", |it| it.condition_holds("ReplicaFailure"));
    assert!(failing.condition("ReplicaFailure").unwrap().text("/message").contains("late"));
    let set = stage.list("replicasets").remove(0);
    let selected = format!("events?fieldSelector=involvedObject.name={}", set.name());
    stage.wait_for_list(&selected, "reported", |all| {
        all.iter().any(|it| it["reason"] == "FailedCreate")
    });

    stage.create("serviceaccounts", &json!({"metadata": {"name": "late"}}));
    stage.wait_for("deployments/web", "recovered", |it| {
        it.condition_holds("Available") && it.condition("ReplicaFailure").is_none()
    });
}

fn many_replicas_are_made_exactly_once(stage: &Stage) {
    let mut watch = stage.admin.watch(&stage.path("pods?watch=true"));
    let gated = json!({"schedulingGates": [{"name": "example.com/never"}]});
    stage.create("replicasets", &workload(json!({"replicas": 40}), gated));
    stage.wait_for("replicasets/web", "full", |set| set["status"]["replicas"] == 40);
    stage.patch("replicasets/web", &json!({"spec": {"replicas": 10}}));
    stage.wait_for("replicasets/web", "thinned", |set| set["status"]["replicas"] == 10);

    stage.create_pod("end", "other", json!({}));
    let events = Vec::from_iter(watch.by_ref().take_while(|event| event["object"].name() != "end"));
    let count = |kind: &str| events.iter().filter(|event| event["type"] == kind).count();
    assert_eq!((count("ADDED"), count("DELETED")), (40, 30));
}
