use objects::edit::Edit;

use super::revisions::{CEILING, DESIRED, REVISION};
use super::*;
use crate::workloads::testing::*;

fn deployment(spec: Value) -> Value {
    owner(Resource::DEPLOYMENTS, spec)
}

/// The set `new`, or an old one, sized for the Deployment as it is.
fn set(deployment: &Value, name: &str, replicas: i64, available: i64) -> Value {
    let spec = &model::deployment(deployment).unwrap().spec;
    let revision = if name == "new" { "9" } else { name.trim_start_matches("old") };
    let [desired, ceiling] = [spec.replicas, spec.ceiling()].map(|size| size.to_string());
    let annotations = json!({REVISION: revision, DESIRED: desired, CEILING: ceiling});
    let mut set = children::replica_set(deployment, replicas, annotations);
    if name != "new" {
        set.set("/spec/template/spec/hostname", name);
    }
    set.set("/metadata/name", name);
    set.set("/metadata/uid", name);
    set["status"] = json!({"replicas": replicas, "availableReplicas": available});
    set
}

fn plan_with_pods(deployment: &Value, sets: &[Value], pods: &[Value]) -> Plan {
    let news = [
        News::Deployment(Update::listing(std::slice::from_ref(deployment), model::deployment)),
        News::Set(Update::listing(sets, |set| Some(model::set(set)))),
        News::Pod(Update::outlined(&pod_outline(), pods, set_of_running_pod)),
    ];
    plan_after(&mut Deployments::new(), news)
}

fn plan(deployment: &Value, sets: &[Value]) -> Plan {
    plan_with_pods(deployment, sets, &[])
}

/// Each size that the plan writes, with `first` for that of a set that it creates.
fn sizes(plan: &Plan) -> String {
    let size = |write: &Write| {
        let name = if body(write).has("/kind") { "first" } else { &write.key.name };
        Some(format!("{name}={}", body(write).integer("/spec/replicas")?))
    };
    Vec::from_iter(plan.actions().filter_map(size)).join(" ")
}

fn progress(plan: &Plan) -> &str {
    reported(plan).condition("Progressing").map_or("", |condition| condition.text("/reason"))
}

#[test]
fn a_rolling_update_stays_within_the_surge_and_the_unavailable() {
    // Ten replicas: at most 13 pods, and at least 8 available.
    type Sets = &'static [(&'static str, i64, i64)];
    let cases: [(Sets, &str); 9] = [
        (&[], "first=10"),
        (&[("old1", 10, 10)], "first=3"),
        (&[("old1", 10, 10), ("new", 3, 0)], "old1=8"),
        (&[("old1", 8, 8), ("new", 3, 0)], "new=5"),
        (&[("old1", 8, 8), ("new", 5, 0)], ""),
        // The old set's status has yet to show that it shrank.
        (&[("old1", 8, 10), ("new", 5, 0)], ""),
        (&[("old1", 8, 8), ("new", 5, 4)], "old1=4"),
        (&[("old1", 8, 8), ("old2", 5, 0), ("new", 0, 0)], "old2=0"),
        (&[("old1", 3, 3), ("new", 10, 10)], "old1=0"),
    ];
    let web = deployment(json!({"replicas": 10}));
    for (sets, expected) in cases {
        let found = Vec::from_iter(sets.iter().map(|&(name, size, up)| set(&web, name, size, up)));
        assert_eq!(sizes(&plan(&web, &found)), expected, "{sets:?}");
    }
}

#[test]
fn scaling_during_a_rollout_is_spread_in_proportion() {
    let pace = json!({"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 2}});
    let web = deployment(json!({"replicas": 10, "strategy": pace}));
    let sets = [set(&web, "old1", 8, 8), set(&web, "new", 5, 0)];
    for (replicas, expected) in [(15, "old1=11 new=7"), (5, "old1=5 new=3"), (0, "old1=0 new=0")] {
        let scaled = with(web.clone(), [("/spec/replicas", json!(replicas))]);
        assert_eq!(sizes(&plan(&scaled, &sets)), expected);
    }
}

#[test]
fn recreate_waits_until_no_old_pod_runs() {
    let web = deployment(json!({"replicas": 2, "strategy": {"type": "Recreate"}}));
    assert_eq!(sizes(&plan(&web, &[set(&web, "old1", 2, 2)])), "old1=0");
    let emptied = [set(&web, "old1", 0, 0)];
    for (state, expected) in [("terminating", ""), ("Failed", "first=2")] {
        let pods = [pod(&emptied[0], "a", state)];
        assert_eq!(sizes(&plan_with_pods(&web, &emptied, &pods)), expected);
    }
    let (sets, lost) =
        ([set(&web, "old1", 0, 0), set(&web, "new", 1, 1)], pod(&emptied[0], "a", "terminating"));
    assert_eq!(sizes(&plan_with_pods(&web, &sets, &[lost])), "new=2");
}

#[test]
fn a_paused_deployment_is_scaled_but_not_rolled() {
    let web = deployment(json!({"replicas": 2, "paused": true}));
    let plan = plan(&web, &[set(&web, "old1", 1, 1)]);
    assert_eq!((&*sizes(&plan), progress(&plan)), ("old1=2", "DeploymentPaused"));
}

#[test]
fn a_set_that_is_rolled_back_to_gets_the_next_number() {
    let web = with(deployment(json!({})), [("/metadata/annotations/cause", json!("undo"))]);
    let plan = plan(&web, &[set(&web, "old12", 1, 1), set(&web, "new", 0, 0)]);
    let set = body(plan.actions().next().unwrap());
    let history = "deployment.kubernetes.io/revision-history";
    let found = [REVISION, history, "cause"].map(|key| set.annotation(key));
    assert_eq!(found, ["13", "9", "undo"].map(Some));
    assert_eq!(reported(&plan).annotation(REVISION), Some("13"));
}

#[test]
fn history_is_cut_only_once_the_rollout_is_complete() {
    let web = deployment(json!({"revisionHistoryLimit": 1}));
    for (available, expected) in [(0, ""), (1, "-old2")] {
        let sets =
            [set(&web, "old2", 0, 0), set(&web, "old3", 0, 0), set(&web, "new", 1, available)];
        assert_eq!(outline(&plan(&web, &sets)), expected);
    }
}

#[test]
fn a_taken_name_is_counted_as_a_collision() {
    let web = deployment(json!({}));
    let name = children::replica_set(&web, 0, Value::Null).name().to_owned();
    let plan = plan(&web, &[with(set(&web, "old1", 0, 0), [("/metadata/name", json!(name))])]);
    assert_eq!(
        (&*outline(&plan), reported(&plan).integer("/status/collisionCount")),
        ("", Some(1))
    );
}

#[test]
fn a_rollout_times_out_only_if_it_is_under_way_and_stands_still() {
    let cases = [
        ("ReplicaSetUpdated", 600, 0, "ReplicaSetUpdated", Some(NOW + 1)),
        ("ReplicaSetUpdated", 601, 0, "ProgressDeadlineExceeded", None),
        ("ReplicaSetUpdated", 601, 1, "ReplicaSetUpdated", Some(NOW + 601)),
        ("ProgressDeadlineExceeded", 5, 2, "NewReplicaSetAvailable", None),
        ("NewReplicaSetAvailable", 601, 0, "NewReplicaSetAvailable", None),
        ("DeploymentPaused", 601, 0, "DeploymentResumed", Some(NOW + 601)),
    ];
    for (reason, age, available, expected, wake) in cases {
        let last =
            json!({"type": "Progressing", "reason": reason, "lastUpdateTime": time(NOW - age)});
        let status = json!({"replicas": 2, "updatedReplicas": 2, "conditions": [last]});
        let web = with(deployment(json!({"replicas": 2})), [("/status", status)]);
        let plan = plan(&web, &[set(&web, "new", 2, available)]);
        assert_eq!((progress(&plan), plan.wake), (expected, wake.map(time)), "{reason} {age}");
    }
}
