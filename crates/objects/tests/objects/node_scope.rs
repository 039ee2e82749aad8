use objects::edit::Edit;
use objects::meta::Meta;
use objects::node_scope::is_marked;
use objects::table;
use serde_json::{Value, json};

use crate::specimens::{kind_of, now, write};

const MARK: &str = "/metadata/annotations/bulkhead.dev~1node-scoped";

fn scope(rules: Value) -> Value {
    json!({
        "apiVersion": "bulkhead.dev/v1", "kind": "NodeScope", "metadata": {"name": "agent"},
        "spec": {"serviceAccounts": [{"namespace": "ops", "name": "agent"}], "rules": rules},
    })
}

fn faults(scope: Value) -> Vec<String> {
    write(scope, None, None).1.into_iter().map(|fault| fault.path).collect()
}

#[test]
fn a_scopes_status_lists_what_leaves_the_node_whatever_its_author_wrote() {
    let mut sent = scope(json!([
        {"apiGroups": [""], "resources": ["nodes"], "read": "Cluster", "write": "Own", "mutable": ["/metadata/annotations"]},
        {"apiGroups": ["storage.k8s.io"], "resources": ["volumeattachments"], "read": "Narrow"},
        {"apiGroups": ["apps"], "resources": ["daemonsets"], "namespaces": ["ops"], "names": ["agent"], "read": "Cluster", "write": "Cluster"},
    ]));
    sent["status"] = json!({"clusterRules": ["nothing"]});
    let (stored, faults) = write(sent, None, None);
    assert_eq!(faults, []);
    let status = json!({
        "clusterRules": ["read nodes", "read and write daemonsets of apps named agent in ops"],
        "mutable": ["/metadata/annotations of nodes"],
    });
    assert_eq!(stored["status"], status);
    let cells = table::cells(kind_of(&stored).unwrap(), &stored, now());
    assert_eq!(json!(cells[..6]), json!(["agent", "Enforce", "ops/agent", 3, 2, 1]));
}

#[test]
fn an_invalid_scope_is_refused_with_the_fields_path() {
    let rule = json!({"apiGroups": ["example.com"], "resources": ["widgets"], "read": "Narrow", "write": "Own", "nodeIs": {"fields": ["spec.node"]}});
    assert_eq!(faults(scope(json!([rule]))), [""; 0]);
    for (change, path) in [
        (json!({"read": "own"}), "read"),
        (json!({"read": null, "write": null, "nodeIs": null}), "read"),
        (json!({"resources": null}), "resources"),
        (json!({"resources": ["Widgets"]}), "resources[0]"),
        (json!({"resources": ["widgets/*"]}), "resources[0]"),
        (json!({"apiGroups": ["example.com/v1"]}), "apiGroups[0]"),
        (json!({"names": []}), "names"),
        (json!({"names": ["*"]}), "names[0]"),
        (json!({"namespaces": []}), "namespaces"),
        (json!({"mutable": []}), "mutable"),
        (json!({"mutable": ["spec.size"]}), "mutable[0]"),
        (json!({"mutable": ["/a~b"]}), "mutable[0]"),
        (json!({"mutable": ["/spec"], "write": "Deny"}), "mutable"),
        (json!({"nodeIs": null}), "nodeIs"),
        (json!({"nodeIs": {}}), "nodeIs"),
        (json!({"nodeIs": {"pod": true}}), "nodeIs.pod"),
        (json!({"nodeIs": {"labels": ["a b"]}}), "nodeIs.labels[0]"),
        (json!({"nodeIs": {"fields": ["/spec/node"]}}), "nodeIs.fields[0]"),
        (json!({"nodeIs": {"fields": ["metadata.ownerReferences.name"]}}), "nodeIs.fields[0]"),
        (json!({"apiGroups": [""]}), "nodeIs"),
        (json!({"apiGroups": ["*"]}), "nodeIs"),
        (json!({"read": "Cluster", "write": "Deny"}), "nodeIs"),
        (json!({"resources": ["serviceaccounts/token"]}), "names"),
    ] {
        let mut rule = rule.clone();
        change.entries("").for_each(|(key, value)| rule.set(&format!("/{key}"), value.clone()));
        assert_eq!(faults(scope(json!([rule]))), [format!("spec.rules[0].{path}")], "{change}");
    }
    let account = json!({"namespace": "ops", "name": "agent"});
    for (field, value, path) in [
        ("/spec/mode", json!("Off"), "spec.mode"),
        ("/spec/serviceAccounts", json!([]), "spec.serviceAccounts"),
        ("/spec/serviceAccounts", json!([{"name": "a"}]), "spec.serviceAccounts[0].namespace"),
        ("/spec/serviceAccounts", json!([account, account]), "spec.serviceAccounts[1]"),
        ("/spec/rules", json!([{"nonResourceURLs": ["/a"], "read": "Own"}]), "spec.rules[0].read"),
    ] {
        let mut scope = scope(Value::Null);
        scope.set(field, value);
        assert_eq!(faults(scope), [path]);
    }
}

#[test]
fn a_pods_mark_is_settled_at_its_creation() {
    let daemon_set = json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1", "controller": true}]);
    for is_daemons in [true, false] {
        let mut pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"},
            "spec": {"containers": [{"name": "main", "image": "app"}]},
        });
        pod.set("/metadata/ownerReferences", is_daemons.then(|| daemon_set.clone()));
        pod.set(MARK, (!is_daemons).then_some("true"));
        let (pod, _) = write(pod, None, None);
        assert_eq!(is_marked(&pod), is_daemons);

        for subresource in [None, Some("status"), Some("resize"), Some("ephemeralcontainers")] {
            for mark in [None, Some("true"), Some("false")] {
                let mut edited = pod.clone();
                edited.set("/metadata/ownerReferences", (!is_daemons).then(|| daemon_set.clone()));
                edited.set(MARK, mark);
                let (edited, _) = write(edited, Some(&pod), subresource);
                assert_eq!(edited.at("/metadata/annotations"), pod.at("/metadata/annotations"));
            }
        }
    }
}
