//! `bulkhead up`, as a test drives it.
//!
//! Call [`isolation::enter`](crate::isolation::enter) first, so that the cluster listens and mounts
//! in the test's own namespaces.

pub mod traces;

use std::ffi::{OsStr, OsString};
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::mount::{UnmountFlags, unmount};
use serde_json::Value;
use tempfile::TempDir;

use crate::client::Client;
use crate::containerd::Containerd;
use crate::kubectl::Kubectl;
use crate::process::{Finished, Pid, Process, Signal};
use crate::wait;

/// The name of every cluster's local node.
pub const NODE: &str = "local";

/// The flags for every node of a test, which later ones override: its containers' logs go to
/// `scratch/log`, and a machine that happens to be short of disk or memory evicts no pod.
pub fn node_flags(scratch: &Path) -> [OsString; 3] {
    ["--eviction-hard=".into(), "--log-root".into(), scratch.join("log").into()]
}

/// A data folder, and the `up` that runs on it. Dropping it stops the pods and removes the folder.
pub struct Cluster {
    binary: PathBuf,
    flags: Vec<OsString>,
    /// For the agent, whether `up` starts it or not.
    agent_flags: Vec<OsString>,
    /// Port 0 at first, and from then on the port that was given, so that clients outlast a restart.
    listen: String,
    /// Every `up` so far. The earlier ones are kept for their output.
    runs: Vec<Process>,
    folder: TempDir,
}

impl Cluster {
    /// Starts `binary up` with more `flags`, such as `--no-node`, and waits for `/readyz`.
    #[track_caller]
    pub fn start(binary: impl AsRef<Path>, flags: &[&str]) -> Self {
        let mut cluster = Self::new(binary, flags);
        cluster.up();
        cluster
    }

    /// A cluster that has not been started, whose data folder does not exist yet.
    pub fn new(binary: impl AsRef<Path>, flags: &[&str]) -> Self {
        let folder = tempfile::Builder::new()
            .prefix("bulkhead-")
            .permissions(Permissions::from_mode(0o755))
            .tempdir();
        Self {
            binary: binary.as_ref().to_owned(),
            flags: flags.iter().map(OsString::from).collect(),
            agent_flags: Vec::new(),
            listen: "127.0.0.1:0".to_owned(),
            runs: Vec::new(),
            folder: folder.expect("a temporary folder"),
        }
    }

    /// Has the local node run its pods on `containerd`, which must outlive the cluster.
    pub fn run_on(&mut self, containerd: &Containerd) {
        self.agent_flags = containerd.node_flags();
    }

    /// Has the next `up` listen on this address and port.
    pub fn listen_on(&mut self, address: &str) {
        address.clone_into(&mut self.listen);
    }

    /// Starts `up`, or starts it again on the same folder and port, and waits for `/readyz`.
    #[track_caller]
    pub fn up(&mut self) {
        self.up_with(&mut self.command());
    }

    /// The command that [`up`](Self::up) runs, for a test to change or to run by itself.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command.arg("up").arg("--data-dir").arg(self.data_dir());
        command.args(["--listen", &self.listen, "--node-name", NODE]);
        command.args(node_flags(self.scratch())).args(&self.agent_flags).args(&self.flags);
        command.stdin(Stdio::null());
        command
    }

    /// As [`up`](Self::up), with a changed [`command`](Self::command).
    #[track_caller]
    pub fn up_with(&mut self, command: &mut Command) {
        self.runs.push(Process::spawn(command));
        self.process().wait_for_line("KUBECONFIG=");
        let admin = self.admin();
        self.process().wait_until("/readyz", |_| admin.answers("/readyz").then_some(()));
        if self.listen.ends_with(":0") {
            admin.address().clone_into(&mut self.listen);
        }
    }

    /// Sends `up` a signal and waits for it to end.
    #[track_caller]
    pub fn stop(&mut self, signal: Signal) -> Finished {
        self.process().signal(signal);
        self.process().finish()
    }

    /// The latest `up`.
    pub fn process(&mut self) -> &mut Process {
        self.runs.last_mut().expect("the cluster has been started")
    }

    /// A place for the test's own files, outside the data folder.
    pub fn scratch(&self) -> &Path {
        self.folder.path()
    }

    /// The data folder.
    pub fn data_dir(&self) -> PathBuf {
        self.scratch().join("data")
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.data_dir().join("admin.kubeconfig")
    }

    /// The kubeconfig with the local node's certificate.
    pub fn node_kubeconfig(&self) -> PathBuf {
        self.data_dir().join("node.kubeconfig")
    }

    /// A new client for the administrator.
    pub fn admin(&self) -> Client {
        Client::from_kubeconfig(&self.kubeconfig())
    }

    /// kubectl for the administrator. Skips the test where there is none.
    pub fn kubectl(&self) -> Option<Kubectl> {
        Kubectl::new(&self.kubeconfig())
    }

    /// Waits until a pod is Ready, and returns it.
    #[track_caller]
    pub fn wait_for_pod(&self, namespace: &str, name: &str) -> Value {
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
        self.admin().wait_for(&path, "Ready", |pod| {
            let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|each| each["type"] == "Ready" && each["status"] == "True")
        })
    }

    /// The processes that run the agent of this cluster, or start it.
    pub fn agents(&self) -> Vec<Pid> {
        traces::processes_with_argument(self.node_kubeconfig().as_os_str())
    }

    /// The command for an agent of the local node that runs apart from `up`.
    pub fn agent_command(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(["agent", "--node-name", NODE]).args(node_flags(self.scratch()));
        command.args(&self.agent_flags);
        command.args([OsStr::new("--kubeconfig"), self.node_kubeconfig().as_os_str()]);
        command.args([OsStr::new("--data-dir"), self.data_dir().join("node").as_os_str()]);
        command
    }

    /// The command for a node that joins another cluster, and keeps its data in this folder.
    pub fn join_command(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command.arg("join").arg("--data-dir").arg(self.data_dir());
        command.args(node_flags(self.scratch())).env_remove("BULKHEAD_TOKEN").stdin(Stdio::null());
        command
    }

    /// Has an agent of its own stop the pods, which works whatever state the server is in.
    fn stop_pods(&self) -> io::Result<Process> {
        if wait::at_most(wait::PATIENCE / 8, || self.agents().is_empty().then_some(())).is_none() {
            for agent in self.agents() {
                let _ = rustix::process::kill_process(agent, Signal::KILL);
            }
        }
        let (orders, mut writer) = io::pipe()?;
        writer.write_all(b"stop\n")?;
        let mut agent = Process::spawn(self.agent_command().stdin(orders));
        wait::at_most(wait::PATIENCE, || agent.status());
        Ok(agent)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.runs.iter_mut().for_each(Process::kill);
        if !self.agents().is_empty() || self.data_dir().join("node").is_dir() {
            drop(self.stop_pods());
        }
        // Removing the folder must not reach through a mount into the machine's own files.
        for mount in traces::mounts_under(self.scratch()).iter().rev() {
            let _ = unmount(mount, UnmountFlags::DETACH);
        }
    }
}
