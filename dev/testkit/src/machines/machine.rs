//! One machine of a [`Network`], and the `bulkhead join` that runs on it.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use objects::meta::Meta;

use super::router::{Port, Router};
use super::{Network, SERVER, Subnet};
use crate::cluster::Cluster;
use crate::isolation::Namespaces;
use crate::process::Process;

/// A network, mounts, a host name and a data folder. Dropping it stops its agent and its pods.
pub struct Machine {
    name: String,
    binary: PathBuf,
    router: Arc<Router>,
    port: Port,
    namespaces: Namespaces,
    /// Every agent so far. The earlier ones are kept for their output.
    agents: Vec<Process>,
    /// Never started: it is the folder, and cleans up after a node. Taken when the machine goes.
    folder: Option<Cluster>,
}

impl Machine {
    pub(super) fn new(network: &Network, name: &str, subnet: Subnet) -> Self {
        let namespaces = Namespaces::new(name, || network.registry.serve_here());
        Self {
            name: name.to_owned(),
            binary: network.binary.clone(),
            router: Arc::clone(&network.router),
            port: namespaces.run(|| network.router.plug_in(subnet)),
            namespaces,
            agents: Vec::new(),
            folder: Some(Cluster::new(&network.binary, &[])),
        }
    }

    /// Its host name, and the name of its node.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The address of its link, `eth0`.
    pub fn address(&self) -> Ipv4Addr {
        self.port.address()
    }

    /// Does `work` on this machine, where the threads, processes and sockets that it makes stay.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.namespaces.run(work)
    }

    /// Runs `ip` with these words, and returns what it printed. It must succeed.
    pub fn ip(&self, line: &str) -> String {
        self.run(|| self.router.ip(line))
    }

    /// From now on, all packets to and from it are lost.
    pub fn partition(&self) {
        self.router.disconnect(self.port);
    }

    /// Ends a [`partition`](Self::partition).
    pub fn heal(&self) {
        self.router.connect(self.port);
    }

    /// Invites it to a cluster from [`Network::up`], starts `join` with more `flags`, and waits
    /// until its Node is Ready.
    #[track_caller]
    pub fn join(&mut self, cluster: &Cluster, flags: &[&str]) {
        let mut invite = Command::new(&self.binary);
        invite.args(["invite", &self.name]).env("KUBECONFIG", cluster.kubeconfig());
        let invited = Process::spawn(invite.stdin(Stdio::null())).finish();
        assert_eq!(invited.code, Some(0), "{}", invited.stderr);
        let flags = [&["--server", SERVER, "--token", invited.stdout.trim()], flags].concat();
        let (admin, node) = (cluster.admin(), format!("/api/v1/nodes/{}", self.name));
        self.start(&flags).wait_until("its Node to be Ready", |_| {
            admin.get(&node).json().condition_holds("Ready").then_some(())
        });
    }

    /// Starts `join` with these `flags`, and does not wait.
    pub fn start(&mut self, flags: &[&str]) -> &mut Process {
        self.start_with(self.command().args(flags))
    }

    /// The command that [`start`](Self::start) runs, for a test to change.
    pub fn command(&self) -> Command {
        self.folder().join_command()
    }

    /// As [`start`](Self::start), with a changed [`command`](Self::command).
    pub fn start_with(&mut self, command: &mut Command) -> &mut Process {
        let agent = self.run(|| Process::spawn(command));
        self.agents.push(agent);
        self.agent()
    }

    /// The latest `join`.
    pub fn agent(&mut self) -> &mut Process {
        self.agents.last_mut().expect("the machine has been started")
    }

    /// A place for the test's own files, outside the data folder. Containers' logs are in `log`.
    pub fn scratch(&self) -> &Path {
        self.folder().scratch()
    }

    /// The data folder.
    pub fn data_dir(&self) -> PathBuf {
        self.folder().data_dir()
    }

    /// The kubeconfig with the node's certificate.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder().node_kubeconfig()
    }

    fn folder(&self) -> &Cluster {
        self.folder.as_ref().expect("it is there until the machine is dropped")
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.agents.clear();
        let folder = self.folder.take();
        self.run(|| drop(folder));
    }
}
