//! Services on one node.

use std::collections::BTreeSet;
use std::fs;
use std::net::{Ipv4Addr, UdpSocket};

use serde_json::json;
use testkit::client::Client;
use testkit::cluster::{Cluster, NODE};
use testkit::{need, needs, wait};

use super::{
    PORT, Pod, SERVICES, SLICES, Stage, answer, await_datagram_from, call, delivers, exchange,
    flow, is_refused, run,
};
use crate::BULKHEAD;
use crate::fixtures::{Busybox, wait_for_log};

#[test]
fn services_spread_stick_refuse_and_follow_their_endpoints() {
    need!(needs::program("nft").and(needs::program("ip")));
    let busybox = need!(Busybox::in_isolation());
    let cluster = Cluster::start(BULKHEAD, &[]);
    let stage = Stage::new(&cluster, &busybox);
    let web = json!({"app": "web"});
    let (address, _) = stage.service("web", json!({"selector": web}));
    let (sticky, _) =
        stage.service("sticky", json!({"selector": web, "sessionAffinity": "ClientIP"}));
    let [client] = stage.servers([("client", NODE, json!({}))]);

    let early = client.run(|| flow((address, 80)));
    wait::until("a refusal", || client.run(|| is_refused(call((address, 80)))));
    wait::until("a refused datagram", || is_refused(exchange(&early, b"?")));
    wait::until("the node's own refusal", || is_refused(call((address, 80))));

    let [one, two] = stage.servers([("web-1", NODE, json!({})), ("web-2", NODE, json!({}))]);
    await_datagram_from(&early, "web");
    let gateway = Ipv4Addr::new(10, 244, 0, 1);
    // Whether or not the kernel shows the bridge's packets to the table, if it can at all.
    for shown in ["1", "0"] {
        let _ = fs::write("/proc/sys/net/bridge/bridge-nf-call-iptables", shown);
        client.reaches((address, 80), "web-1", client.address);
        client.reaches((address, 80), "web-2", client.address);
        one.reaches((address, 80), "web-1", gateway);
        wait::until("a refusal", || client.run(|| is_refused(call((address, 81)))));
    }
    assert!(answer((address, 80)).starts_with("web"));

    let mut chosen = BTreeSet::new();
    for round in 0..4 {
        // Each change of the table leaves the clients where they are.
        let (other, _) = stage.service(&format!("other-{round}"), json!({"selector": web}));
        client.run(|| answer((other, 80)));
        chosen.extend(client.run(|| [(); 5].map(|()| answer((sticky, 80)))));
    }
    assert_eq!(chosen.len(), 1, "{chosen:?}");

    let lasting = client.run(|| flow((address, 80)));
    let first = wait::until_some("a datagram", || exchange(&lasting, b"?").ok());
    let (leaving, staying) = if first.starts_with(b"web-1") { (&one, &two) } else { (&two, &one) };
    stage.delete(leaving);
    await_datagram_from(&lasting, &staying.name);
    client.reaches((sticky, 80), &staying.name, client.address);
    stage.admin.delete(&format!("{SERVICES}/web")).ok();
    wait::until("the flow to end with its Service", || is_refused(exchange(&lasting, b"?")));

    takes_endpoints_from_users(&stage, &client, staying);
    reaches_the_api_on_loopback(&cluster, &stage, &client);
    run("nft flush ruleset");
    client.reaches((sticky, 80), &staying.name, client.address);

    reaches_no_loopback(&client, gateway);
    // The links that a CNI plugin makes have none of these guards.
    if cluster.containerd().is_none() {
        forges_nothing(&client, staying);
        overhears_nothing(&client, staying);
    }
}

fn takes_endpoints_from_users(stage: &Stage, client: &Pod, server: &Pod) {
    let (address, _) = stage.service("by-hand", json!({"externalIPs": ["192.0.2.77"]}));
    let slice = json!({
        "metadata": {"name": "by-hand", "labels": {"kubernetes.io/service-name": "by-hand"}},
        "addressType": "IPv4",
        "ports": [{"name": "tcp", "port": PORT}, {"name": "udp", "protocol": "UDP"}],
        "endpoints": [{"addresses": [server.address]}, {"addresses": [server.address]}],
    });
    stage.admin.post(SLICES, &slice).ok();
    client.reaches((address, 80), &server.name, client.address);
    assert!(!run("nft list ruleset").contains("192.0.2.77"));
}

fn reaches_the_api_on_loopback(cluster: &Cluster, stage: &Stage, client: &Pod) {
    let script =
        "echo $KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT $BY_HAND_SERVICE_PORT_TCP.";
    stage.create("told", NODE, script, json!({}));
    assert_eq!(wait_for_log(&stage.admin, "told", "."), "10.96.0.1:443 80.\n");
    let (outer, inner) = (cluster.kubeconfig(), cluster.scratch().join("inner.kubeconfig"));
    let text = fs::read_to_string(outer).unwrap().replace(stage.admin.address(), "10.96.0.1:443");
    fs::write(&inner, text).unwrap();
    client.run(|| wait::until("the API", || Client::from_kubeconfig(&inner).answers(SERVICES)));
}

/// The test gives the pod another's address, as a pod with `NET_ADMIN` could.
fn forges_nothing(client: &Pod, server: &Pod) {
    let inbox = server.run(|| UdpSocket::bind((server.address, 9)).unwrap());
    inbox.set_read_timeout(Some(wait::PATIENCE)).unwrap();
    let forged = Ipv4Addr::new(10, 244, 0, 200);
    client.run(|| {
        run(&format!("ip address add {forged}/32 dev eth0"));
        for source in [forged, client.address] {
            UdpSocket::bind((source, 0)).unwrap().send_to(b"?", (server.address, 9)).unwrap();
        }
    });
    assert_eq!(inbox.recv_from(&mut [0]).unwrap().1.ip(), client.address);
}

/// The node has the setting that kube-proxy and the plugin `portmap` leave behind.
fn reaches_no_loopback(client: &Pod, gateway: Ipv4Addr) {
    let route_loopback = || fs::write("/proc/sys/net/ipv4/conf/all/route_localnet", "1").unwrap();
    route_loopback();
    client.run(|| {
        route_loopback();
        run("ip address delete 127.0.0.1/8 dev lo");
    });
    let inbox = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 9)).unwrap();
    let reached = [Ipv4Addr::LOCALHOST, gateway].map(|to| client.run(|| flow((to, 9))));
    assert_eq!(reached.map(|flow| delivers(&flow, &inbox)), [false, true]);
}

/// The node still sends to a pod that has gone. The test makes the client take such frames, as
/// `NET_RAW` would.
fn overhears_nothing(client: &Pod, server: &Pod) {
    let inbox = server.run(|| UdpSocket::bind((server.address, 9)).unwrap());
    assert!(delivers(&flow((server.address, 9)), &inbox));
    // As it does by itself after five quiet minutes.
    run("ip link set bulkhead0 type bridge fdb_flush");
    assert!(delivers(&flow((server.address, 9)), &inbox));

    let (gone, hardware) = (Ipv4Addr::new(10, 244, 0, 201), "0e:62:0a:f4:00:c9");
    run(&format!("ip neighbour add {gone} lladdr {hardware} dev bulkhead0"));
    let inbox = client.run(|| {
        run(&format!("ip link set eth0 address {hardware}"));
        run(&format!("ip address add {gone}/32 dev eth0"));
        UdpSocket::bind((gone, 9)).unwrap()
    });
    assert!(!delivers(&flow((gone, 9)), &inbox));
    run(&format!("ip link set bh{:08x} type bridge_slave flood on", client.address.to_bits()));
    assert!(delivers(&flow((gone, 9)), &inbox));
}

testkit::also_on_containerd!(services_spread_stick_refuse_and_follow_their_endpoints);
