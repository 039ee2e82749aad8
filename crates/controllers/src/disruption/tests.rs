use objects::edit::Edit;
use serde_json::json;

use super::*;
use crate::control::{Change, Patch};

const NOW: Timestamp = Timestamp::constant(1000, 0);

fn object(name: &str, owner: Option<(&str, &str)>) -> Value {
    let owners = owner.map(|(kind, name)| {
        json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true}])
    });
    json!({
        "metadata": {"name": name, "uid": name, "ownerReferences": owners},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// Four Ready pods, of two ReplicaSets of a Deployment that wants five.
fn pods() -> Vec<Value> {
    let pods = [("a", "old"), ("b", "old"), ("c", "new"), ("d", "new")];
    pods.map(|(name, set)| object(name, Some(("ReplicaSet", set)))).to_vec()
}

fn budget(mut spec: Value) -> Value {
    spec["selector"] = json!({});
    json!({"metadata": {"name": "budget", "generation": 1, "resourceVersion": "7"}, "spec": spec})
}

fn plan(budget: &Value, pods: &[Value]) -> Plan {
    let mut deployment = object("web", None);
    deployment.set("/spec/replicas", 5);
    let sets = ["old", "new"].map(|name| object(name, Some(("Deployment", "web"))));
    let (mut budgets, touched) = (Budgets::default(), &mut BTreeSet::new());
    for (resource, all) in SCALED.into_iter().zip([&[deployment][..], &sets, &[], &[]]) {
        let listing = Update::listing(all, |workload| Some(Workload::read(workload)));
        budgets.observe(News::Workload(resource, listing), touched);
    }
    budgets.observe(
        News::Pod(Update::outlined(&Pod::outline(), pods, |pod| Some(Pod::read(pod)))),
        touched,
    );
    budgets.observe(
        News::Budget(Update::All([(Key::of(budget), Budget::read(budget))].into())),
        touched,
    );
    budgets.plan(&Key::of(budget), NOW)
}

fn status(budget: &Value, pods: &[Value]) -> Value {
    let plan = plan(budget, pods);
    let Change::Status(Patch::Strategic(patch)) = &plan.actions().next().unwrap().change else {
        panic!("unexpected {plan:?}");
    };
    assert_eq!(patch.resource_version(), "7");
    patch["status"].clone()
}

fn counts(status: &Value) -> [i64; 4] {
    let fields = ["expectedPods", "desiredHealthy", "currentHealthy", "disruptionsAllowed"];
    fields.map(|field| status[field].as_i64().unwrap())
}

#[test]
fn limits_are_taken_of_the_workloads_scale_and_rounded_up() {
    for (spec, expected) in [
        (json!({"minAvailable": 3}), [4, 3, 4, 1]),
        (json!({"minAvailable": "50%"}), [5, 3, 4, 1]),
        (json!({"minAvailable": "100%"}), [5, 5, 4, 0]),
        (json!({"maxUnavailable": 1}), [5, 4, 4, 0]),
        (json!({"maxUnavailable": "30%"}), [5, 3, 4, 1]),
        (json!({"maxUnavailable": 9}), [5, 0, 4, 4]),
        (json!({}), [0, 0, 4, 0]),
    ] {
        let mut budget = budget(spec);
        budget["status"] = status(&budget, &pods());
        assert_eq!(counts(&budget["status"]), expected, "{budget}");
        assert_eq!(budget.condition_holds("DisruptionAllowed"), expected[3] > 0);
        assert_eq!(plan(&budget, &pods()), Plan::default(), "it would write again");
    }
}

#[test]
fn granted_eviction_counts_until_the_pod_is_deleted_or_the_grant_is_old() {
    let mut pods = pods();
    pods[1].set("/metadata/deletionTimestamp", NOW.to_string());
    let mut budget = budget(json!({"minAvailable": 1}));
    let granted = json!({"a": NOW, "b": NOW, "c": NOW - DELETION_TIME, "gone": NOW});
    budget.set("/status/disruptedPods", granted);
    let status = status(&budget, &pods);
    assert_eq!(counts(&status), [4, 1, 2, 1]);
    assert_eq!(status["disruptedPods"], json!({"b": null, "c": null, "gone": null}));
    assert_eq!(plan(&budget, &pods).wake, Some(NOW + DELETION_TIME));
}

#[test]
fn budget_that_needs_an_unknown_scale_allows_nothing() {
    let pods = [pods(), vec![object("e", Some(("DaemonSet", "agent")))]].concat();
    let mut budget_by_scale = budget(json!({"maxUnavailable": 9}));
    budget_by_scale.set("/status/disruptionsAllowed", 4);
    let failed = status(&budget_by_scale, &pods);
    assert_eq!((counts(&failed)[3], failed.text("/conditions/0/reason")), (0, "SyncFailed"));
    assert_eq!(counts(&status(&budget(json!({"minAvailable": 1})), &pods)), [5, 1, 5, 4]);
}
