//! Only the agent needs root.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::mount::{MountFlags, mount, mount_bind};
use rustix::process::kill_process_group;
use testkit::cluster::Cluster;
use testkit::process::{Pid, Process, Signal};
use testkit::{isolation, need, needs, wait};

use crate::BULKHEAD;
use crate::fixtures::{Busybox, EXAMPLES, Resident, assert_says, create_secret};

const NOBODY: u32 = 65534;

/// The only programs that the user has, on a file system that only this test's namespace has.
struct Programs(Cluster);

impl Programs {
    fn new() -> Self {
        let programs = Self(Cluster::new(BULKHEAD, &[]));
        mount("tmpfs", programs.folder(), "tmpfs", MountFlags::empty(), c"mode=755").unwrap();
        // The checkout may be where an ordinary user cannot go.
        fs::write(programs.bulkhead(), "").unwrap();
        mount_bind(BULKHEAD, programs.bulkhead()).unwrap();
        programs
    }

    fn folder(&self) -> &Path {
        self.0.scratch()
    }

    fn bulkhead(&self) -> PathBuf {
        self.folder().join("bulkhead")
    }

    fn with_sudo(self, script: &str) -> Self {
        let sudo = self.folder().join("sudo");
        // Written by another process, so that no thread here forks while it is open, which would
        // make it too busy to run.
        let write = ["-c", r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod 755 "$0""#];
        assert!(Command::new("sh").args(write).arg(sudo).arg(script).status().unwrap().success());
        self
    }

    /// A sudo that lets the user do anything.
    fn with_willing_sudo(self) -> Option<Self> {
        let setpriv = self.folder().join("setpriv");
        let copied = Command::new("cp").arg(needs::program("setpriv")?).arg(&setpriv).status();
        assert!(copied.unwrap().success());
        fs::set_permissions(setpriv, Permissions::from_mode(0o4755)).unwrap();
        Some(self.with_sudo(r#"exec setpriv --reuid=0 --regid=0 --clear-groups "$@""#))
    }

    /// Makes `command` the user's, and gives them the cluster's folder.
    fn as_user(&self, cluster: &Cluster, command: &Command) -> Command {
        chown(cluster.scratch(), Some(NOBODY), Some(NOBODY)).unwrap();
        let mut theirs = Command::new(self.bulkhead());
        theirs.args(command.get_args()).uid(NOBODY).gid(NOBODY).stdin(Stdio::null());
        theirs.env_clear().env("PATH", self.folder()).current_dir(cluster.scratch());
        theirs
    }
}

fn user_of(process: Pid) -> String {
    let status = fs::read_to_string(format!("/proc/{}/status", process.as_raw_nonzero())).unwrap();
    let ids = status.lines().find_map(|line| line.strip_prefix("Uid:")).unwrap();
    ids.split_whitespace().nth(1).unwrap().to_owned()
}

/// Checks that the control plane works, and returns the one line on why there is no node.
fn why_there_is_no_node(programs: &Programs) -> String {
    let mut cluster = Cluster::new(BULKHEAD, &["--apply", "example.yaml"]);
    let example = Path::new(EXAMPLES).join("own-secret.yaml");
    fs::copy(example, cluster.scratch().join("example.yaml")).unwrap();
    cluster.up_with(&mut programs.as_user(&cluster, &cluster.command()));
    cluster.process().wait_for_line("Pod example/reader is not started: there is no local node");
    create_secret(&cluster.admin(), "written", "value");
    assert!(!cluster.data_dir().join("node").exists());
    let finished = cluster.stop(Signal::INT);
    assert_eq!((finished.code, finished.stderr.lines().count()), (Some(0), 1));
    assert_says(&finished.stderr, &["serving with no node"]);
    finished.stderr
}

#[test]
fn through_sudo_only_the_agent_is_root_and_it_still_obeys() {
    let busybox = need!(Busybox::in_isolation());
    let programs = need!(Programs::new().with_willing_sudo());
    symlink(need!(needs::program("nft")), programs.folder().join("nft")).unwrap();
    let mut cluster = Cluster::new(BULKHEAD, &[]);
    let up = |cluster: &mut Cluster| {
        cluster.up_with(programs.as_user(cluster, &cluster.command()).process_group(0));
        cluster.process().wait_for_line("is Ready");
    };
    up(&mut cluster);
    let output = cluster.process().stdout();
    assert_says(output.lines().nth(1).unwrap(), &["agent needs root", "through sudo"]);
    let resident = Resident::start(&cluster, &busybox);
    assert_eq!(user_of(cluster.process().pid()), NOBODY.to_string());
    assert_eq!(user_of(cluster.agents()[0]), "0");
    assert_eq!(cluster.kubeconfig().metadata().unwrap().uid(), NOBODY);

    let process = resident.process();
    cluster.stop(Signal::KILL);
    wait::until("the agent to exit", || cluster.agents().is_empty());
    up(&mut cluster);
    assert_eq!(resident.process(), process);

    resident.assert_wiped_by(&mut cluster, |cluster| {
        kill_process_group(cluster.process().pid(), Signal::INT).unwrap();
        let finished = cluster.process().finish();
        assert_eq!((finished.code, &*finished.stderr), (Some(0), ""));
    });
}

#[test]
fn without_sudo_the_control_plane_serves() {
    need!(isolation::enter());
    assert_says(&why_there_is_no_node(&Programs::new()), &["needs root", "there is no sudo"]);
}

#[test]
fn when_sudo_refuses_its_reason_is_in_the_line() {
    need!(isolation::enter());
    let refusing = "echo 'sudo: no terminal' >&2; echo 'sudo: a password is required' >&2; exit 1";
    let line = why_there_is_no_node(&Programs::new().with_sudo(refusing));
    assert_says(&line, &["needs root", "a password is required"]);
}

#[test]
fn when_the_runtime_cannot_work_its_reason_is_in_the_line() {
    need!(isolation::enter());
    let powerless = r#"shift; exec "$@""#;
    assert_says(&why_there_is_no_node(&Programs::new().with_sudo(powerless)), &["containers need"]);
}

#[test]
fn sudo_that_waits_for_a_password_holds_up_neither_the_server_nor_its_stop() {
    need!(isolation::enter());
    let programs = Programs::new().with_sudo("exec /bin/sleep 1000");
    let mut cluster = Cluster::new(BULKHEAD, &[]);
    cluster.up_with(&mut programs.as_user(&cluster, &cluster.command()));
    create_secret(&cluster.admin(), "written", "value");
    assert_eq!(cluster.stop(Signal::INT).code, Some(0));
}

#[test]
fn default_folder_is_among_the_users_data() {
    need!(isolation::enter());
    let (programs, cluster) = (Programs::new(), Cluster::new(BULKHEAD, &[]));
    let home = cluster.scratch().to_str().unwrap();
    let mut up = Command::new(BULKHEAD);
    up.args(["up", "--no-node"]);
    for (xdg, expected) in [
        (String::new(), format!("{home}/.local/share/bulkhead/admin.kubeconfig")),
        (format!("{home}/my data"), format!("'{home}/my data/bulkhead/admin.kubeconfig'")),
    ] {
        let mut command = programs.as_user(&cluster, &up);
        let mut process = Process::spawn(command.env("HOME", home).env("XDG_DATA_HOME", xdg));
        assert_eq!(process.wait_for_line("KUBECONFIG"), format!("export KUBECONFIG={expected}"));
    }
}
