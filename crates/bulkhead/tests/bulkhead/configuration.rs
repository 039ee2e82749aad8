//! Settings from a file and the environment, in running processes. Their rules have unit tests.

use std::fs;
use std::process::Command;

use testkit::cluster::{Cluster, NODE};
use testkit::process::Pid;
use testkit::{isolation, need};

use crate::BULKHEAD;
use crate::fixtures::{Busybox, Resident, assert_says, refusal, succeed};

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
