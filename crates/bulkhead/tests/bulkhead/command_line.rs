//! Flags, help and exit statuses.

use std::io;
use std::process::{Command, Stdio};

use testkit::cluster::Cluster;
use testkit::process::{Finished, Process, Signal};
use testkit::{isolation, need, wait};

use crate::BULKHEAD;
use crate::fixtures::assert_says;

fn run(arguments: &[&str]) -> Finished {
    Process::spawn(Command::new(BULKHEAD).args(arguments)).finish()
}

#[test]
fn version_is_the_packages() {
    let Finished { code, stdout, .. } = run(&["--version"]);
    assert_eq!((code, stdout), (Some(0), format!("bulkhead {}\n", env!("CARGO_PKG_VERSION"))));
}

#[test]
fn help_shows_what_people_run_and_hides_the_rest() {
    let Finished { code, stdout, .. } = run(&["--help"]);
    let commands: Vec<_> =
        stdout.lines().filter_map(|line| line.split_whitespace().next()).collect();
    assert_eq!(code, Some(0));
    assert!(commands.contains(&"up"));
    assert!(!["agent", "shim", "example"].iter().any(|hidden| commands.contains(hidden)));
}

#[test]
fn mistyped_command_line_exits_with_2_and_says_what_is_expected() {
    for (arguments, expected) in [
        (&[][..], "Usage:"),
        (&["do\x07\rwn"], "unrecognized subcommand 'down'"),
        (&["up", "--listen", "6443"], "such as 127.0.0.1:6443"),
        (&["up", "--node-name", "My_Node"], "a node's name must be lowercase"),
    ] {
        let Finished { code, stderr, .. } = run(arguments);
        assert_eq!(code, Some(2), "{arguments:?}");
        assert_says(&stderr, &[expected]);
    }
}

#[test]
fn control_plane_prints_one_line_logs_nothing_and_exits_with_0() {
    need!(isolation::enter());
    let mut cluster = Cluster::new(BULKHEAD, &["--no-node"]);
    let line = format!("export KUBECONFIG={}\n", cluster.kubeconfig().display());
    for signal in [Signal::INT, Signal::TERM] {
        cluster.up();
        let account = "/api/v1/namespaces/default/serviceaccounts/default";
        cluster.admin().wait_for(account, "there", |_| true);
        let Finished { code, stdout, stderr } = cluster.stop(signal);
        assert_eq!((code, &*stdout, &*stderr), (Some(0), &*line, ""));
    }
}

#[test]
fn cluster_serves_on_when_nobody_reads_its_output() {
    need!(isolation::enter());
    let cluster = Cluster::new(BULKHEAD, &["--no-node", "--log=debug"]);
    let closed = || Stdio::from(io::pipe().unwrap().1);
    let mut up = cluster.command().stdout(closed()).stderr(closed()).spawn().unwrap();
    let served = wait::at_most(wait::PATIENCE, || {
        let admin = cluster.kubeconfig().exists().then(|| cluster.admin());
        admin?.answers("/readyz").then_some(())
    });
    rustix::process::kill_process(rustix::process::Pid::from_child(&up), Signal::TERM).unwrap();
    assert_eq!((up.wait().unwrap().code(), served), (Some(0), Some(())));
}
