//! Which addresses a node may report, for itself and for its pods.

use serde_json::{Value, json};

use super::{node_a, own_pod, two_nodes};
use crate::cluster::{Cluster, with};

fn node(name: &str, range: &str, address: &str) -> Value {
    let addresses = [("InternalIP", address), ("InternalIP", "127.0.0.1"), ("Hostname", name)]
        .map(|(kind, address)| json!({"type": kind, "address": address}));
    json!({"metadata": {"name": name}, "spec": {"podCIDRs": [range]}, "status": {"addresses": addresses}})
}

fn node_object() -> Value {
    node("a", "10.244.1.0/24", "192.0.2.1")
}

fn network() -> Cluster {
    let mut cluster = two_nodes();
    cluster.put("nodes", &node_object());
    cluster.put("nodes", &node("b", "172.16.0.0/24", "192.0.2.2"));
    cluster.state.reserve_for_pods("10.128.0.0/11".parse().unwrap());
    let pool = |name, spec| json!({"metadata": {"name": name}, "spec": spec});
    cluster.put("addresspools", &pool("cni", json!({"cidrs": ["172.20.0.0/16", "10.96.0.0/12"]})));
    cluster.put(
        "addresspools",
        &pool("vpc", json!({"cidrs": ["192.0.2.0/25"], "sharedWithNodes": true})),
    );
    cluster
}

#[test]
fn a_node_reports_no_address_of_another_node_a_pod_or_a_service() {
    let (cluster, blank) = (network(), json!({"metadata": {"name": "a"}}));
    for (kind, address, allowed) in [
        ("InternalIP", "192.0.2.1", true),
        ("InternalIP", "192.0.2.3", true),
        ("ExternalIP", "2001:db8::1", true),
        ("InternalIP", "127.0.0.1", true),
        ("Hostname", "a", true),
        ("InternalDNS", "a.example.test", true),
        ("InternalIP", "192.0.2.2", false),
        ("ExternalIP", "::ffff:192.0.2.2", false),
        ("Hostname", "192.000.002.002", false),
        ("InternalIP", "0xc0.0.2.2", false),
        ("Hostname", "B.", false),
        ("InternalIP", "10.244.9.9", false),
        ("InternalIP", "10.159.0.9", false),
        ("InternalIP", "10.160.0.9", true),
        ("InternalIP", "172.16.0.9", false),
        ("InternalIP", "172.20.0.9", false),
        ("ExternalIP", "10.96.0.1", false),
    ] {
        let new = with(&blank, "/status/addresses", json!([{"type": kind, "address": address}]));
        for (question, old) in [
            ("create nodes", None),
            ("patch nodes /a", Some(&blank)),
            ("update nodes/status /a", Some(&blank)),
        ] {
            assert_eq!(
                cluster.writes(&node_a(), question, old, &new),
                allowed,
                "{question} {address}"
            );
        }
    }
}

#[test]
fn an_address_is_free_again_once_its_node_has_gone() {
    let (mut cluster, old) = (network(), node_object());
    let new = with(&old, "/status", node("a", "", "192.0.2.2")["status"].clone());
    assert!(!cluster.writes(&node_a(), "patch nodes/status /a", Some(&old), &new));
    cluster.remove("nodes", "", "b");
    assert!(cluster.writes(&node_a(), "patch nodes/status /a", Some(&old), &new));
}

#[test]
fn a_pods_address_is_from_its_nodes_range_or_a_pool_or_on_the_host_network_the_nodes_own() {
    let cluster = network();
    for (is_on_host, address, allowed) in [
        (false, "10.244.1.7", true),
        (false, "172.20.3.4", true),
        (false, "192.0.2.9", true),
        (true, "192.0.2.1", true),
        (false, "10.244.2.7", false),
        (false, "172.16.0.7", false),
        (false, "192.0.2.2", false),
        (false, "10.96.0.1", false),
        (false, "198.51.100.1", false),
        (false, "010.244.1.7", false),
        (true, "192.0.2.2", false),
        (true, "10.244.1.7", false),
    ] {
        let old = with(&own_pod(), "/spec/hostNetwork", json!(is_on_host));
        let listed = with(&old, "/status/podIPs", json!([{"ip": address}]));
        for new in [listed, with(&old, "/status/podIP", json!(address))] {
            let writes = cluster.writes(&node_a(), "patch pods/status shop/web", Some(&old), &new);
            assert_eq!(writes, allowed, "{address}, host network: {is_on_host}");
        }
    }
}

#[test]
fn a_pod_keeps_an_address_whose_pool_has_gone_but_gets_no_other() {
    let mut cluster = network();
    cluster.remove("addresspools", "", "cni");
    let old = with(&own_pod(), "/status/podIP", json!("172.20.3.4"));
    let writes = |field, value| {
        let new = with(&old, field, json!(value));
        cluster.writes(&node_a(), "patch pods/status shop/web", Some(&old), &new)
    };
    assert!(writes("/status/phase", "Failed") && !writes("/status/podIP", "172.20.3.5"));
}
