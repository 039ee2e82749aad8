//! Which agents a server accepts.

use std::process::Command;

use objects::meta::Meta;
use regex::Regex;
use testkit::client::Protocol;
use testkit::cluster::Cluster;
use testkit::process::{Process, Signal};
use testkit::{isolation, need};

use super::STILL;
use crate::fixtures::{assert_says, succeed};
use crate::joining::{invite, join, machine};
use crate::{BULKHEAD, credentials};

const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Each minor release with its agents' protocol, from the manual's table. This one is the last.
fn releases() -> Vec<(String, u32)> {
    let row = Regex::new(r"(?m)^\| (\d+\.\d+) \| `bulkhead-tunnel/(\d+)` \|").unwrap();
    let rows = row.captures_iter(include_str!("../../../../../docs/upgrade.md"));
    let releases = Vec::from_iter(rows.map(|row| (row[1].to_owned(), row[2].parse().unwrap())));
    assert!(RELEASE.starts_with(&format!("{}.", releases.last().unwrap().0)), "add its row");
    releases
}

#[test]
fn a_server_takes_agents_of_its_release_and_the_one_before_and_tells_others_what_to_do() {
    need!(isolation::enter());
    let cluster = Cluster::start(BULKHEAD, STILL);
    invite(&cluster, &["edge"]);
    let node = credentials::holder(&cluster, &credentials::of_node(&cluster.admin(), "edge"));
    let node = node.with_protocol(Protocol::Http1);
    let ask = |protocol: &str| node.request("POST", "/api/v1/nodes/edge/tunnel").upgrade(protocol);

    let releases = releases();
    for (release, version) in releases.iter().rev().take(2) {
        assert!(ask(&format!("bulkhead-tunnel/{version}")).is_ok(), "{release}");
    }
    let next = format!("bulkhead-tunnel/{}", releases.last().unwrap().1 + 1);
    for (protocol, advice) in [
        (&*next, &["too new", "upgrade the servers first", RELEASE][..]),
        ("bulkhead-tunnel/0", &["too old", "upgrade the node", RELEASE]),
        ("bulkhead-tunnel/one", &["takes an HTTP/1.1 upgrade"]),
        ("websocket", &["takes an HTTP/1.1 upgrade"]),
    ] {
        let refusal = ask(protocol).err().unwrap();
        assert_eq!(refusal.status, 400, "{protocol}");
        assert_says(refusal.json().text("/message"), advice);
    }
}

#[test]
fn an_agent_that_is_refused_says_why_in_its_log_and_on_its_node() {
    need!(isolation::enter());
    let (cluster, edge) = (Cluster::start(BULKHEAD, STILL), machine());
    // There is no later release to be had, so this one's binary is given another version.
    let (later, version) = (edge.scratch().join("later"), releases().last().unwrap().1);
    let script = format!(
        r#"LC_ALL=C sed s,bulkhead-tunnel/{version},bulkhead-tunnel/9,g "$0" >"$1" && chmod +x "$1""#
    );
    succeed(Command::new("sh").args(["-c", &script, BULKHEAD]).arg(&later));

    let (admin, token) = (cluster.admin(), invite(&cluster, &["edge"]));
    let server = format!("https://{}", admin.address());
    let mut joining = join(&edge, &["--server", &server, "--token", &token]);
    let mut agent = Process::spawn(Command::new(later).args(joining.get_args()));
    assert_says(&agent.wait_for_line("too new"), &["upgrade the servers first"]);
    let node = admin.wait_for("/api/v1/nodes/edge", "explained", |node| {
        node.condition("Ready").is_some_and(|it| it.text("/message").contains("agent's version"))
    });
    assert!(!node.condition_holds("Ready"));

    agent.signal(Signal::TERM);
    assert_eq!(agent.finish().stderr.matches("too new").count(), 1);
    let _agent = Process::spawn(&mut joining);
    admin.wait_for("/api/v1/nodes/edge", "Ready", |node| node.condition_holds("Ready"));
}
