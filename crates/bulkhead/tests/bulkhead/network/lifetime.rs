//! What holds while the agent or the server is away, and what is left when they have stopped.

use std::net::Ipv4Addr;
use std::process::Stdio;

use hickory_proto::rr::RecordType;
use serde_json::json;
use testkit::cluster::{Cluster, NODE, traces};
use testkit::process::{Process, Signal};
use testkit::{isolation, need, needs, wait};

use super::names::await_records;
use super::{PORT, Stage, call, run};
use crate::BULKHEAD;
use crate::fixtures::{Busybox, EXAMPLES, assert_says};

#[test]
fn the_network_outlasts_agent_and_server_and_an_interrupt_removes_only_its_own() {
    need!(needs::program("nft").and(needs::program("ip")));
    let busybox = need!(Busybox::in_isolation());
    run("nft add table ip others");
    run("ip link add others up type bridge");
    run("ip route add 198.51.100.0/24 dev others");
    let machine =
        || (traces::links(), run("nft list ruleset"), run("ip -4 route").replace("linkdown ", ""));
    let before = machine();
    let mut cluster = Cluster::start(BULKHEAD, &[]);
    let stage = Stage::new(&cluster, &busybox);
    let (address, _) = stage.service("web", json!({"selector": {"app": "web"}}));
    let [web, client] = stage.servers([("web", NODE, json!({})), ("client", NODE, json!({}))]);
    let serves = || client.reaches((address, 80), "web", client.address);
    serves();

    cluster.stop(Signal::KILL);
    wait::until("the agent to exit", || cluster.agents().is_empty());
    serves();

    // An agent with no server goes by what the last one knew.
    run("nft delete table ip bulkhead");
    let mut agent = Process::spawn(cluster.agent_command().stdin(Stdio::piped()));
    await_records(
        &client,
        "web.default.svc.cluster.local.",
        RecordType::A,
        &[&address.to_string()],
    );
    serves();
    agent.signal(Signal::KILL);
    agent.finish();

    cluster.up();
    let stage = Stage::new(&cluster, &busybox);
    let [later] = stage.servers([("later", NODE, json!({}))]);
    assert_eq!(
        [stage.find("web").address, stage.find("client").address],
        [web.address, client.address]
    );
    assert!(![web.address, client.address].contains(&later.address));
    later.reaches((address, 80), "web", later.address);
    stage.delete(&later);
    assert!(client.run(|| call((later.address, PORT))).is_err());
    let [last] = stage.servers([("last", NODE, json!({}))]);
    assert_ne!(last.address, later.address);

    let finished = cluster.stop(Signal::INT);
    assert_eq!((finished.code, &*finished.stderr), (Some(0), ""));
    assert_eq!(machine(), before);
}

#[test]
fn without_nft_the_example_runs_and_the_program_is_named() {
    need!(isolation::enter());
    let mut cluster = Cluster::new(BULKHEAD, &["--apply", EXAMPLES]);
    cluster.up_with(cluster.command().env("PATH", cluster.scratch()));
    cluster.process().wait_for_line("is refused");
    let pod = cluster.wait_for_pod("example", "reader");
    assert_eq!(pod["status"]["podIP"], json!(Ipv4Addr::new(10, 244, 0, 2)));
    let finished = cluster.stop(Signal::INT);
    assert_eq!((finished.code, finished.stderr.lines().count()), (Some(0), 1));
    assert_says(&finished.stderr, &["Services", "nft is missing"]);
    assert_eq!(traces::links(), ["lo"]);
}

#[test]
fn a_second_node_on_a_machine_leaves_the_network_to_the_first() {
    need!(needs::program("nft"));
    need!(isolation::enter());
    let mut first = Cluster::start(BULKHEAD, &[]);
    first.process().wait_for_line("is Ready");
    wait::until("the table", || run("nft list tables").contains("bulkhead"));
    let mut second = Cluster::start(BULKHEAD, &[]);
    let warning = second.process().wait_for_line("no pod network");
    assert_says(&warning, &[first.data_dir().to_str().unwrap()]);
    assert_eq!(second.stop(Signal::INT).code, Some(0));
    assert!(traces::links().contains(&"bulkhead0".into()));
    assert_says(&run("nft list tables"), &["bulkhead"]);
}
