//! What a NodeScope's rules change.

use policy::Narrowed;
use serde_json::json;

use super::{daemon, pod, scope, scoped};
use crate::cluster::with;

#[test]
fn the_first_rule_that_speaks_of_a_request_decides_and_then_the_defaults() {
    let cluster = scoped(json!([
        {"apiGroups": [""], "resources": ["nodes"], "read": "Cluster"},
        {"apiGroups": [""], "resources": ["nodes", "services"], "read": "Deny"},
        {"apiGroups": ["apps"], "resources": ["daemonsets"], "namespaces": ["ops"], "names": ["lock"], "write": "Cluster"},
        {"nonResourceURLs": ["/metrics"], "read": "Cluster"},
    ]));
    cluster.expect(
        &daemon(),
        &["list nodes", "patch nodes /a", "patch daemonsets.apps ops/lock", "get /metrics"],
        &[
            "patch nodes /b",
            "get nodes/proxy /b",
            "list services",
            "patch daemonsets.apps ops/other",
            "patch daemonsets.apps default/lock",
            "deletecollection daemonsets.apps ops/",
        ],
    );
    for (name, is_allowed) in [("lock", true), ("other", false)] {
        let new = json!({"metadata": {"name": name}});
        assert_eq!(
            cluster.writes(&daemon(), "create daemonsets.apps ops/", None, &new),
            is_allowed
        );
    }
}

#[test]
fn a_wider_request_does_not_pass_a_rule_for_some_names_or_namespaces() {
    let cluster = scoped(json!([
        {"apiGroups": ["*"], "resources": ["*"], "namespaces": ["vault"], "read": "Deny"},
        {"apiGroups": [""], "resources": ["configmaps"], "names": ["root"], "read": "Deny"},
        {"apiGroups": ["*"], "resources": ["*"], "read": "Cluster"},
    ]));
    cluster.expect(
        &daemon(),
        &["list secrets ops/", "get configmaps ops/other", "list nodes"],
        &["get secrets vault/key", "list secrets", "watch secrets /key", "list configmaps ops/"],
    );
}

#[test]
fn no_rule_lets_a_read_open_a_stream_or_a_caller_become_another() {
    let readers = scoped(json!([{"apiGroups": ["*"], "resources": ["*"], "read": "Cluster"}]));
    let streams = ["get pods/exec ops/db", "get pods/portforward ops/db", "get nodes/proxy /b"];
    readers.expect(&daemon(), &["get pods/log ops/db"], &streams);
    let writers = scoped(json!([{"apiGroups": ["*"], "resources": ["*"], "write": "Cluster"}]));
    let ways_out = [
        "impersonate users /ann",
        "impersonate serviceaccounts ops/agent",
        "create serviceaccounts/token ops/agent",
    ];
    writers.expect(&daemon(), &streams, &ways_out);
}

#[test]
fn mutable_is_all_that_changes_and_never_a_pods_spec_or_owner() {
    let cluster = scoped(json!([
        {"apiGroups": [""], "resources": ["nodes"], "write": "Own", "mutable": ["/metadata/labels/zone"]},
        {"apiGroups": [""], "resources": ["pods"], "write": "Own", "mutable": ["/metadata", "/spec"]},
        {"apiGroups": [""], "resources": ["configmaps"], "write": "Cluster", "mutable": ["/data"]},
    ]));
    let (node, web) = (json!({"metadata": {"name": "a"}}), pod("web", "a", ("ReplicaSet", "web")));
    for (question, old, field, is_allowed) in [
        ("patch nodes /a", &node, "/metadata/labels/zone", true),
        ("patch nodes /a", &node, "/metadata/labels/zones", false),
        ("patch nodes /a", &node, "/metadata/annotations/note", false),
        ("patch pods ops/web", &web, "/metadata/labels/app", true),
        ("patch pods ops/web", &web, "/spec/activeDeadlineSeconds", false),
        ("patch pods ops/web", &web, "/metadata/ownerReferences", false),
    ] {
        let new = with(old, field, json!("x"));
        assert_eq!(cluster.writes(&daemon(), question, Some(old), &new), is_allowed, "{field}");
    }
    let refused = ["patch nodes /b", "delete configmaps ops/any", "create configmaps ops/"];
    cluster.expect(&daemon(), &["update configmaps ops/any"], &refused);
}

#[test]
fn own_without_mutable_is_no_wider_than_the_defaults() {
    let cluster =
        scoped(json!([{"apiGroups": ["*"], "resources": ["*"], "read": "Own", "write": "Own"}]));
    let refused =
        ["patch pods ops/web", "create pods ops/", "update secrets ops/web", "list roles"];
    cluster.expect(&daemon(), &["get secrets ops/web"], &refused);
    let node = json!({"metadata": {"name": "a"}});
    let labelled = with(&node, "/metadata/labels/trusted", json!("yes"));
    assert!(!cluster.writes(&daemon(), "patch nodes /a", Some(&node), &labelled));
}

#[test]
fn a_custom_resource_is_the_nodes_if_all_of_node_is_holds_before_and_after() {
    let rule = |group: &str, resource: &str, node_is| json!({"apiGroups": [group], "resources": [resource], "read": "Own", "write": "Own", "nodeIs": node_is});
    let cluster = scoped(json!([
        rule("example.com", "features", json!({"fields": ["metadata.name"], "labels": ["node"]})),
        rule("example.com", "endpoints", json!({"pod": true})),
        // Validation refuses these two, but a manifest may never have met it.
        rule("example.com", "blanks", json!({})),
        rule("", "secrets", json!({"labels": ["node"]})),
    ]));
    cluster.expect(
        &daemon(),
        &[
            "list features.example.com /a metadata.name=a node=a",
            "watch endpoints.example.com ops/web",
        ],
        &[
            "list features.example.com /a metadata.name=a",
            "list features.example.com /  node=a",
            "get features.example.com /b",
            "get endpoints.example.com ops/db",
            "list endpoints.example.com ops/",
            "get blanks.example.com /a",
            "create secrets ops/",
        ],
    );
    let feature = |name, node| json!({"metadata": {"name": name, "labels": {"node": node}}});
    let (own, update) = (feature("a", "a"), "update features.example.com /a");
    assert!(cluster.writes(&daemon(), update, Some(&own), &own));
    assert!(!cluster.writes(&daemon(), update, Some(&own), &feature("a", "b")));
    assert!(!cluster.writes(&daemon(), update, Some(&feature("a", "b")), &own));
    for (name, is_allowed) in [("web", true), ("db", false)] {
        let owners = json!([{"kind": "Node", "name": "a"}]);
        let new =
            json!({"metadata": {"namespace": "ops", "name": name, "ownerReferences": owners}});
        let create = "create endpoints.example.com ops/";
        assert_eq!(cluster.writes(&daemon(), create, None, &new), is_allowed);
    }
}

#[test]
fn a_refusal_names_the_scope_and_the_rule_to_add() {
    let denial = scoped(json!([])).ask(&daemon(), "list pods").unwrap_err();
    assert_eq!(
        denial.refusal.to_string(),
        "under NodeScope \"agent\" (by default: Own, on node \"a\"), it does not select the node's \
         objects; send fieldSelector=spec.nodeName=a, or add the rule \
         {apiGroups: [\"\"], resources: [pods], read: Narrow}"
    );
}

#[test]
fn only_a_change_to_what_a_scope_says_disturbs_open_streams() {
    let mut cluster = scoped(json!([]));
    let annotated = with(&scope("agent", json!([])), "/metadata/annotations/note", json!("x"));
    assert_eq!(cluster.put("nodescopes", &annotated), Narrowed::Nobody);
    assert_eq!(cluster.put("nodescopes", &scope("other", json!([]))), Narrowed::Anyone);
    assert_eq!(cluster.remove("nodescopes", "", "agent"), Narrowed::Anyone);
}
