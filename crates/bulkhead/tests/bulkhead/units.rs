//! The systemd units that run pods, played as systemd would play them.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use testkit::cluster::{Cluster, node_flags};
use testkit::machines::{Network, SERVER, Subnet};
use testkit::process::{Process, Signal};
use testkit::{need, wait};

use crate::BULKHEAD;
use crate::fixtures::{Busybox, PODS, Resident, succeed};
use crate::joining::invite;

const PACKAGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging");

/// A unit, with its binary in a scratch folder.
struct Unit {
    settings: HashMap<String, String>,
    binary: PathBuf,
}

impl Unit {
    fn install(name: &str, scratch: &Path) -> Self {
        let text = fs::read_to_string(format!("{PACKAGING}/systemd/{name}.service")).unwrap();
        let service = text.split_once("[Service]").unwrap().1.split_once("[Install]").unwrap().0;
        let settings = service.lines().filter_map(|line| line.split_once('='));
        let settings = settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        let unit = Self { settings, binary: scratch.join("bulkhead") };
        unit.replace_binary();
        unit
    }

    /// As dpkg does. Another process writes it, since no file runs while a fork has it open.
    fn replace_binary(&self) {
        let new = self.binary.with_extension("new");
        succeed(Command::new("cp").arg(BULKHEAD).arg(&new));
        fs::rename(new, &self.binary).unwrap();
    }

    /// `ExecStart` with the packaged file, and a variable that moves the data.
    fn command(&self, data_dir: &Path) -> Command {
        let line = self.settings["ExecStart"].strip_prefix("/usr/bin/bulkhead ").unwrap();
        let place = |word: &str| word.replace("/etc/bulkhead", &format!("{PACKAGING}/config"));
        let mut command = Command::new(&self.binary);
        command.args(line.split(' ').map(place)).args(node_flags(self.binary.parent().unwrap()));
        command.env("BULKHEAD_DATA_DIR", data_dir).stdin(Stdio::null());
        command
    }

    fn stop(&self, process: &mut Process) {
        // Any other mode kills what is left in the cgroup, and a sandbox takes the mounts with it.
        assert_eq!(self.settings["KillMode"], "process");
        let confining = ["Protect", "Private", "Restrict", "Read", "Mount", "ExecStop"];
        assert!(!self.settings.keys().any(|key| confining.iter().any(|it| key.starts_with(it))));
        process.signal(match &*self.settings["KillSignal"] {
            "SIGTERM" => Signal::TERM,
            other => panic!("{other} does not leave the pods running"),
        });
        assert_eq!(process.finish().code, Some(0));
    }
}

/// The container outlasts `restart`, and the new agent is in charge of it.
fn assert_adopted(cluster: &mut Cluster, busybox: &Busybox, restart: impl FnOnce(&mut Cluster)) {
    let resident = Resident::start(cluster, busybox);
    let process = resident.process().unwrap();
    restart(cluster);
    cluster.admin().post(PODS, &busybox.pod("later", "own", "true")).ok();
    cluster.wait_for_pod("default", "later");
    assert_eq!(resident.process(), Some(process));
    cluster.admin().delete(&format!("{PODS}/{}", Resident::NAME)).ok();
    wait::until("the adopted pod to be stopped", || resident.process().is_none());
}

#[test]
fn upgrade_and_restart_of_the_server_leave_containers_running() {
    let busybox = need!(Busybox::in_isolation());
    let mut cluster = Cluster::new(BULKHEAD, &[]);
    let unit = Unit::install("bulkhead-server", cluster.scratch());
    let start = |cluster: &mut Cluster| {
        cluster.up_with(unit.command(&cluster.data_dir()).env("BULKHEAD_NODE_NAME", "local"));
    };
    start(&mut cluster);
    assert_adopted(&mut cluster, &busybox, |cluster| {
        unit.replace_binary();
        unit.stop(cluster.process());
        start(cluster);
    });
}

#[test]
fn upgrade_and_restart_of_a_node_leave_containers_running() {
    let network = need!(Network::new(BULKHEAD));
    let busybox = need!(Busybox::on(&network));
    let mut cluster = network.up(&["--no-node"]);
    let mut edge = network.machine("edge", Subnet::Near);
    let unit = Unit::install("bulkhead-node", cluster.scratch());
    let token = invite(&cluster, &["edge"]);
    // The token stays where it was put, also once it is spent.
    let variables = [("BULKHEAD_SERVER", SERVER), ("BULKHEAD_TOKEN", &token)];
    let mut command = unit.command(&edge.data_dir());
    command.envs(variables);
    edge.start_with(&mut command);
    assert_adopted(&mut cluster, &busybox, |_| {
        unit.replace_binary();
        unit.stop(edge.agent());
        edge.start_with(&mut command);
    });
}
