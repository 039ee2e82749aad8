mod addresses;
mod kubelet;

use policy::{Identity, Narrowed, group};
use serde_json::{Value, json};

use crate::cluster::{Cluster, with};
use crate::rbac::{everything, granting};

fn pod(name: &str, node: &str, secret: &str) -> Value {
    json!({
        "metadata": {"namespace": "shop", "name": name, "uid": format!("uid-{name}")},
        "spec": {
            "nodeName": node,
            "serviceAccountName": name,
            "volumes": [
                {"secret": {"secretName": secret}},
                {"configMap": {"name": name}},
                {"projected": {"sources": [{"serviceAccountToken": {}}, {"serviceAccountToken": {"audience": "vault"}}]}},
            ],
        },
        "status": {"phase": "Running"},
    })
}

fn own_pod() -> Value {
    pod("web", "a", "web-key")
}

fn node_a() -> Identity {
    Identity::node("a")
}

fn populated(mut cluster: Cluster) -> Cluster {
    cluster.put("pods", &own_pod());
    cluster.put("pods", &pod("db", "b", "db-key"));
    cluster
}

fn two_nodes() -> Cluster {
    populated(Cluster::default())
}

#[test]
fn a_node_reads_its_own_pods_and_what_they_use() {
    two_nodes().expect(
        &node_a(),
        &[
            "list pods / spec.nodeName=a",
            "watch pods shop/ spec.nodeName=a,status.phase!=Failed",
            "get pods shop/web",
            "get secrets shop/web-key",
            "watch secrets shop/web-key",
            "get configmaps shop/web",
            "get nodes /a",
            "create nodes/tunnel /a",
            "update leases kube-node-lease/a",
        ],
        &[
            "list pods",
            "list pods / spec.nodeName=b",
            "list pods / spec.nodeName!=b",
            "get pods shop/db",
            "get pods/log shop/web",
            "delete pods shop/db",
            "delete pods shop/db spec.nodeName=a",
            "deletecollection pods shop/ spec.nodeName=a",
            "get secrets shop/db-key",
            "get secrets other/web-key",
            "get secrets shop/web",
            "list secrets shop/",
            "list secrets /web-key",
            "update secrets shop/web-key",
            "get configmaps shop/db",
            "list nodes",
            "get nodes /b",
            "create nodes/tunnel /b",
            "update leases kube-node-lease/b",
            "update leases kube-system/a",
        ],
    );
}

#[test]
fn it_takes_both_the_name_and_the_group_to_be_a_node() {
    for pretender in [Identity::new("system:node:a", ["other"]), Identity::new("a", [group::NODES])]
    {
        two_nodes().expect(&pretender, &[], &["get secrets shop/web-key"]);
    }
}

#[test]
fn a_denial_is_the_same_for_a_foreign_pod_and_an_absent_one() {
    let message =
        |cluster: Cluster| cluster.ask(&node_a(), "get pods shop/db").unwrap_err().to_string();
    assert_eq!(message(two_nodes()), message(Cluster::default()));
}

#[test]
fn a_secret_is_readable_until_the_last_pod_that_uses_it_ends() {
    let mut cluster = two_nodes();
    let second = pod("second", "a", "web-key");
    assert_eq!(cluster.put("pods", &second), Narrowed::Nobody);
    assert_eq!(
        cluster.put("pods", &with(&second, "/status/message", json!("busy"))),
        Narrowed::Nobody
    );
    let watch = cluster.ask(&node_a(), "watch secrets shop/web-key").unwrap();

    cluster.remove("pods", "shop", "web");
    watch.confirm(&cluster.state).unwrap();

    let finished = with(&second, "/status/phase", json!("Succeeded"));
    assert_eq!(cluster.put("pods", &finished), Narrowed::Node("a".to_owned()));
    assert!(watch.confirm(&cluster.state).is_err());
    cluster.expect(
        &node_a(),
        &["delete pods shop/second"],
        &["create serviceaccounts/token shop/second"],
    );
}

#[test]
fn a_permit_for_pods_admits_only_those_on_the_node() {
    let permit = two_nodes().ask(&node_a(), "list pods / spec.nodeName=a").unwrap();
    let admits =
        |node| permit.admits(&policy::State::default(), &json!({"spec": {"nodeName": node}}));
    assert!(admits("a") && !admits("b") && !admits(""));
}

#[test]
fn roles_add_reads_to_a_node_but_never_the_writes_that_attract_pods() {
    populated(granting(json!({"kind": "Group", "name": group::NODES}), everything())).expect(
        &node_a(),
        &["list nodes", "list namespaces"],
        &[
            "create pods shop/",
            "patch pods shop/web",
            "create pods/binding shop/db",
            "patch nodes /b",
            "delete nodes /a",
        ],
    );
}

#[test]
fn a_node_changes_only_the_status_of_its_pods_and_cannot_revive_one() {
    let (cluster, running) = (two_nodes(), own_pod());
    let finished = with(&running, "/status/phase", json!("Failed"));
    let writes =
        |old, new: &Value| cluster.writes(&node_a(), "patch pods/status shop/web", Some(old), new);

    assert!(writes(&running, &finished));
    assert!(writes(&running, &with(&finished, "/metadata/resourceVersion", json!("9"))));
    assert!(!writes(&finished, &running));
    assert!(!writes(&running, &with(&running, "/metadata/labels/app", json!("db"))));
    assert!(!writes(&running, &with(&running, "/metadata/ownerReferences", json!([{}]))));
    assert!(!writes(&running, &with(&running, "/status/resourceClaimStatuses", json!([{}]))));
    let moved = with(&running, "/spec/nodeName", json!("b"));
    assert!(!writes(&moved, &moved));
}

#[test]
fn a_node_cannot_label_taint_or_uncordon_itself() {
    let cluster = two_nodes();
    let plain = json!({"metadata": {"name": "a"}, "spec": {}});
    for (pointer, value, allowed) in [
        ("/status/capacity/cpu", json!("2"), true),
        ("/metadata/labels/kubernetes.io~1os", json!("linux"), true),
        ("/metadata/labels/kubernetes.io~1hostname", json!("a"), true),
        ("/spec/unschedulable", json!(true), true),
        ("/metadata/labels/kubernetes.io~1hostname", json!("b"), false),
        ("/metadata/labels/tier", json!("trusted"), false),
        ("/metadata/ownerReferences", json!([{}]), false),
        ("/metadata/name", json!("b"), false),
        ("/spec/configSource", json!({}), false),
        ("/spec/podCIDR", json!("10.0.0.0/8"), false),
        ("/spec/taints", json!([{"key": "k"}]), false),
    ] {
        let new = with(&plain, pointer, value);
        assert_eq!(
            cluster.writes(&node_a(), "create nodes", None, &new),
            allowed,
            "create {pointer}"
        );
        assert_eq!(
            cluster.writes(&node_a(), "patch nodes/status /a", Some(&plain), &new),
            allowed,
            "patch {pointer}"
        );
    }
    for (pointer, value) in
        [("/spec/unschedulable", json!(true)), ("/metadata/labels/tier", json!("low"))]
    {
        assert!(!cluster.writes(
            &node_a(),
            "update nodes /a",
            Some(&with(&plain, pointer, value)),
            &plain
        ));
    }
}

#[test]
fn a_node_creates_only_its_own_lease() {
    let creates = |name| {
        two_nodes().writes(
            &node_a(),
            "create leases kube-node-lease/",
            None,
            &json!({"metadata": {"name": name}}),
        )
    };
    assert!(creates("a") && !creates("b"));
}

#[test]
fn a_node_gets_only_the_tokens_that_its_pods_declare() {
    let cluster = two_nodes();
    let question = "create serviceaccounts/token shop/web";
    let request =
        json!({"spec": {"boundObjectRef": {"kind": "Pod", "name": "web", "uid": "uid-web"}}});
    for (pointer, value, allowed) in [
        ("/spec/audiences", json!([]), true),
        ("/spec/audiences", json!(["vault"]), true),
        ("/spec/audiences", json!(["vault", "bank"]), false),
        ("/spec/boundObjectRef", Value::Null, false),
        ("/spec/boundObjectRef/kind", json!("Secret"), false),
        ("/spec/boundObjectRef/uid", json!("older"), false),
        ("/spec/boundObjectRef", json!({"kind": "Pod", "name": "db", "uid": "uid-db"}), false),
    ] {
        let request = with(&request, pointer, value);
        assert_eq!(cluster.writes(&node_a(), question, None, &request), allowed, "{request}");
    }
    let permit = cluster.ask(&node_a(), question).unwrap();
    assert_eq!(permit.longest_token(), Some(86_400));
    assert!(permit.open_condition().is_some());
    cluster.expect(&node_a(), &[], &["create serviceaccounts/token shop/db"]);
}

#[test]
fn a_node_writes_events_only_about_itself_and_its_pods() {
    let cluster = two_nodes();
    let about = |kind, namespace, name| json!({"involvedObject": {"kind": kind, "namespace": namespace, "name": name}, "source": {"host": "a"}});
    let (own, foreign) = (about("Pod", "shop", "web"), about("Pod", "shop", "db"));
    let creates = |event: &Value| cluster.writes(&node_a(), "create events shop/", None, event);

    assert!(creates(&own) && creates(&about("Node", "", "a")));
    assert!(
        !creates(&foreign)
            && !creates(&about("Node", "", "b"))
            && !creates(&about("Secret", "shop", "web"))
    );
    assert!(!creates(&with(&own, "/source/host", json!("b"))));
    assert!(!creates(&with(&own, "/source", json!({"component": "default-scheduler"}))));
    assert!(!cluster.writes(&node_a(), "create events bank/", None, &own));
    assert!(!cluster.writes(&node_a(), "patch events shop/e", Some(&foreign), &own));
}
