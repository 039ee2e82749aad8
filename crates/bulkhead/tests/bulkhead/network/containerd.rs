//! A machine that joins with containerd, in a cluster whose other node has the built-in runtime.

use std::io::Read;
use std::net::TcpStream;

use hickory_proto::rr::RecordType;
use serde_json::json;
use testkit::cluster::NODE;
use testkit::containerd::Containerd;
use testkit::machines::{HOME, Network, OUTSIDE, SERVER, Subnet};
use testkit::process::Signal;
use testkit::{need, needs};

use super::names::await_records;
use super::{PORT, Stage, serve};
use crate::BULKHEAD;
use crate::fixtures::{Busybox, assert_says, refusal};
use crate::joining::invite;

#[test]
fn a_machine_joins_with_containerd_and_its_pods_meet_the_others() {
    need!(needs::program("nft"));
    let network = need!(Network::new(BULKHEAD));
    let busybox = need!(Busybox::on(&network));
    let cluster = network.up(&[]);
    let kubectl = need!(cluster.kubectl());
    let mut far = network.machine("far", Subnet::Far);
    let containerd = need!(far.run(|| Containerd::start(network.registry())));

    let token = invite(&cluster, &["far"]);
    let mut join = far.command();
    join.args(["--server", SERVER, "--token", &token, "--cri-endpoint"]);
    join.arg(far.scratch().join("absent.sock"));
    assert_says(&far.run(|| refusal(&mut join)), &["absent.sock does not answer"]);
    assert!(!far.data_dir().exists());
    far.start_with(join.args(containerd.node_flags())).wait_for_line("Joined the cluster as far");

    let stage = Stage::new(&cluster, &busybox);
    let (service, _) = stage.service("far", json!({"selector": {"app": "far"}}));
    let host_port = json!({"ports": [{"containerPort": PORT, "hostPort": 81}]});
    let [at_home, at_far] = stage.servers([("home", NODE, json!({})), ("far", "far", host_port)]);
    at_far.reaches((at_home.address, PORT), "home", at_far.address);
    at_home.reaches((service, 80), "far", at_home.address);
    at_home.reaches((far.address(), 81), "far", HOME);
    network.outside(|| serve("outside"));
    at_far.reaches((OUTSIDE, PORT), "outside", far.address());
    await_records(
        &at_far,
        "far.default.svc.cluster.local.",
        RecordType::A,
        &[&service.to_string()],
    );

    assert_says(&kubectl.ok(&["get", "node", "far", "--output=wide"]), &["containerd://"]);
    let looked_up = kubectl.run(&["exec", "far", "--", "sh", "-c", "nc far.default 80; exit 4"]);
    assert!(looked_up.stdout.starts_with("far ") && looked_up.code == Some(4), "{looked_up:?}");
    let mut forward = kubectl.spawn(&["port-forward", "far", "9000:8080"]);
    forward.wait_for_line("Forwarding from 127.0.0.1");
    let (mut stream, mut said) = (TcpStream::connect("127.0.0.1:9000").unwrap(), String::new());
    stream.read_to_string(&mut said).unwrap();
    assert_eq!(said, "far 127.0.0.1");

    far.agent().signal(Signal::INT);
    assert_eq!(far.agent().finish().code, Some(0));
    assert_eq!(containerd.ctr(&["containers", "list", "--quiet"]), "");
}
