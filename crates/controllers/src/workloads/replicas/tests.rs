use kube::core::Status as Refusal;
use serde_json::json;

use super::*;
use crate::control::Failure;
use crate::workloads::testing::*;

const SETS: Resource = Resource::REPLICA_SETS;

fn news(set: &Value, pods: &[Value]) -> [News; 2] {
    [
        News::Set(Update::listing(std::slice::from_ref(set), |set| read(SETS, set))),
        News::Pod(pod::listing(SETS, pods)),
    ]
}

fn plan(set: &Value, pods: &[Value]) -> Plan {
    plan_after(&mut Replicas::new(), news(set, pods))
}

#[test]
fn pods_are_made_up_or_thinned_to_the_number_asked_for() {
    let cases: [(usize, &[&str], &str); 8] = [
        (2, &[], "+web- +web-"),
        (2, &["ready", "Pending"], ""),
        (2, &["ready", "ready terminating", "Failed"], "+web-"),
        (1, &["ready", "Pending unbound", "", "Pending"], "-1 -3 -2"),
        (0, &["ready"], "-0"),
        // Adoption and release come before any counting.
        (1, &["orphan"], "~0"),
        (1, &["stray"], "~0"),
        (1, &["orphan terminating", "orphan stray"], "+web-"),
    ];
    for (replicas, states, expected) in cases {
        let set = owner(SETS, json!({"replicas": replicas}));
        let pods = states.iter().enumerate().map(|(n, state)| pod(&set, &n.to_string(), state));
        assert_eq!(outline(&plan(&set, &Vec::from_iter(pods))), expected, "{states:?}");
    }
}

#[test]
fn a_large_template_is_copied_only_a_few_times_in_one_plan() {
    let creations = |arguments| {
        let container = json!({"name": "main", "image": "web:1", "args": vec!["x"; arguments]});
        let template = json!({"spec": {"containers": [container]}});
        let set = owner(SETS, json!({"replicas": 1000, "template": template}));
        outline(&plan(&set, &[])).matches('+').count()
    };
    assert_eq!([1, 20_000, 60_000].map(creations), [BURST, 3, 1]);
}

#[test]
fn cheap_pods_go_first_and_the_rest_stay_spread() {
    let set = owner(SETS, json!({"replicas": 2}));
    let on = |name, node: &str| with(pod(&set, name, "ready"), [("/spec/nodeName", json!(node))]);
    let cost = "/metadata/annotations/controller.kubernetes.io~1pod-deletion-cost";
    let cheap = with(on("z", "n3"), [(cost, json!("-1"))]);
    let pods = [on("a", "n1"), on("b", "n1"), on("c", "n2"), on("d", "n2"), cheap];
    assert_eq!(outline(&plan(&set, &pods)), "-z -a -c");
}

#[test]
fn a_set_that_is_being_deleted_neither_adopts_nor_creates() {
    let set = with(owner(SETS, json!({})), [("/metadata/deletionTimestamp", json!(time(0)))]);
    assert_eq!(outline(&plan(&set, &[pod(&set, "a", "orphan")])), "");
}

#[test]
fn the_pods_of_an_earlier_set_of_the_same_name_do_not_count() {
    let set = owner(SETS, json!({}));
    let earlier = with(set.clone(), [("/metadata/uid", json!("earlier"))]);
    assert_eq!(outline(&plan(&set, &[pod(&earlier, "a", "ready")])), "+web-");
}

#[test]
fn a_ready_pod_is_available_only_after_the_minimum_time() {
    for (seconds, available, wake) in [(5, 1, None), (8, 0, Some(time(NOW + 3)))] {
        let set = owner(SETS, json!({"minReadySeconds": seconds}));
        let plan = plan(&set, &[pod(&set, "a", "ready")]);
        let status = &reported(&plan)["status"];
        assert_eq!(
            (&status["readyReplicas"], &status["availableReplicas"]),
            (&json!(1), &json!(available))
        );
        assert_eq!(plan.wake, wake);
    }
}

#[test]
fn a_refused_pod_shows_in_a_condition_until_it_is_made() {
    let (set, key, mut replicas) =
        (owner(SETS, json!({})), Key::new("shop", "web"), Replicas::new());
    let action = plan_after(&mut replicas, news(&set, &[])).actions().next().unwrap().clone();
    let failure =
        Failure::Refused(Refusal::failure("over quota", "Forbidden").with_code(403).boxed());
    replicas.settle(&key, Some(&Setback { action, failure }));
    let status = reported(&replicas.plan(&key, time(NOW))).clone();
    assert_eq!(status.condition(FAILURE).unwrap()["message"], "over quota");

    let set = with(set, [("/status", status["status"].clone())]);
    let plan = plan_after(&mut replicas, news(&set, &[pod(&set, "a", "")]));
    assert_eq!(reported(&plan)["status"]["conditions"], json!([]));
}
