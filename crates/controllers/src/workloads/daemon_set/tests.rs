use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::{Value, json};

use super::*;
use crate::control::Update;
use crate::workloads::testing::*;

fn node(name: &str, taint: Option<(&str, &str)>) -> Value {
    let taints = Vec::from_iter(taint.map(|(key, effect)| json!({"key": key, "effect": effect})));
    json!({"metadata": {"name": name, "labels": {"name": name}}, "spec": {"taints": taints}})
}

/// A pod is `NODE STATE`, and is named after its node. One that is `old` has `-old` in its name.
fn daemon(set: &Value, description: &str) -> Value {
    let (node, state) = description.split_once(' ').unwrap();
    let (state, age) = state.strip_prefix("old").map_or((state, ""), |state| (state, "-old"));
    let hash = revision::current(set, 1).label(revision::LABEL).unwrap().to_owned() + age;
    let mut pod = pod(set, &format!("{node}{age}"), state);
    pod.set("/metadata/labels/controller-revision-hash", hash);
    with(pod, [("/spec/nodeName", json!(node))])
}

fn news(set: &Value, nodes: &[Value], pods: &[&str], revisions: &[Value]) -> [News; 4] {
    let pods = Vec::from_iter(pods.iter().map(|pod| daemon(set, pod)));
    [
        News::Set(Update::listing(std::slice::from_ref(set), model::daemon_set)),
        News::Other(Update::listing(nodes, |node| Some(Node::read(node)))),
        News::Pod(pod::listing(SETS, &pods)),
        News::Revision(Update::listing(revisions, |it| Some(history::read(SETS, it)))),
    ]
}

fn plan(set: &Value, nodes: &[Value], pods: &[&str]) -> Plan {
    plan_after(&mut Daemons::default(), news(set, nodes, pods, &[revision::current(set, 1)]))
}

#[test]
fn taints_and_selectors_decide_where_a_daemon_starts_and_stays() {
    let cases = [
        (node("a", None), "+a", ""),
        (node("b", None), "", "-b"),
        (node("a", Some(("gpu", "NoSchedule"))), "", ""),
        (node("a", Some(("gpu", "NoExecute"))), "", "-a"),
        (node("a", Some(("gpu", "PreferNoSchedule"))), "+a", ""),
        (node("a", Some(("node.kubernetes.io/unschedulable", "NoSchedule"))), "+a", ""),
        (node("a", Some(("node.kubernetes.io/unreachable", "NoExecute"))), "+a", ""),
    ];
    let set = owner(SETS, json!({"template": {"spec": {"nodeSelector": {"name": "a"}}}}));
    for (node, when_empty, when_taken) in cases {
        let (pod, nodes) = (format!("{} ready", node.name()), [node]);
        assert_eq!(outline(&plan(&set, &nodes, &[])), when_empty, "{nodes:?}");
        assert_eq!(outline(&plan(&set, &nodes, &[&pod])), when_taken, "{nodes:?}");
    }
}

#[test]
fn an_update_keeps_to_its_allowance() {
    let surge = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    let cases: [(Value, &[&str], &str); 9] = [
        (json!({}), &["a old ready", "b old ready"], "-a-old"),
        (json!({}), &["a old ready terminating", "b old ready"], ""),
        (json!({}), &["a Pending", "b old ready"], ""),
        (json!({}), &["a ready", "b old ready"], "-b-old"),
        (json!({}), &["a old ready", "b old"], "-b-old"),
        (json!({"type": "OnDelete"}), &["a old ready", "b old"], ""),
        (surge.clone(), &["a old ready", "b old ready"], "+a"),
        (surge.clone(), &["a old ready", "a Pending", "b old ready"], ""),
        (surge, &["a old ready", "a ready", "b old ready"], "-a-old +b"),
    ];
    for (strategy, pods, expected) in cases {
        let set = owner(SETS, json!({"updateStrategy": strategy}));
        let plan = plan(&set, &[node("a", None), node("b", None)], pods);
        assert_eq!(outline(&plan), expected, "{pods:?}");
    }
}

#[test]
fn a_pod_that_fails_again_is_replaced_after_a_wait() {
    let (set, nodes, mut daemons) = (owner(SETS, json!({})), [node("a", None)], Daemons::default());
    let revisions = [revision::current(&set, 1)];
    let first = plan_after(&mut daemons, news(&set, &nodes, &["a old Failed"], &revisions));
    assert_eq!((&*outline(&first), &*first.events[0].reason), ("-a-old", "FailedDaemonPod"));
    let second = plan_after(&mut daemons, news(&set, &nodes, &["a Failed"], &revisions));
    assert_eq!((&*outline(&second), second.wake), ("", Some(time(NOW + 1))));
}

#[test]
fn the_template_becomes_the_newest_revision_and_unused_ones_are_trimmed() {
    let set = owner(SETS, json!({"revisionHistoryLimit": 0}));
    let [current, renumbered] = [1, 3].map(|number| revision::current(&set, number));
    let other = with(set.clone(), [("/spec/template/spec/hostname", json!("other"))]);
    let other = with(revision::current(&other, 2), [("/metadata/name", json!("other"))]);
    let squatter = with(other.clone(), [("/metadata/name", json!(current.name()))]);
    let cases = [
        (vec![], format!("+{}", current.name()), None),
        (vec![current.clone(), other.clone()], format!("~{}", current.name()), None),
        (vec![renumbered, other], "-other".into(), None),
        (vec![squatter], String::new(), Some(1)),
    ];
    for (revisions, expected, collisions) in cases {
        let plan = plan_after(&mut Daemons::default(), news(&set, &[], &[], &revisions));
        let found = (outline(&plan), reported(&plan).integer("/status/collisionCount"));
        assert_eq!(found, (expected, collisions));
    }
}
