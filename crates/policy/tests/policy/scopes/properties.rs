//! Random roles, scopes and requests, from fixed seeds.

use fastrand::Rng;
use policy::Identity;
use serde_json::{Value, json};

use super::{daemon, grant, scope, two_nodes};
use crate::cluster::with;

const VERBS: [&str; 9] =
    ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", "escalate"];
const GROUPS: [&str; 4] = ["", "example.com", "rbac.authorization.k8s.io", "*"];
const RESOURCES: [(&str, &str); 9] = [
    ("", "pods"),
    ("", "pods/status"),
    ("", "pods/exec"),
    ("", "nodes"),
    ("", "secrets"),
    ("", "services"),
    ("", "serviceaccounts/token"),
    ("example.com", "widgets"),
    ("rbac.authorization.k8s.io", "roles"),
];
const NAMES: [&str; 4] = ["a", "b", "web", "db"];

fn one<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// At least one of `choices`, or with this chance in ten nothing.
fn some(rng: &mut Rng, choices: &[&str], absent: u8) -> Value {
    let chosen: Vec<_> = (0..rng.usize(1..=choices.len())).map(|_| one(rng, choices)).collect();
    json!((rng.u8(..10) >= absent).then_some(chosen))
}

fn resources(rng: &mut Rng) -> Value {
    some(rng, &[&RESOURCES.map(|(_, resource)| resource)[..], &["*"]].concat(), 0)
}

fn role_rule(rng: &mut Rng) -> Value {
    json!({"verbs": some(rng, &VERBS, 0), "apiGroups": some(rng, &GROUPS, 0), "resources": resources(rng)})
}

fn scope_rule(rng: &mut Rng) -> Value {
    let reaches =
        [None, Some("Deny"), Some("Own"), Some("Narrow"), Some("Cluster"), Some("Cluster")];
    json!({
        "apiGroups": some(rng, &GROUPS, 0), "resources": resources(rng),
        "namespaces": some(rng, &["ops", "default"], 7), "names": some(rng, &NAMES, 7),
        "read": one(rng, &reaches), "write": one(rng, &reaches),
        "mutable": some(rng, &["/spec", "/metadata"], 7),
        "nodeIs": {"fields": some(rng, &["metadata.name", "spec.nodeName"], 3), "pod": rng.u8(..5) == 0},
    })
}

fn question(rng: &mut Rng) -> String {
    let (verb, (group, resource)) = (one(rng, &VERBS), one(rng, &RESOURCES));
    let (namespace, name) =
        (one(rng, &["", "ops"]), if rng.bool() { one(rng, &NAMES) } else { "" });
    let selector = one(rng, &["", "spec.nodeName=a", "spec.nodeName=b"]);
    format!("{verb} {resource}.{group} {namespace}/{name} {selector}")
}

#[test]
fn a_scope_never_adds_a_right_and_in_audit_mode_reports_just_what_it_would_refuse() {
    let (mut kept, mut taken) = (0, 0);
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let role: Value = (0..rng.usize(1..4)).map(|_| role_rule(rng)).collect();
        let enforced = scope("agent", (0..rng.usize(..5)).map(|_| scope_rule(rng)).collect());
        let audited = with(&enforced, "/spec/mode", json!("Audit"));
        let [free, enforcing, auditing] = [None, Some(enforced), Some(audited)].map(|scope| {
            let mut cluster = two_nodes();
            grant(&mut cluster, role.clone());
            scope.map(|scope| cluster.put("nodescopes", &scope));
            cluster
        });
        let (daemon, account) = (daemon(), Identity::service_account("ops", "agent"));
        for question in (0..100).map(|_| question(rng)) {
            let case = format!("seed {seed}: {question}");
            let [by_default, held, watched] =
                [&free, &enforcing, &auditing].map(|cluster| cluster.ask(&daemon, &question));
            let Ok(granted) = free.ask(&account, &question) else {
                assert!(by_default.is_err() && held.is_err() && watched.is_err(), "{case}");
                continue;
            };
            for permit in by_default.iter().chain(&held) {
                assert!(permit.conditions().starts_with(granted.conditions()), "{case}");
            }
            let watched = watched.expect(&case);
            assert_eq!(watched.conditions(), granted.conditions(), "{case}");
            assert_eq!(watched.findings().count(), usize::from(held.is_err()), "{case}");
            *(if held.is_ok() { &mut kept } else { &mut taken }) += 1;
        }
    }
    assert!(kept > 500 && taken > 500, "the cases are one-sided: {kept} kept, {taken} taken");
}
