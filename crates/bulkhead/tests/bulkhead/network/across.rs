//! Between machines.

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{env, thread};

use objects::meta::Meta;
use serde_json::json;
use testkit::cluster::{Cluster, NODE};
use testkit::machines::{HOME, Machine, Network, OUTSIDE, Subnet};
use testkit::process::Signal;
use testkit::{need, needs, wait};

use super::{
    PORT, Pod, SERVICES, Stage, answer, await_datagram_from, call, delivers, flow, run, serve,
};
use crate::BULKHEAD;
use crate::fixtures::{Busybox, PODS, client_command, succeed};

const UNLOADABLE: u16 = 6666;

#[test]
fn pods_meet_on_one_subnet_and_across_a_router_and_a_revoked_node_is_shut_out() {
    let nft = need!(needs::program("nft"));
    let network = need!(Network::new(BULKHEAD));
    let busybox = need!(Busybox::on(&network));
    let mut cluster = up_with_a_choosy(&nft);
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

    // The first goes while the node cannot load its Services, and the second when it can again.
    let ports = json!([{"port": UNLOADABLE}]);
    let service = json!({"metadata": {"name": "unloadable"}, "spec": {"ports": ports}});
    stage.admin.post(SERVICES, &service).ok();
    cluster.process().wait_for_line("nft failed");
    is_shut_out(&cluster, &mut far, [at_far, at_home], Some(at_near.address));
    at_home.reaches((at_near.address, PORT), "near", at_home.address);
    stage.admin.delete(&format!("{SERVICES}/unloadable")).ok();
    let (later, _) = stage.service("later", json!({"selector": {"app": "near"}}));
    at_home.reaches((later, 80), "near", at_home.address);
    is_shut_out(&cluster, &mut near, [at_near, at_home], None);
}

/// Starts a cluster whose own node's `nft` refuses each script with the port [`UNLOADABLE`].
fn up_with_a_choosy(nft: &Path) -> Cluster {
    let mut cluster = Cluster::new(BULKHEAD, &[]);
    let folder = cluster.scratch().join("programs");
    let script = format!(
        "#!/bin/sh\nscript=$(cat)\ncase $script in *'tcp . {UNLOADABLE}'*) exit 1;; esac\n\
         printf '%s\\n' \"$script\" | '{}' \"$@\"\n",
        nft.display()
    );
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("nft"), script).unwrap();
    fs::set_permissions(folder.join("nft"), Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", folder.display(), env::var("PATH").unwrap());
    cluster.listen_on("0.0.0.0:6443");
    cluster.up_with(cluster.command().env("PATH", path));
    cluster
}

/// Revokes a machine that does not stop its `pod`, as a stolen one would not.
fn is_shut_out(
    cluster: &Cluster,
    machine: &mut Machine,
    [pod, at_home]: [&Pod; 2],
    poses_as: Option<Ipv4Addr>,
) {
    machine.agent().signal(Signal::KILL);
    machine.agent().finish();
    let inbox = at_home.run(|| UdpSocket::bind((at_home.address, 9)).unwrap());
    assert!(delivers(&pod.run(|| flow((at_home.address, 9))), &inbox));
    // A flow that the other end began.
    let ours = at_home.run(|| flow((pod.address, 9)));
    let theirs = pod.run(|| UdpSocket::bind((pod.address, 9)).unwrap());
    theirs.connect(ours.local_addr().unwrap()).unwrap();
    assert!(delivers(&ours, &theirs) && delivers(&theirs, &ours));
    if let Some(other) = poses_as {
        speaks_only_for_its_own_range(machine, other, &inbox);
    }

    succeed(&mut client_command(cluster, &["revoke", machine.name()]));
    let range = format!("{}/24", Ipv4Addr::from_bits(pod.address.to_bits() & !0xff));
    wait::until("its route to go", || !run("ip route").contains(&range));
    assert!(!delivers(&pod.run(|| flow((at_home.address, 9))), &inbox));
    assert!(!delivers(&theirs, &ours));
    assert!(!run("nft list ruleset").contains(&range));
    wait::until("its pod to be unreachable", || {
        let outcome = at_home.run(|| call((pod.address, PORT)));
        outcome.is_err_and(|error| error.kind() == ErrorKind::HostUnreachable)
    });
}

/// Without its own table, a machine sends through the tunnel from another node's pod's address.
fn speaks_only_for_its_own_range(machine: &Machine, other: Ipv4Addr, inbox: &UdpSocket) {
    machine.ip(&format!("address add {other}/32 dev lo"));
    let forged = machine.run(|| {
        run("nft delete table ip bulkhead");
        UdpSocket::bind((other, 0)).unwrap()
    });
    forged.connect(inbox.local_addr().unwrap()).unwrap();
    assert!(!delivers(&forged, inbox));
}

#[test]
fn a_node_may_tunnel_on_its_own_subnet_from_a_chosen_address_and_change_its_range() {
    need!(needs::program("nft"));
    let network = need!(Network::new(BULKHEAD));
    let busybox = need!(Busybox::on(&network));
    let cluster = network.up(&["--always-tunnel"]);
    let mut near = network.machine("near", Subnet::Near);
    near.ip("address add 192.0.2.99/24 dev eth0");
    let flags = ["--always-tunnel", "--node-ip=192.0.2.99"];
    near.join(&cluster, &flags);
    let stage = Stage::new(&cluster, &busybox);
    let [home, first] = stage.servers([("home", NODE, json!({})), ("near", "near", json!({}))]);
    first.reaches((home.address, PORT), "home", first.address);
    assert!(run(&format!("ip route get {}", first.address)).contains("dev bulkhead-vx"));
    assert!(run("nft list map ip bulkhead peers").contains("192.0.2.99"));

    near.agent().signal(Signal::KILL);
    stage.admin.delete("/api/v1/nodes/near").ok();
    let node = json!({"metadata": {"name": "near"}, "spec": {"podCIDR": "10.244.7.0/24"}});
    stage.admin.post("/api/v1/nodes", &node).ok();
    near.start(&flags);
    stage.admin.wait_for(&format!("{PODS}/near"), "renumbered", |pod| {
        pod.text("/status/podIP").starts_with("10.244.7.")
    });
    let second = stage.find("near");
    second.reaches((home.address, PORT), "home", second.address);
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

    // The node routes for it, but does not take it for a pod and lend it its own address.
    let forged = Ipv4Addr::from_bits(pod.address.to_bits() + 100);
    stranger.ip(&format!("address add {forged}/32 dev lo"));
    stranger.ip(&format!("route add {OUTSIDE} via {HOME}"));
    let inbox = network.outside(|| UdpSocket::bind((OUTSIDE, 9)).unwrap());
    let passed_on = [forged, stranger.address()].map(|source| {
        let flow = stranger.run(|| UdpSocket::bind((source, 0)).unwrap());
        flow.connect((OUTSIDE, 9)).unwrap();
        delivers(&flow, &inbox)
    });
    assert_eq!(passed_on, [false, true]);
}
