use objects::meta::Meta;
use serde_json::{Value, json};

use super::*;
use crate::control::Update;
use crate::workloads::testing::*;

/// Pods are given by ordinal: `-` for none, or a state, which may start with `old`.
fn plan(spec: Value, pods: &[&str], claims: &[Value]) -> Plan {
    let set = with(owner(SETS, spec), [("/status/currentRevision", json!("old"))]);
    let before = with(set.clone(), [("/spec/template/spec/hostname", json!("before"))]);
    let revisions = [(&before, "old", 1), (&set, "new", 2)].map(|(set, name, number)| {
        with(revision::current(set, number), [("/metadata/name", json!(name))])
    });
    let pods =
        pods.iter().enumerate().filter(|(_, state)| **state != "-").map(|(ordinal, state)| {
            let (state, from) =
                state.strip_prefix("old").map_or((*state, "new"), |rest| (rest, "old"));
            let label = ("/metadata/labels/controller-revision-hash", json!(from));
            with(pod(&set, &format!("web-{ordinal}"), state), [label])
        });
    let news = [
        News::Pod(pod::listing(SETS, &Vec::from_iter(pods))),
        News::Set(Update::listing(&[set], model::stateful_set)),
        News::Revision(Update::listing(&revisions, |it| Some(history::read(SETS, it)))),
        News::Other(Update::listing(claims, |claim| Some(Claim::read(claim)))),
    ];
    plan_after(&mut StatefulSets::default(), news)
}

#[test]
fn pods_come_and_go_in_order_unless_the_set_is_parallel() {
    let cases: [(&[&str], &str, &str); 10] = [
        (&[], "+web-0", "+web-0 +web-1"),
        (&["Pending"], "", "+web-1"),
        (&["ready"], "+web-1", "+web-1"),
        (&["Failed", "ready"], "-web-0", "-web-0"),
        (&["ready", "ready", "ready", "ready"], "-web-3", "-web-3 -web-2"),
        (&["ready", "ready", "ready", "ready terminating"], "", "-web-2"),
        (&["ready", "Pending", "ready"], "", "-web-2"),
        (&["old ready", "old ready"], "-web-1", "-web-1"),
        (&["old ready", "Pending"], "", ""),
        (&["old ready", "ready"], "-web-0", "-web-0"),
    ];
    for (pods, ordered, parallel) in cases {
        for (policy, expected) in [("OrderedReady", ordered), ("Parallel", parallel)] {
            let spec = json!({"replicas": 2, "podManagementPolicy": policy});
            assert_eq!(outline(&plan(spec, pods, &[])), expected, "{policy} {pods:?}");
        }
    }
}

#[test]
fn pods_below_the_partition_stay_at_the_current_revision_even_when_remade() {
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 1}});
    let spec = || json!({"replicas": 2, "updateStrategy": strategy});
    assert_eq!(outline(&plan(spec(), &["old ready", "ready"], &[])), "");
    for (pods, expected) in [(["-", "ready"], "old"), (["old ready", "-"], "new")] {
        let plan = plan(spec(), &pods, &[]);
        assert_eq!(body(plan.actions().next().unwrap()).label(revision::LABEL), Some(expected));
    }
}

#[test]
fn on_delete_replaces_nothing_and_ordinals_may_start_anywhere() {
    let spec = json!({"updateStrategy": {"type": "OnDelete"}});
    assert_eq!(outline(&plan(spec, &["old ready"], &[])), "");
    assert_eq!(outline(&plan(json!({"ordinals": {"start": 5}}), &["ready"], &[])), "+web-5");
}

#[test]
fn the_update_becomes_current_once_every_pod_has_it_and_is_ready() {
    for (state, expected) in [("old ready", "old"), ("Pending", "old"), ("ready", "new")] {
        let plan = plan(json!({}), &[state], &[]);
        assert_eq!(reported(&plan).text("/status/currentRevision"), expected);
    }
}

#[test]
fn claims_come_before_their_pod_and_get_the_owner_that_the_policy_names() {
    let claim = |owner: Option<(&str, &str)>| {
        let owners = owner.map(|(kind, name)| objects::children::reference("v1", kind, name, name));
        let owners = Vec::from_iter(owners);
        json!({"metadata": {"namespace": "shop", "name": "data-web-0", "ownerReferences": owners}})
    };
    let [free, of_set, of_pod, foreign] =
        [None, Some(("StatefulSet", "web")), Some(("Pod", "web-0")), Some(("Backup", "b"))]
            .map(claim);
    let cases = [
        (1, "Retain", "-", None, "+data-web-0 +web-0"),
        (1, "Retain", "-", Some(&free), "+web-0"),
        (1, "Delete", "-", Some(&of_pod), ""),
        (0, "Retain", "ready", Some(&free), "-web-0"),
        (0, "Delete", "ready", Some(&of_set), "~data-web-0 -web-0"),
        (0, "Delete", "ready", Some(&foreign), "-web-0"),
        (1, "Delete", "ready", Some(&of_set), ""),
        (1, "Retain", "ready", Some(&of_set), "~data-web-0"),
    ];
    for (replicas, policy, pod, claim, expected) in cases {
        let spec = json!({
            "replicas": replicas,
            "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy, "whenScaled": policy},
        });
        let plan = plan(spec, &[pod], &Vec::from_iter(claim.cloned()));
        assert_eq!(outline(&plan), expected, "{replicas} {policy} {claim:?}");
    }
}

#[test]
fn pods_wait_for_claims_that_are_too_many_for_one_plan() {
    let spec = json!({"accessModes": vec!["ReadWriteOnce"; 30_000]});
    let templates = ["a", "b", "c"].map(|name| json!({"metadata": {"name": name}, "spec": spec}));
    let spec = json!({"replicas": 1, "volumeClaimTemplates": templates});
    assert_eq!(outline(&plan(spec.clone(), &[], &[])), "+a-web-0 +b-web-0");
    let made =
        ["a-web-0", "b-web-0"].map(|name| json!({"metadata": {"namespace": "shop", "name": name}}));
    assert_eq!(outline(&plan(spec, &[], &made)), "+c-web-0 +web-0");
}
