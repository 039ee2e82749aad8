//! `invite`, `join` and `revoke`, with a real agent on another network.

mod failures;

use std::fs;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::cluster::{Cluster, traces};
use testkit::machines::{Network, SERVER, Subnet};
use testkit::process::{Process, Signal};
use testkit::{need, wait};

use crate::fixtures::{
    Busybox, PODS, assert_says, client_command, create_secret, files_on_disk, refusal, succeed,
    wait_for_log,
};
use crate::{BULKHEAD, credentials};

const NODE: &str = "/api/v1/nodes/edge";

/// The folder of a machine that joins. Like a cluster's, it is left with no pod and no mount.
pub(crate) fn machine() -> Cluster {
    Cluster::new(BULKHEAD, &[])
}

pub(crate) fn join(machine: &Cluster, flags: &[&str]) -> Command {
    let mut command = machine.join_command();
    command.args(flags);
    command
}

pub(crate) fn invite(cluster: &Cluster, arguments: &[&str]) -> String {
    let printed = succeed(client_command(cluster, &["invite"]).args(arguments));
    assert_eq!(printed.split_whitespace().count(), 1, "{printed}");
    printed.trim().to_owned()
}

/// Whether this network has an established connection with that machine.
fn is_connected(peer: Ipv4Addr) -> bool {
    let table = fs::read_to_string("/proc/thread-self/net/tcp").unwrap();
    let peer = format!("{:08X}:", u32::from_ne_bytes(peer.octets()));
    let mut rows = table.lines().map(|row| Vec::from_iter(row.split_whitespace()));
    rows.any(|row| row[2].starts_with(&peer) && row[3] == "01")
}

#[test]
fn a_machine_joins_runs_a_pod_restarts_renews_and_is_revoked() {
    let network = need!(Network::new(BULKHEAD));
    let busybox = need!(Busybox::on(&network));
    let cluster = network.up(&["--no-node"]);
    let (admin, edge) = (cluster.admin(), network.machine("edge", Subnet::Near));
    let start = |flags: &[&str]| edge.run(|| Process::spawn(edge.command().args(flags)));

    let token = invite(&cluster, &["edge", "--label=site=oslo", "--taint=trust=low:NoSchedule"]);
    let mut agent = start(&["--server", SERVER, "--token", &token]);
    agent.wait_for_line("Joined the cluster as edge");
    let node = admin.wait_for(NODE, "Ready", |node| node.condition_holds("Ready"));
    assert_eq!(node.label("site"), Some("oslo"));
    assert_eq!(node.text("/status/addresses/0/address"), edge.address().to_string());
    assert!(node.items("/spec/taints").iter().any(|taint| taint["key"] == "trust"));
    let kubeconfig = edge.kubeconfig();
    assert_eq!(fs::metadata(&kubeconfig).unwrap().permissions().mode() & 0o777, 0o600);
    let secret = token.split('.').nth(3).unwrap().as_bytes();
    let mut files =
        [edge.data_dir(), cluster.data_dir()].into_iter().flat_map(|it| files_on_disk(&it));
    assert!(!files.any(|(_, bytes)| bytes.windows(secret.len()).any(|part| part == secret)));

    let pod = run_pod(&admin, &busybox, edge.address());
    assert_says(
        &refusal(&mut client_command(&cluster, &["invite", "edge"])),
        &["bulkhead revoke edge"],
    );

    // It starts again with no token, and with a certificate that is near its end.
    agent.signal(Signal::TERM);
    assert_eq!(agent.finish().code, Some(0));
    let ageing = credentials::of_node(&admin, "edge");
    credentials::put_into(&kubeconfig, &ageing);
    let (mut agent, serial) = (start(&[]), credentials::serial(&ageing));
    agent.wait_until("a renewal", |_| {
        (credentials::certificate_in(&kubeconfig).serial != serial).then_some(())
    });
    succeed(&mut client_command(&cluster, &["revoke", "--serial", &serial]));
    assert_eq!(credentials::holder(&cluster, &ageing).get("/api").status, 401);
    let log = wait::until_some("the tunnel", || {
        admin.request("GET", &format!("{pod}/log?follow=true&tailLines=0")).watch().ok()
    });
    assert_eq!(admin.get(&pod).ok().integer("/status/containerStatuses/0/restartCount"), Some(0));

    // The agent is held still, so that all of this is the server's doing.
    agent.signal(Signal::STOP);
    let stolen = Client::from_kubeconfig(&kubeconfig);
    assert!(stolen.get(NODE).status == 200 && is_connected(edge.address()));
    let report = succeed(&mut client_command(&cluster, &["revoke", "edge"]));
    assert!(report.ends_with("\n  default/used\n"), "{report}");
    assert_eq!(log.count(), 0);
    wait::until("its connections to close", || !is_connected(edge.address()));
    assert_eq!(Client::from_kubeconfig(&kubeconfig).get(NODE).status, 401);
    assert_eq!([admin.get(NODE).status, admin.get(&pod).status], [404, 404]);
    admin.wait_for(PODS, "replaced", |pods| pods.items("/items").len() == 1);

    agent.signal(Signal::CONT);
    let ended = agent.finish();
    assert_eq!(ended.code, Some(2));
    assert_says(&ended.stderr, &["node edge has been revoked"]);
    assert_eq!(edge.run(|| traces::mounts_under(edge.scratch())), Vec::<std::path::PathBuf>::new());
    rotate(&cluster);

    let mut agent = start(&["--token", &invite(&cluster, &["edge"])]);
    agent.wait_for_line("Joined the cluster as edge");
    admin.wait_for(NODE, "Ready", |node| node.condition_holds("Ready"));
    assert_eq!(stolen.with_protocol(testkit::client::Protocol::Http1).get(NODE).status, 401);
}

#[test]
fn a_revoked_node_starts_no_pod_again_even_with_no_server() {
    let network = need!(Network::new(BULKHEAD));
    let busybox = need!(Busybox::on(&network));
    let mut cluster = network.up(&["--no-node"]);
    let mut edge = network.machine("edge", Subnet::Near);
    edge.join(&cluster, &[]);
    // With no Secret, it needs no server to start.
    let mut pod = busybox.pod("plain", "", "echo run >>/secret/runs");
    pod["spec"]["volumes"] = json!([{"name": "secret", "hostPath": {"path": edge.scratch()}}]);
    let uid = cluster.admin().post(PODS, &pod).ok().uid().to_owned();
    let checkpoint = edge.data_dir().join(format!("node/pods/{uid}/checkpoint.json"));
    let file = edge.scratch().join("runs");
    let runs = || fs::read_to_string(&file).unwrap_or_default().lines().count();
    wait::until("the pod to run", || runs() == 1 && checkpoint.exists());

    // An agent that was only stopped does start it again.
    cluster.stop(Signal::TERM);
    edge.agent().signal(Signal::INT);
    edge.agent().finish();
    edge.start(&[]).wait_until("its second run", |_| (runs() == 2).then_some(()));

    cluster.up();
    succeed(&mut client_command(&cluster, &["revoke", "edge"]));
    assert_eq!(edge.agent().finish().code, Some(2));
    assert!(!checkpoint.exists());
    cluster.stop(Signal::TERM);
    edge.start(&[]).wait_for_line("cannot watch this node's pods");
    edge.agent().signal(Signal::INT);
    assert_eq!((edge.agent().finish().code, runs()), (Some(0), 2));
}

/// Runs a ReplicaSet's one pod, which shows the Secret `used`, and returns the pod's path.
fn run_pod(admin: &Client, busybox: &Busybox, node: Ipv4Addr) -> String {
    create_secret(admin, "used", "hunter2");
    create_secret(admin, "unused", "other");
    let mut spec = busybox.pod("", "used", "cat /secret/key; echo")["spec"].take();
    (spec["tolerations"], spec["hostNetwork"]) =
        (json!([{"key": "trust", "operator": "Exists"}]), json!(true));
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    let set = json!({"metadata": {"name": "web"}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
    admin.post("/apis/apps/v1/namespaces/default/replicasets", &set).ok();
    let pods = admin.wait_for(PODS, "running", |pods| pods["items"][0].condition_holds("Ready"));
    let pod = &pods["items"][0];
    assert_eq!(pod.text("/status/podIP"), node.to_string());
    wait_for_log(admin, pod.name(), "hunter2");
    format!("{PODS}/{}", pod.name())
}

/// `--list` has a finding until the Secret has changed.
fn rotate(cluster: &Cluster) {
    let list = || {
        let command = &mut client_command(cluster, &["revoke", "edge", "--list", "-o", "json"]);
        let finished = Process::spawn(command).finish();
        (finished.code, serde_json::from_str::<Value>(&finished.stdout).unwrap()["secrets"].take())
    };
    assert_eq!(list(), (Some(1), json!([{"namespace": "default", "name": "used"}])));
    let rotated = json!({"stringData": {"key": "new"}});
    cluster.admin().merge("/api/v1/namespaces/default/secrets/used", &rotated).ok();
    assert_eq!(list(), (Some(0), json!([])));
}
