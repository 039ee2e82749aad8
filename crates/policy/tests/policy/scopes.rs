//! NodeScopes, for an account that is bound to every right.

mod properties;
mod rules;

use objects::node_scope;
use policy::{Identity, extra};
use serde_json::{Value, json};

use crate::cluster::{Cluster, with};

fn pod(name: &str, node: &str, owner: (&str, &str)) -> Value {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": owner.0, "name": owner.1, "controller": true});
    let volumes =
        json!([{"secret": {"secretName": name}}, {"persistentVolumeClaim": {"claimName": name}}]);
    let mut pod = json!({
        "metadata": {"namespace": "ops", "name": name, "uid": name, "ownerReferences": [owner]},
        "spec": {"nodeName": node, "serviceAccountName": "agent", "volumes": volumes},
    });
    node_scope::mark(&mut pod);
    pod
}

/// The DaemonSet's pod on node `a`.
fn daemon() -> Identity {
    Identity::of_pod(&pod("agent-a", "a", ("DaemonSet", "agent")))
}

fn grant(cluster: &mut Cluster, rules: Value) {
    cluster.put("clusterroles", &json!({"metadata": {"name": "agents"}, "rules": rules}));
    let binding = json!({
        "metadata": {"name": "agents"},
        "roleRef": {"kind": "ClusterRole", "name": "agents"},
        "subjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
    });
    cluster.put("clusterrolebindings", &binding);
}

/// Pod `web` on node `a` and pod `db` on node `b`, each with a Secret, a volume and a Deployment.
fn two_nodes() -> Cluster {
    let mut cluster = Cluster::default();
    let everything = json!([
        {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]},
        {"verbs": ["*"], "nonResourceURLs": ["*"]},
    ]);
    grant(&mut cluster, everything);
    cluster.put("pods", &pod("agent-a", "a", ("DaemonSet", "agent")));
    for (name, node) in [("web", "a"), ("db", "b")] {
        cluster.put("pods", &pod(name, node, ("ReplicaSet", name)));
        let owners = json!([{"kind": "Deployment", "name": name, "controller": true}]);
        let metadata = json!({"namespace": "ops", "name": name, "ownerReferences": owners});
        cluster.put("replicasets", &json!({"metadata": metadata}));
        let spec = json!({"claimRef": {"namespace": "ops", "name": name}});
        cluster.put("persistentvolumes", &json!({"metadata": {"name": name}, "spec": spec}));
    }
    cluster
}

fn scope(account: &str, rules: Value) -> Value {
    let accounts = json!([{"namespace": "ops", "name": account}]);
    json!({"metadata": {"name": account}, "spec": {"serviceAccounts": accounts, "rules": rules}})
}

fn scoped(rules: Value) -> Cluster {
    let mut cluster = two_nodes();
    cluster.put("nodescopes", &scope("agent", rules));
    cluster
}

const ALLOWED: &[&str] = &[
    "get nodes /a",
    "watch nodes /a metadata.name=a",
    "get nodes/proxy /a",
    "list pods / spec.nodeName=a",
    "deletecollection pods ops/ spec.nodeName=a",
    "create pods/exec ops/web",
    "create pods/eviction ops/web",
    "update leases kube-node-lease/a",
    "get csinodes.storage.k8s.io /a",
    "list resourceslices.resource.k8s.io / spec.nodeName=a",
    "list events / involvedObject.kind=Node,involvedObject.name=a",
    "list events.events.k8s.io ops/ regarding.kind=Pod,regarding.name=web",
    "watch secrets ops/web",
    "get persistentvolumeclaims ops/web",
    "get persistentvolumes /web",
    "get daemonsets.apps ops/agent",
    "get replicasets ops/web",
    "get deployments ops/web",
    "list services",
    "watch endpointslices.discovery.k8s.io",
    "create tokenreviews.authentication.k8s.io",
    "get /apis/apps/v1",
];
const REFUSED: &[&str] = &[
    "list nodes",
    "list nodes /b metadata.name=b",
    "delete nodes /a",
    "create nodes",
    "create nodes/tunnel /a",
    "list pods",
    "watch pods / spec.nodeName=b",
    "list pods / spec.nodeName!=b",
    "deletecollection pods ops/",
    "create pods ops/",
    "patch pods ops/web",
    "patch pods/ephemeralcontainers ops/web",
    "patch pods/resize ops/web",
    "create pods/binding ops/web",
    "create volumeattachments.storage.k8s.io",
    "get leases ops/a",
    "list leases /a",
    "list events ops/ involvedObject.kind=Pod,involvedObject.name=db",
    "list secrets ops/",
    "list secrets /web",
    "watch secrets ops/db",
    "update secrets ops/web",
    "update services ops/web",
    "get services/proxy ops/web",
    "create serviceaccounts/token ops/agent",
    "list clusterroles",
    "get widgets.example.com /a",
    "update nodescopes /agent",
    "impersonate users /ann",
    "* *.*",
    "get /metrics",
    "post /apis",
];
const HIDDEN: &[&str] = &[
    "get nodes /b",
    "patch nodes/status /b",
    "get nodes/proxy /b",
    "get pods ops/db",
    "get pods ops/absent",
    "get pods/exec ops/db",
    "delete pods ops/db",
    "create pods/eviction ops/db",
    "get leases kube-node-lease/b",
    "get secrets ops/db",
    "get secrets default/web",
    "get persistentvolumes /db",
    "get deployments ops/db",
];

#[test]
fn by_default_a_daemon_reaches_its_own_node_and_what_all_nodes_share() {
    let cluster = two_nodes();
    cluster.expect(&daemon(), ALLOWED, &[]);
    for (questions, is_hidden) in [(REFUSED, false), (HIDDEN, true)] {
        for question in questions {
            let denial = cluster.ask(&daemon(), question).expect_err(question);
            assert_eq!(denial.refusal.is_hidden(), is_hidden, "{denial}");
        }
    }
    // The same account's other pods are not scoped.
    let web = Identity::of_pod(&pod("web", "a", ("ReplicaSet", "web")));
    cluster.expect(&web, &[REFUSED, HIDDEN].concat(), &[]);
}

#[test]
fn what_a_pod_refers_to_is_lost_with_any_link_of_the_chain() {
    let mut cluster = two_nodes();
    let secret = cluster.ask(&daemon(), "get secrets ops/web").unwrap();
    assert_eq!(secret.bounds()[0].through.as_deref(), Some("web"));
    cluster.remove("replicasets", "ops", "web");
    cluster.put("persistentvolumes", &json!({"metadata": {"name": "web"}}));
    let ends = ["get deployments ops/web", "get persistentvolumes /web"];
    cluster.expect(&daemon(), &["get secrets ops/web"], &ends);
    let web = pod("web", "a", ("ReplicaSet", "web"));
    cluster.put("pods", &with(&web, "/status/phase", json!("Succeeded")));
    cluster.expect(&daemon(), &["get pods ops/web"], &["get secrets ops/web"]);
}

#[test]
fn by_default_a_daemon_changes_no_more_than_its_node_may() {
    let (cluster, node) =
        (two_nodes(), json!({"metadata": {"name": "a"}, "spec": {"unschedulable": true}}));
    let web = with(&pod("web", "a", ("ReplicaSet", "web")), "/status/phase", json!("Failed"));
    for (question, old, field, value, is_allowed) in [
        ("patch nodes /a", &node, "/metadata/annotations/note", json!("x"), true),
        ("patch nodes /a", &node, "/metadata/labels/trusted", json!("x"), false),
        ("patch nodes /a", &node, "/spec/unschedulable", json!(false), false),
        ("patch nodes/status /a", &node, "/metadata/labels/trusted", json!("x"), false),
        ("patch pods/status ops/web", &web, "/status/message", json!("x"), true),
        ("patch pods/status ops/web", &web, "/status/phase", json!("Running"), false),
        ("patch pods/status ops/web", &web, "/metadata/labels/app", json!("db"), false),
    ] {
        for who in [daemon(), Identity::node("a")] {
            let new = with(old, field, value.clone());
            assert_eq!(cluster.writes(&who, question, Some(old), &new), is_allowed, "{field}");
        }
    }
}

#[test]
fn a_daemons_events_are_about_its_node_or_its_pods() {
    let cluster = two_nodes();
    for (about, host, is_allowed) in [
        (json!({"kind": "Node", "name": "a"}), "a", true),
        (json!({"kind": "Node", "name": "a"}), "b", false),
        (json!({"kind": "Node", "name": "b"}), "a", false),
        (json!({"kind": "Pod", "namespace": "ops", "name": "web", "uid": "web"}), "", true),
        (json!({"kind": "Pod", "namespace": "ops", "name": "web", "uid": "earlier"}), "", false),
        (json!({"kind": "Pod", "namespace": "ops", "name": "db"}), "a", false),
        (json!({"kind": "Service", "namespace": "ops", "name": "web"}), "a", false),
    ] {
        let event = json!({"metadata": {"namespace": "ops"}, "involvedObject": about, "source": {"host": host}});
        assert_eq!(cluster.writes(&daemon(), "create events ops/", None, &event), is_allowed);
        let event = json!({"metadata": {"namespace": "ops"}, "regarding": about, "deprecatedSource": {"host": host}});
        let modern = "create events.events.k8s.io ops/";
        assert_eq!(cluster.writes(&daemon(), modern, None, &event), is_allowed, "{event}");
    }
}

#[test]
fn a_named_account_is_scoped_in_every_pod_and_refused_outside_one() {
    let cluster = scoped(json!([]));
    let web = Identity::of_pod(&pod("web", "a", ("ReplicaSet", "web")));
    cluster.expect(&web, &["get nodes /a"], &["get nodes /b"]);
    let mut two_faced = daemon();
    two_faced.extra.insert(extra::NODE_NAME.into(), vec!["a".into(), "b".into()]);
    let unplaced = Identity::of_pod(&pod("agent-c", "", ("DaemonSet", "agent")));
    for who in [Identity::service_account("ops", "agent"), two_faced, unplaced] {
        let refused = ["get nodes /a", "list services", "list pods / spec.nodeName="];
        cluster.expect(&who, &["get /api"], &refused);
    }
}

#[test]
fn a_minted_token_is_held_by_its_minters_scope_and_by_its_own_accounts() {
    let reads = |resources| json!([{"apiGroups": [""], "resources": resources, "read": "Cluster"}]);
    let mut cluster = scoped(reads(json!(["nodes", "pods"])));
    let minted = Identity { extra: daemon().extra, ..Identity::service_account("ops", "cni") };
    cluster.expect(&minted, &["list nodes", "list pods"], &["list secrets"]);
    cluster.put("nodescopes", &scope("cni", reads(json!(["nodes", "secrets"]))));
    cluster.expect(&minted, &["list nodes"], &["list pods", "list secrets"]);
    cluster.remove("nodescopes", "", "agent");
    cluster.expect(&minted, &["get nodes /a"], &["list nodes"]);
}
