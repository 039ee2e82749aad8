//! The engine that needs nothing installed.
//!
//! All that it knows of sandboxes and containers is in the data folder, so a restart has nothing
//! to rebuild.

mod attach;
mod containers;
mod engine;
mod exec;
mod sandboxes;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::net::TcpStream;

use crate::host::control::Order;
use crate::host::layout::{Claim, Layout, sandbox_file};
use crate::host::{blocking, namespaces, outcome};
use crate::{
    AttachSpec, Container, ContainerId, ContainerSpec, Credentials, DiskUsage, Exec, ExecSpec,
    Exit, Image, MemoryAccount, PullProgress, Result, Runtime, Sandbox, SandboxId, SandboxSpec,
    Step, Usage, cri, preflight, shim,
};
use engine::Engine;
use sandboxes::Record;

/// Runs containers through libcontainer, each under a [`shim`] of its own.
pub struct Builtin {
    engine: Arc<Engine>,
    _claim: Claim,
}

impl Builtin {
    /// Takes over `folder`, which is made if need be, and whatever still runs from it. An image
    /// with a layer that unpacks to more than `max_layer_bytes` is refused.
    pub async fn open(folder: &Path, shim: shim::Command, max_layer_bytes: u64) -> Result<Self> {
        cri::check_unused(folder)?;
        preflight()?;
        let (layout, claim) = Layout::open(folder)?;
        let engine = Engine::new(layout, shim, max_layer_bytes)?;
        engine.clear_leftovers().await?;
        Ok(Self { engine: Arc::new(engine), _claim: claim })
    }

    /// Finishes a change even if the caller gives up, so that none is left half made.
    async fn change<T, F>(&self, change: impl FnOnce(Arc<Engine>) -> F) -> T
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        outcome(tokio::spawn(change(self.engine.clone()))).await
    }
}

#[async_trait]
impl Runtime for Builtin {
    fn name(&self) -> &str {
        "bulkhead"
    }

    fn version(&self) -> &str {
        env!("CARGO_PKG_VERSION")
    }

    async fn pull_image(
        &self,
        reference: &str,
        login: Option<&Credentials>,
        progress: &PullProgress,
    ) -> Result<Image> {
        self.engine.images.pull(reference, login, progress).await
    }

    async fn image(&self, reference: &str, login: Option<&Credentials>) -> Result<Option<Image>> {
        self.engine.images.find(reference, login).await
    }

    async fn remove_unused_images(&self, unused_for: Duration, bytes: u64) -> Result<u64> {
        let engine = self.engine.clone();
        blocking(move || engine.images.remove_unused(unused_for, bytes, containers::images)).await
    }

    async fn create_sandbox(&self, spec: SandboxSpec) -> Result<Sandbox> {
        self.change(async move |engine| engine.create_sandbox(spec).await).await
    }

    async fn sandboxes(&self) -> Result<Vec<Sandbox>> {
        let layout = self.engine.layout.clone();
        blocking(move || Ok(Record::all(&layout)?.into_iter().map(Record::observed).collect()))
            .await
    }

    async fn remove_sandbox(&self, id: &SandboxId) -> Result<()> {
        let id = id.clone();
        self.change(async move |engine| engine.remove_sandbox(id).await).await
    }

    async fn connect(&self, sandbox: &SandboxId, address: SocketAddr) -> Result<TcpStream> {
        let Record { spec, folder, .. } = Record::find(&self.engine.layout, sandbox)?;
        let network = (!spec.host_network).then(|| folder.join(sandbox_file::NETWORK));
        let socket = blocking(move || namespaces::socket(network.as_deref(), address)).await;
        let socket = socket.step("enter the pod's network")?;
        socket.connect(address).await.step(format!("connect to {address}"))
    }

    async fn sandbox_usage(&self, id: &SandboxId) -> Result<Usage> {
        let cgroup = Record::find(&self.engine.layout, id)?.cgroup;
        blocking(move || cgroup.usage()).await.step("read what the pod consumes")
    }

    async fn memory_account(&self, id: &SandboxId) -> Result<MemoryAccount> {
        Ok(MemoryAccount(Some(Record::find(&self.engine.layout, id)?.cgroup.of_volumes())))
    }

    async fn start_container(&self, sandbox: &SandboxId, spec: ContainerSpec) -> Result<Container> {
        let sandbox = sandbox.clone();
        self.change(async move |engine| engine.start_container(sandbox, spec).await).await
    }

    async fn containers(&self) -> Result<Vec<Container>> {
        let layout = self.engine.layout.clone();
        blocking(move || containers::list(&layout)).await
    }

    async fn exec(&self, id: &ContainerId, spec: ExecSpec) -> Result<Exec> {
        exec::start(&containers::folder(&self.engine.layout, id)?, &spec).await
    }

    async fn attach(&self, id: &ContainerId, spec: AttachSpec) -> Result<Exec> {
        attach::start(&containers::folder(&self.engine.layout, id)?, spec).await
    }

    async fn container_usage(&self, id: &ContainerId) -> Result<Usage> {
        let folder = containers::folder(&self.engine.layout, id)?;
        blocking(move || containers::usage(&folder)).await
    }

    async fn disk_usage(&self, id: &ContainerId) -> Result<DiskUsage> {
        let folder = containers::folder(&self.engine.layout, id)?;
        blocking(move || containers::disk_usage(&folder)).await
    }

    async fn wait_container(&self, id: &ContainerId) -> Result<Exit> {
        containers::wait(containers::folder(&self.engine.layout, id)?).await
    }

    async fn stop_container(&self, id: &ContainerId, grace: Duration) -> Result<Exit> {
        let folder = containers::folder(&self.engine.layout, id)?;
        if !grace.is_zero() {
            containers::order(&folder, Order::Stop)?;
            if let Ok(exit) = tokio::time::timeout(grace, containers::wait(folder.clone())).await {
                return exit;
            }
        }
        containers::order(&folder, Order::Kill)?;
        containers::wait(folder).await
    }

    async fn remove_container(&self, id: &ContainerId) -> Result<()> {
        let Some(folder) = self.engine.layout.container(id) else { return Ok(()) };
        self.change(async move |engine| engine.remove_container(folder).await).await
    }

    async fn tear_down(&self) -> Result<()> {
        self.change(async move |engine| engine.tear_down().await).await
    }
}
