//! Between machines.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::thread;

use serde_json::json;
use testkit::cluster::NODE;
use testkit::machines::{HOME, Machine, Network, OUTSIDE, Subnet};
use testkit::process::Signal;
use testkit::{need, needs, wait};

use super::{PORT, Pod, Stage, answer, await_datagram_from, call, flow, run, serve};
use crate::BULKHEAD;
use crate::fixtures::{Busybox, client_command, succeed};

#[test]
fn pods_meet_on_one_subnet_and_across_a_router_and_a_revoked_node_is_shut_out() {
    need!(needs::program("nft"));
    let network = need!(Network::new(BULKHEAD));
    let busybox = need!(Busybox::on(&network));
    let cluster = network.up(&[]);
    let (mut near, mut far) =
        (network.machine("near", Subnet::Near), network.machine("far", Subnet::Far));
    near.join(&cluster, &[]);
    far.join(&cluster, &[]);
    let stage = Stage::new(&cluster, &busybox);
    let host_port = json!({"ports": [{"containerPort": PORT, "hostPort": 81}]});
    let pods = stage.servers([
        ("home", NODE, json!({})),
        ("near", "near", json!({})),
        ("far", "far", host_port),
    ]);
    let [at_home, at_near, at_far] = &pods;

    for (client, server) in pods.iter().flat_map(|one| pods.iter().map(move |other| (one, other))) {
        client.reaches((server.address, PORT), &server.name, client.address);
    }
    assert!(run(&format!("ip route get {}", at_near.address)).contains("dev eth0"));
    assert!(run(&format!("ip route get {}", at_far.address)).contains("dev bulkhead-vx"));
    assert!(answer((at_near.address, PORT)).starts_with("near"));
    assert!(answer((at_far.address, PORT)).starts_with("far"));
    carries_full_packets(at_home, at_far);

    network.outside(|| serve("outside"));
    at_far.reaches((OUTSIDE, PORT), "outside", far.address());
    assert_eq!(network.outside(|| answer((far.address(), 81))), "far 198.51.100.254");
    at_home.reaches((far.address(), 81), "far", HOME);
    assert!(at_far.run(|| answer((far.address(), 81))).starts_with("far"));

    follows_traffic_policies(&network, &stage, &far, [at_home, at_far]);
    keeps_strangers_out(&network, at_home);

    near.ip("link set eth0 down");
    near.ip("link set eth0 up");
    at_near.reaches((at_home.address, PORT), "home", at_near.address);

    // A stolen machine would not stop its pods.
    let inbox = at_home.run(|| UdpSocket::bind((at_home.address, 9)).unwrap());
    for (machine, pod) in [(&mut far, at_far), (&mut near, at_near)] {
        machine.agent().signal(Signal::KILL);
        assert!(delivers(&pod.run(|| flow((at_home.address, 9))), &inbox));
        succeed(&mut client_command(&cluster, &["revoke", machine.name()]));
        let range = format!("{}/24", Ipv4Addr::from_bits(pod.address.to_bits() & !0xff));
        wait::until("its route to go", || !run("ip route").contains(&range));
        assert!(!delivers(&pod.run(|| flow((at_home.address, 9))), &inbox));
        assert!(!run("nft list ruleset").contains(&range));
    }
}

fn delivers(flow: &UdpSocket, inbox: &UdpSocket) -> bool {
    inbox.set_read_timeout(Some(super::TRY * 4)).unwrap();
    flow.send(b"?").is_ok() && inbox.recv(&mut [0]).is_ok()
}

fn carries_full_packets(client: &Pod, server: &Pod) {
    let listener = server.run(|| TcpListener::bind((server.address, 1)).unwrap());
    thread::spawn(move || listener.accept().unwrap().0.write_all(&vec![7; 1 << 20]));
    let mut stream = client.run(|| TcpStream::connect((server.address, 1)).unwrap());
    stream.set_read_timeout(Some(wait::PATIENCE)).unwrap();
    assert_eq!(stream.read_to_end(&mut Vec::new()).unwrap(), 1 << 20);
}

fn follows_traffic_policies(network: &Network, stage: &Stage, far: &Machine, pods: [&Pod; 2]) {
    let [at_home, at_far] = pods;
    let of_far = |field: &str, policy: &str| json!({"type": "NodePort", "selector": {"app": "far"}, field: policy});
    let (inner, _) = stage.service("inner", of_far("internalTrafficPolicy", "Local"));
    let (_, direct) = stage.service("direct", of_far("externalTrafficPolicy", "Local"));
    let (address, spread) = stage.service("spread", of_far("externalTrafficPolicy", "Cluster"));

    at_home.reaches((address, 80), "far", at_home.address);
    await_datagram_from(&at_home.run(|| flow((address, 80))), "far");
    assert!(answer((address, 80)).starts_with("far"));
    let passed_on = network.outside(|| answer((HOME, spread)));
    assert!(passed_on.starts_with("far 10.244."), "{passed_on}");

    assert_eq!(network.outside(|| answer((far.address(), direct))), "far 198.51.100.254");
    at_home.reaches((HOME, direct), "far", at_home.address);
    assert!(network.outside(|| call((HOME, direct))).is_err());

    assert!(at_far.run(|| answer((inner, 80))).starts_with("far"));
    assert!(at_home.run(|| call((inner, 80))).is_err());
}

/// A machine on the node's subnet that is no node routes to its pod, a Service and its DNS.
fn keeps_strangers_out(network: &Network, pod: &Pod) {
    let stranger = network.machine("stranger", Subnet::Near);
    for range in ["10.0.0.0/8", "169.254.96.10/32"] {
        stranger.ip(&format!("route add {range} via {HOME}"));
    }
    let api = (Ipv4Addr::new(10, 96, 0, 1), 443).into();
    wait::until("the API", || pod.run(|| TcpStream::connect_timeout(&api, super::TRY).is_ok()));
    assert!(pod.run(|| super::names::is_answered("kubernetes.default.svc.cluster.local.")));
    stranger.run(|| {
        assert!(call((pod.address, PORT)).is_err());
        assert!(TcpStream::connect_timeout(&api, super::TRY).is_err());
        assert!(!super::names::is_answered("kubernetes.default.svc.cluster.local."));
    });
}
