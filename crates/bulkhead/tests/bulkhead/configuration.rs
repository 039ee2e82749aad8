//! Settings from a file and the environment, in running processes. Their rules have unit tests.

use std::fs;
use std::process::Command;

use testkit::cluster::{Cluster, NODE};
use testkit::machines::{Network, SERVER, Subnet};
use testkit::process::Pid;
use testkit::{isolation, need, needs};

use crate::BULKHEAD;
use crate::fixtures::{Busybox, Resident, assert_says, refusal, succeed};
use crate::joining::invite;

const TOKEN: &str = "hush-hush";

fn environment_of(process: Pid) -> String {
    fs::read_to_string(format!("/proc/{}/environ", process.as_raw_nonzero())).unwrap()
}

#[test]
fn agent_gets_the_settings_and_neither_it_nor_a_container_the_variables() {
    let busybox = need!(Busybox::in_isolation());
    let mut cluster = Cluster::new(BULKHEAD, &[]);
    let file = cluster.scratch().join("server.yaml");
    fs::write(&file, "max-pods: 7\nnode-name: overridden\n").unwrap();
    cluster.up_with(cluster.command().env("BULKHEAD_CONFIG", file).env("BULKHEAD_TOKEN", TOKEN));
    let resident = Resident::start(&cluster, &busybox);

    let node = cluster.admin().get(&format!("/api/v1/nodes/{NODE}")).ok();
    assert_eq!(node["status"]["capacity"]["pods"], "7");
    assert_says(&environment_of(cluster.process().pid()), &[TOKEN]);
    for process in [cluster.agents()[0], resident.process().unwrap()] {
        let environment = environment_of(process);
        assert!(environment.contains("PATH=") && !environment.contains("BULKHEAD_"));
    }
}

#[test]
fn wrong_setting_ends_the_command_with_one_line_before_anything_is_made() {
    need!(isolation::enter());
    let cluster = Cluster::new(BULKHEAD, &["--no-node"]);
    let file = cluster.scratch().join("server.yaml");
    fs::write(&file, "\nmax\x07-pods: 7\n").unwrap();
    let error = refusal(cluster.command().arg("--config").arg(&file));
    assert_says(&error, &[&format!("{}:2: ", file.display())]);
    assert!(!cluster.data_dir().exists());
}

#[test]
fn token_is_in_no_help_and_no_error() {
    let join = || {
        let mut command = Command::new(BULKHEAD);
        command.arg("join").env("BULKHEAD_TOKEN", TOKEN);
        command
    };
    for said in [succeed(join().arg("--help")), refusal(&mut join())] {
        assert!(said.contains("token") && !said.contains(TOKEN), "{said}");
    }
}

#[test]
fn malformed_token_is_named_by_where_it_comes_from() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("node.yaml");
    fs::write(&file, format!("max-pods: 7\ntoken: {TOKEN}\n")).unwrap();
    let join = || {
        let mut command = Command::new(BULKHEAD);
        command.arg("join").arg("--config").arg(&file).env_clear();
        command
    };
    for (said, origin) in [
        (refusal(&mut join()), format!("{}:2: token: ", file.display())),
        (refusal(join().env("BULKHEAD_TOKEN", TOKEN)), "BULKHEAD_TOKEN: ".into()),
        (refusal(join().args(["--token", TOKEN])), String::new()),
    ] {
        assert_says(&said, &[&format!("error: {origin}this is not a join token")]);
        assert!(!said.contains(TOKEN), "{said}");
    }
}

#[test]
fn programs_that_a_joined_node_runs_get_none_of_the_variables() {
    let nft = need!(needs::program("nft"));
    let network = need!(Network::new(BULKHEAD));
    let cluster = network.up(&["--no-node"]);
    let mut edge = network.machine("edge", Subnet::Near);
    let (spy, seen) = (edge.scratch().join("nft"), edge.scratch().join("nft.seen"));
    let script = format!(
        "#!/bin/sh\nexport -p >\"$0.new\"; /bin/mv \"$0.new\" \"$0.seen\"; exec '{}' \"$@\"\n",
        nft.display()
    );
    // Another process writes it, since no file runs while a fork has it open.
    let write = ["-c", r#"printf %s "$1" >"$0" && chmod 755 "$0""#];
    succeed(Command::new("sh").args(write).arg(spy).arg(script));

    let mut join = edge.command();
    join.env("PATH", edge.scratch()).env("BULKHEAD_SERVER", SERVER).env("OTHERS", "kept");
    join.env("BULKHEAD_TOKEN", invite(&cluster, &["edge"]));
    let environment =
        edge.start_with(&mut join).wait_until("nft to run", |_| fs::read_to_string(&seen).ok());
    assert!(environment.contains("OTHERS=") && !environment.contains("BULKHEAD_"));
}
