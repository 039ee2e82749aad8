//! `bulkhead doctor` on a real machine. How it judges what it sees is tested beside each check.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use authority::{Authority, Subject};
use objects::meta::Meta;
use rustix::mount::mount_bind;
use serde_json::Value;
use testkit::cluster::Cluster;
use testkit::process::{Process, Signal};
use testkit::{isolation, need, needs, wait};

use crate::fixtures::{assert_says, files_on_disk, refusal};
use crate::{BULKHEAD, credentials};

const NOBODY: u32 = 65534;

fn doctor(binary: impl AsRef<Path>, cluster: &Cluster) -> Command {
    let mut command = Command::new(binary.as_ref());
    command.arg("doctor").arg("--data-dir").arg(cluster.data_dir()).stdin(Stdio::null());
    command
}

/// The statuses of these checks. The machine may have findings of its own, such as swap.
#[track_caller]
fn statuses<const N: usize>(command: &mut Command, names: [&str; N]) -> [String; N] {
    let finished = Process::spawn(command.arg("-o=json")).finish();
    let report: Value = serde_json::from_str(&finished.stdout).expect(&finished.stderr);
    let checks = report.items("/checks");
    let has_finding = checks.iter().any(|it| matches!(it.text("/status"), "warning" | "fault"));
    assert_eq!(finished.code, Some(has_finding.into()), "{report:#}");
    assert!(checks.iter().all(|it| it.has("/remedy") == (it["status"] != "ok")), "{report:#}");
    let status = |name| Some(checks.iter().find(|it| it["check"] == name)?.text("/status"));
    names.map(|name| status(name).unwrap_or("absent").to_owned())
}

#[test]
fn ports_are_faults_only_in_other_hands_than_the_folders_own() {
    need!(isolation::enter());
    let nft = need!(needs::program("nft"));
    let mut cluster = Cluster::new(BULKHEAD, &[]);
    cluster.listen_on("127.0.0.1:6443");
    let ports = |cluster: &Cluster| {
        statuses(&mut doctor(BULKHEAD, cluster), ["server-port", "dns-port", "tunnel-port"])
    };
    assert_eq!(ports(&cluster), ["ok"; 3]);
    assert!(!cluster.data_dir().exists());

    let server = TcpListener::bind("0.0.0.0:6443").unwrap();
    let others = ["0.0.0.0:53", "0.0.0.0:4789"].map(|address| UdpSocket::bind(address).unwrap());
    assert_eq!(ports(&cluster), ["fault", "fault", "warning"]);
    let text = Process::spawn(&mut doctor(BULKHEAD, &cluster)).finish().stdout;
    assert_says(&text, &["FAULT", "another program listens on 0.0.0.0:6443", "another --listen"]);
    let elsewhere = ["--no-node", "--listen=127.0.0.1:7443"];
    let names = ["server-port", "dns-port", "cgroups"];
    assert_eq!(
        statuses(doctor(BULKHEAD, &cluster).args(elsewhere), names),
        ["ok", "absent", "absent"]
    );
    drop((server, others));
    // Another test's child has copies of the sockets until it executes.
    wait::until("the ports to be free", || ports(&cluster) == ["ok"; 3]);

    cluster.up();
    cluster.process().wait_for_line("is Ready");
    let stranger = Cluster::new(BULKHEAD, &[]);
    wait::until("both ports to be held", || ports(&stranger) == ["fault", "fault", "ok"]);
    assert_eq!(ports(&cluster), ["ok"; 3]);

    // A machine on which a node has just started has what a node needs.
    let names = ["kernel", "rights", "cgroups", "overlayfs", "nftables"];
    assert_eq!(statuses(&mut doctor(BULKHEAD, &cluster), names), ["ok"; 5]);
    let firewall =
        "add table ip f; add chain ip f c { type filter hook forward priority 0; policy drop; }";
    for (script, status) in
        [(firewall, "warning"), ("add rule ip f c iifname bulkhead0 accept", "ok")]
    {
        assert!(Command::new(&nft).arg(script).status().unwrap().success());
        assert_eq!(statuses(&mut doctor(BULKHEAD, &cluster), ["nftables"]), [status]);
    }
}

#[test]
fn certificates_are_judged_by_whoever_may_read_them_and_nothing_is_changed() {
    need!(isolation::enter());
    let mut cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    let names = ["authority", "admin-certificate"];
    assert_eq!(statuses(&mut doctor(BULKHEAD, &cluster), names), ["ok", "ok"]);

    // The checkout may be where an ordinary user cannot go.
    let theirs = cluster.scratch().join("bulkhead");
    fs::write(&theirs, "").unwrap();
    mount_bind(BULKHEAD, &theirs).unwrap();
    let mut as_user = doctor(&theirs, &cluster);
    as_user.args(["--listen", cluster.admin().address()]).uid(NOBODY).gid(NOBODY);
    let seen = statuses(&mut as_user, ["authority", "server-port", "kernel"]);
    assert_eq!(seen, ["unchecked", "unchecked", "ok"]);

    cluster.stop(Signal::TERM);
    let authority = Authority::open(cluster.data_dir().join("keys")).unwrap();
    let subject = Subject { name: "admin".into(), groups: Vec::new() };
    let ageing = authority.issue_client(&subject, Duration::from_hours(48)).unwrap();
    credentials::put_into(&cluster.kubeconfig(), &ageing);
    fs::write(cluster.data_dir().join("keys/ca.crt"), "cut sho").unwrap();
    let before = files_on_disk(&cluster.data_dir());
    assert_eq!(statuses(&mut doctor(BULKHEAD, &cluster), names), ["fault", "warning"]);
    assert_eq!(files_on_disk(&cluster.data_dir()), before);

    let mut of_a_file = Command::new(BULKHEAD);
    of_a_file.arg("doctor").arg("--data-dir").arg(cluster.kubeconfig());
    assert_says(&refusal(&mut of_a_file), &["is not a folder"]);
}
