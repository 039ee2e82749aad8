//! What follows from Services, endpoints and peers, however odd they are.

mod cni;
mod dns;
mod rules;

use std::net::Ipv4Addr;

use node::network::AGENT_ADDRESS;
use node::network::cluster::{self, Cluster, NodePeer, Service, Slice};
use node::network::flows::{Destinations, Flow};
use node::network::frontends::{self, HostPort, Targets};
use serde_json::{Value, json};

use crate::fixtures::pod_with_container;

const OWN: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

/// The cluster as the node `edge` knows it. Each Service has a key, a spec and one slice's endpoints.
fn cluster(services: &[(&str, Value, Value)]) -> Cluster {
    let range = "10.244.0.0/24".parse().ok();
    let mut cluster = Cluster { is_complete: true, range, ..Cluster::default() };
    let ports = |number: u16| json!([{"name": "web", "port": number}, {"name": "log", "protocol": "UDP", "port": number}]);
    for (key, spec, endpoints) in services {
        let (namespace, name) = key.split_once('/').unwrap();
        let labels = json!({"kubernetes.io/service-name": name});
        let metadata = json!({"namespace": namespace, "name": name, "labels": labels});
        let mut service = json!({"metadata": metadata, "spec": spec});
        if spec["ports"].is_null() {
            service["spec"]["ports"] = ports(80);
        }
        let slice = json!({
            "metadata": metadata, "addressType": "IPv4", "ports": ports(8080), "endpoints": endpoints,
        });
        cluster.services.insert(cluster::key(&service), Service::from(&service));
        cluster.slices.insert(cluster::key(&slice), Slice::read(&slice, "edge"));
    }
    cluster
}

fn at(addresses: &[&str]) -> Value {
    addresses.iter().map(|address| json!({"addresses": [address]})).collect()
}

/// `shop/db` with 4096 ports, each of which has all 16,000 endpoints of its slices.
fn vast(cluster_ip: &str) -> Cluster {
    let ports: Value = (1..=4096).map(|n| json!({"name": format!("p{n}"), "port": n})).collect();
    let spec = json!({"clusterIP": cluster_ip, "ports": ports});
    let mut cluster = cluster(&[("shop/db", spec, at(&["10.0.0.1"]))]);
    let mut slice = cluster.slices.remove("shop/db").unwrap();
    slice.ports.clone_from(&cluster.services["shop/db"].ports);
    slice.endpoints.resize(1000, slice.endpoints[0].clone());
    for number in 0..16 {
        for (endpoint, n) in slice.endpoints.iter_mut().zip(number * 1000..) {
            endpoint.address = Ipv4Addr::from_bits(0x0a00_0000 + n);
        }
        cluster.slices.insert(format!("shop/db-{number}"), slice.clone());
    }
    cluster
}

fn listed(targets: &Targets) -> String {
    Vec::from_iter(targets.iter().map(ToString::to_string)).join(" ")
}

#[test]
fn endpoints_are_the_ready_ones_or_else_the_draining_and_never_special_addresses() {
    let endpoint = |last: u8, node: &str, [ready, serving, terminating]: [bool; 3]| {
        let conditions = json!({"ready": ready, "serving": serving, "terminating": terminating});
        json!({"addresses": [format!("10.0.0.{last}")], "nodeName": node, "conditions": conditions})
    };
    let (ready, draining, unready) = ([true, true, false], [false, true, true], [false; 3]);
    let odd = ["127.0.0.1", "169.254.0.1", "0.0.0.0", "224.0.0.1", "255.255.255.255", "10.96.0.1"];
    for (endpoints, anywhere, local) in [
        (
            json!([endpoint(1, "other", ready), endpoint(2, "edge", draining)]),
            "10.0.0.1:8080",
            "10.0.0.2:8080",
        ),
        (
            json!([endpoint(1, "edge", unready), endpoint(2, "other", draining)]),
            "10.0.0.2:8080",
            "",
        ),
        (at(&odd), "", ""),
        (at(&["::1", "1.2.3.4; flush ruleset", "010.0.0.1", "10.0.0.3"]), "10.0.0.3:8080", ""),
    ] {
        let cluster = cluster(&[("shop/web", json!({"clusterIP": "10.96.0.9"}), endpoints)]);
        let frontend = &frontends::of(&cluster, None)[0];
        assert_eq!([listed(&frontend.anywhere), listed(&frontend.local)], [anywhere, local]);
    }
}

#[test]
fn a_huge_service_gets_a_share_of_the_table_and_each_node_takes_other_endpoints() {
    let many = (0..3000).map(|n| json!({"addresses": [Ipv4Addr::from_bits(0x0a00_0000 + n)]}));
    let many: Value = many.collect();
    for (affinity, each) in [("None", 2048), ("ClientIP", 256)] {
        let spec = json!({"clusterIP": "10.96.0.9", "sessionAffinity": affinity});
        let here = cluster(&[("shop/web", spec, many.clone())]);
        let there = Cluster { range: "10.244.1.0/24".parse().ok(), ..here.clone() };
        let [here, again, there] = [&here, &here, &there].map(|it| frontends::of(it, None));
        assert!(here.iter().all(|frontend| frontend.anywhere.len() == each));
        assert!(here == again && here != there);
    }
}

#[test]
fn every_port_of_a_vast_service_gets_an_endpoint_at_its_own_number() {
    let frontends = frontends::of(&vast("10.96.0.9"), None);
    assert_eq!(frontends.len(), 4096);
    for frontend in frontends {
        let numbers = Vec::from_iter(frontend.anywhere.iter().map(|target| target.port()));
        assert_eq!(numbers, [frontend.address.port()]);
    }
}

#[test]
fn only_the_api_is_relayed_and_only_while_it_has_no_endpoint() {
    let relay = std::net::SocketAddrV4::new(AGENT_ADDRESS, 7);
    for (key, endpoints, expected) in [
        ("default/kubernetes", at(&[]), "169.254.96.10:7"),
        ("default/kubernetes", at(&["192.0.2.9"]), "192.0.2.9:8080"),
        ("shop/kubernetes", at(&[]), ""),
    ] {
        let cluster = cluster(&[(key, json!({"clusterIP": "10.96.0.1"}), endpoints)]);
        assert_eq!(listed(&frontends::of(&cluster, Some(relay))[0].anywhere), expected);
    }
}

#[test]
fn peers_with_odd_or_clashing_addresses_and_ranges_are_left_out() {
    let mut cluster = cluster(&[]);
    for (name, addresses, range) in [
        ("edge", json!([OWN]), "10.244.0.0/24"),
        ("fit", json!(["fd00::1", "127.0.0.1", "192.0.2.2"]), "10.244.1.0/24"),
        ("same-address", json!(["192.0.2.2"]), "10.244.2.0/24"),
        ("own-address", json!([OWN]), "10.244.3.0/24"),
        ("no-address", json!(["169.254.0.1", "224.0.0.1", "x"]), "10.244.4.0/24"),
        ("within-another", json!(["192.0.2.5"]), "10.244.1.128/25"),
        ("around-own", json!(["192.0.2.6"]), "10.244.0.0/16"),
        ("everything", json!(["192.0.2.7"]), "0.0.0.0/0"),
        ("services", json!(["192.0.2.8"]), "10.96.1.0/24"),
        ("the-lan", json!(["192.0.2.9"]), "192.0.2.0/24"),
    ] {
        let peer = json!({"addresses": addresses, "podCIDRs": [range]});
        cluster.nodes.insert(name.into(), NodePeer::from(&peer));
    }
    let peers = cluster.peers(OWN).into_iter().map(|it| format!("{} {}", it.range, it.address));
    assert_eq!(Vec::from_iter(peers), ["10.244.1.0/24 192.0.2.2"]);
}

#[test]
fn a_udp_flow_is_stale_when_its_frontend_would_now_lead_elsewhere() {
    let spec = json!({
        "clusterIP": "10.96.0.9",
        "ports": [{"name": "log", "protocol": "UDP", "port": 80, "nodePort": 30000}],
    });
    let now = cluster(&[("shop/web", spec, at(&["10.0.0.1"]))]);
    let now = Destinations::of(&frontends::of(&now, None), &[]);
    let pod = pod_with_container(
        json!({"ports": [{"containerPort": 1, "hostPort": 2, "protocol": "UDP"}]}),
    );
    let earlier = Destinations::of(&[], &HostPort::of(&pod, [10, 0, 0, 5].into()));
    for (sent_to, answered_by, is_stale) in [
        ("10.96.0.9:80", "10.0.0.1:8080", false),
        ("10.96.0.9:80", "10.0.0.2:8080", true),
        ("192.0.2.1:30000", "10.0.0.1:8080", false),
        ("192.0.2.1:30000", "192.0.2.1:30000", true),
        ("192.0.2.2:30000", "192.0.2.2:30000", false),
        ("192.0.2.1:2", "10.0.0.5:1", true),
        ("192.0.2.1:3", "192.0.2.1:3", false),
    ] {
        let flow =
            Flow { sent_to: sent_to.parse().unwrap(), answered_by: answered_by.parse().unwrap() };
        assert_eq!(now.is_stale(&earlier, flow, &[OWN]), is_stale, "{flow:?}");
    }
}

#[test]
fn a_pod_is_told_of_the_api_and_of_its_own_namespaces_services() {
    let cluster = cluster(&[
        (
            "default/kubernetes",
            json!({"clusterIP": "10.96.0.1", "ports": [{"port": 443}]}),
            at(&[]),
        ),
        ("shop/my-db", json!({"clusterIP": "10.96.0.9"}), at(&[])),
        ("shop/headless", json!({"clusterIP": "None"}), at(&[])),
        ("shopping/other", json!({"clusterIP": "10.96.0.8"}), at(&[])),
    ]);
    let (all, least) = (cluster.variables(Some("shop")), cluster.variables(None));
    assert_eq!(all["MY_DB_SERVICE_PORT_LOG"], "80");
    assert_eq!(all["MY_DB_PORT_80_UDP"], "udp://10.96.0.9:80");
    assert!(all.keys().all(|name| name.starts_with("MY_DB_") || least.contains_key(name)));
    assert_eq!((least.len(), &*least["KUBERNETES_PORT_443_TCP_ADDR"]), (7, "10.96.0.1"));
}
