//! The engine behind a socket of the Container Runtime Interface, such as containerd's.
//!
//! The engine keeps all that is known of `sandboxes` and `containers`, as labels and annotations.
//! It may have other users, so a label names the agent's `folder`, and whatever lacks that label is
//! treated as absent. As a kubelet does, this side keeps each pod's cgroup, rotates the `logs`, and
//! decides who may use cached `images`.
//!
//! `config` turns specs into the messages of `proto`, and refuses what the `peer` would ignore.

mod client;
mod commands;
mod config;
mod containers;
mod folder;
mod images;
mod logs;
mod peer;
mod proto;
mod sandboxes;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::net::TcpStream;
use tokio::sync::RwLock;

use self::client::Client;
use self::folder::Folder;
pub(crate) use self::folder::{check_unused, socket_in_use};
use self::images::Images;
use self::peer::Peer;
use crate::host::cgroup::Cgroup;
use crate::host::preflight::check_rights;
use crate::host::{blocking, outcome};
use crate::{
    AttachSpec, Container, ContainerId, ContainerSpec, Credentials, DiskUsage, Exec, ExecOutput,
    ExecSpec, Exit, Image, MemoryAccount, PullProgress, Result, Runtime, Sandbox, SandboxId,
    SandboxSpec, Step, Usage,
};

/// Runs containers through an engine that speaks CRI v1.
pub struct Cri(Arc<Engine>);

struct Engine {
    client: Client,
    peer: Peer,
    folder: Folder,
    images: Images,
    /// The parent of this folder's pods.
    cgroup: Cgroup,
    /// Held to read while a sandbox or container starts.
    starts: RwLock<()>,
}

impl Cri {
    /// Says in one line why this process cannot run containers through `socket`. Changes nothing.
    pub async fn preflight(socket: &Path) -> Result<()> {
        check_rights()?;
        Peer::meet(&Client::new(socket)?).await.map(drop)
    }

    /// Takes over the sandboxes that were made from `folder`, which is made if need be.
    pub async fn open(folder: &Path, socket: &Path) -> Result<Self> {
        let client = Client::new(socket)?;
        let peer = Peer::meet(&client).await?;
        let folder = Folder::open(folder, socket)?;
        let engine = Engine {
            cgroup: Cgroup::root().step("find the machine's cgroups")?.child(folder.owner()),
            images: Images::new(client.clone(), folder.clone()),
            starts: RwLock::default(),
            client,
            peer,
            folder,
        };
        engine.clear_leftovers().await?;
        Ok(Self(Arc::new(engine)))
    }
}

#[async_trait]
impl Runtime for Cri {
    fn name(&self) -> &str {
        &self.0.peer.name
    }

    fn version(&self) -> &str {
        &self.0.peer.version
    }

    fn runs_network_plugins(&self) -> bool {
        true
    }

    async fn pull_image(
        &self,
        reference: &str,
        login: Option<&Credentials>,
        _: &PullProgress,
    ) -> Result<Image> {
        self.0.images.pull(reference, login).await
    }

    async fn image(&self, reference: &str, login: Option<&Credentials>) -> Result<Option<Image>> {
        self.0.images.find(reference, login).await
    }

    async fn remove_unused_images(&self, unused_for: Duration, bytes: u64) -> Result<u64> {
        self.0.images.remove_unused(unused_for, bytes).await
    }

    async fn create_sandbox(&self, spec: SandboxSpec) -> Result<Sandbox> {
        // It is finished even if the caller gives up, so that none is left without its limits.
        let engine = self.0.clone();
        outcome(tokio::spawn(async move { engine.create_sandbox(spec).await })).await
    }

    async fn sandboxes(&self) -> Result<Vec<Sandbox>> {
        self.0.sandboxes().await
    }

    async fn remove_sandbox(&self, id: &SandboxId) -> Result<()> {
        self.0.remove_sandbox(id).await
    }

    async fn connect(&self, sandbox: &SandboxId, address: SocketAddr) -> Result<TcpStream> {
        self.0.connect(sandbox, address).await
    }

    async fn sandbox_usage(&self, id: &SandboxId) -> Result<Usage> {
        let cgroup = self.0.cgroup_of(&self.0.sandbox(id).await?.spec.pod.uid);
        blocking(move || cgroup.usage()).await.step("read what the pod consumes")
    }

    async fn memory_account(&self, id: &SandboxId) -> Result<MemoryAccount> {
        let cgroup = self.0.cgroup_of(&self.0.sandbox(id).await?.spec.pod.uid);
        Ok(MemoryAccount(Some(cgroup.of_volumes())))
    }

    async fn start_container(&self, sandbox: &SandboxId, spec: ContainerSpec) -> Result<Container> {
        let (engine, sandbox) = (self.0.clone(), sandbox.clone());
        outcome(tokio::spawn(async move { engine.start_container(sandbox, spec).await })).await
    }

    async fn containers(&self) -> Result<Vec<Container>> {
        self.0.containers().await
    }

    async fn exec(&self, id: &ContainerId, spec: ExecSpec) -> Result<Exec> {
        self.0.exec(id, spec).await
    }

    async fn attach(&self, id: &ContainerId, spec: AttachSpec) -> Result<Exec> {
        self.0.attach(id, spec).await
    }

    async fn run(&self, id: &ContainerId, command: Vec<String>, most: usize) -> Result<ExecOutput> {
        self.0.run(id, command, most).await
    }

    async fn container_usage(&self, id: &ContainerId) -> Result<Usage> {
        self.0.container_usage(id).await
    }

    async fn disk_usage(&self, id: &ContainerId) -> Result<DiskUsage> {
        self.0.disk_usage(id).await
    }

    async fn wait_container(&self, id: &ContainerId) -> Result<Exit> {
        self.0.wait_container(id).await
    }

    async fn stop_container(&self, id: &ContainerId, grace: Duration) -> Result<Exit> {
        self.0.stop_container(id, grace).await
    }

    async fn remove_container(&self, id: &ContainerId) -> Result<()> {
        self.0.remove_container(id).await
    }

    async fn tend(&self) -> Result<()> {
        self.0.rotate_logs().await
    }

    async fn close(&self) {
        // The engine kills a container whose caller hangs up, though its command may have begun.
        std::mem::forget(self.0.starts.write().await);
    }

    async fn tear_down(&self) -> Result<()> {
        self.0.tear_down().await
    }
}
