//! What the agent asks of a container engine.

mod container;
mod error;
mod exec;
mod image;
mod sandbox;
mod security;
mod usage;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use async_trait::async_trait;
use tokio::net::TcpStream;

pub use crate::host::account::MemoryAccount;
pub use container::*;
pub use error::*;
pub use exec::*;
pub use image::*;
pub use sandbox::*;
pub use security::*;
pub use usage::*;

/// The caller's own notes on a sandbox or container, handed back unchanged after a restart.
///
/// They rest on disk, so they must hold no secret.
pub type Labels = BTreeMap<String, String>;

/// A container engine. Its sandboxes and containers outlive this value and this process.
///
/// Every call may be cancelled by dropping its future. What a cancelled call has made shows up in
/// the lists, or is cleared away by the engine.
#[async_trait]
pub trait Runtime: Send + Sync + 'static {
    /// The engine's name, which is the scheme of container ids in a pod's status.
    fn name(&self) -> &str;

    /// The engine's version.
    fn version(&self) -> &str;

    /// Whether the engine connects sandboxes by itself: see [`SandboxNetwork::Connected`].
    fn runs_network_plugins(&self) -> bool {
        false
    }

    /// Asks the registry what `reference` means now, and fetches whatever is not cached.
    async fn pull_image(
        &self,
        reference: &str,
        credentials: Option<&Credentials>,
        progress: &PullProgress,
    ) -> Result<Image>;

    /// The cached image, if there is one that this caller may use without asking the registry.
    ///
    /// An image that needed credentials is `None` to a caller who lacks accepted ones.
    async fn image(
        &self,
        reference: &str,
        credentials: Option<&Credentials>,
    ) -> Result<Option<Image>>;

    /// Removes images that have not been used for `unused_for`, the longest unused first, until
    /// `bytes` are freed, and returns how many were. The image of a container, running or ended,
    /// stays, and so does one that is being pulled.
    async fn remove_unused_images(&self, unused_for: Duration, bytes: u64) -> Result<u64>;

    /// Makes the namespaces that the containers of one pod share.
    async fn create_sandbox(&self, spec: SandboxSpec) -> Result<Sandbox>;

    /// Every sandbox, including those made before a restart.
    async fn sandboxes(&self) -> Result<Vec<Sandbox>>;

    /// Kills and removes a sandbox's containers, then the sandbox. An unknown one is no error.
    async fn remove_sandbox(&self, id: &SandboxId) -> Result<()>;

    /// Opens a connection from inside a sandbox's network.
    async fn connect(&self, sandbox: &SandboxId, address: SocketAddr) -> Result<TcpStream>;

    /// What a sandbox's containers and its [`MemoryAccount`] consume together.
    async fn sandbox_usage(&self, id: &SandboxId) -> Result<Usage>;

    /// A means to charge files in memory to a sandbox.
    async fn memory_account(&self, id: &SandboxId) -> Result<MemoryAccount>;

    /// Creates a container and runs its command. After an error no container is left.
    async fn start_container(&self, sandbox: &SandboxId, spec: ContainerSpec) -> Result<Container>;

    /// Every container, running or ended, including those started before a restart.
    async fn containers(&self) -> Result<Vec<Container>>;

    /// Starts one more command in a container. One that has ended is [`Error::NotFound`].
    async fn exec(&self, id: &ContainerId, spec: ExecSpec) -> Result<Exec>;

    /// Runs a command with no input to its end, and keeps at most `max_bytes` of its output.
    /// Cancelling this kills the command.
    async fn run(
        &self,
        id: &ContainerId,
        command: Vec<String>,
        max_bytes: usize,
    ) -> Result<ExecOutput> {
        self.exec(id, ExecSpec::new(command)).await?.output(max_bytes).await
    }

    /// Joins a container's own command, from now on. Dropping the result ends nothing but an input
    /// that is [`Console::stdin_once`]; the end of any other input detaches. Waiting gives 0.
    async fn attach(&self, id: &ContainerId, spec: AttachSpec) -> Result<Exec>;

    /// What a container consumes. One that has ended is [`Error::NotFound`].
    async fn container_usage(&self, id: &ContainerId) -> Result<Usage>;

    /// What a container has written outside its volumes. This visits every such file.
    async fn disk_usage(&self, id: &ContainerId) -> Result<DiskUsage>;

    /// Waits until a container has ended and its log is complete.
    async fn wait_container(&self, id: &ContainerId) -> Result<Exit>;

    /// Sends the image's stop signal, kills the container after `grace`, and waits for its end.
    async fn stop_container(&self, id: &ContainerId, grace: Duration) -> Result<Exit>;

    /// Kills a container and forgets it; its log files stay. An unknown one is no error.
    async fn remove_container(&self, id: &ContainerId) -> Result<()>;

    /// Does what the engine needs done every few seconds. An error says that it cannot run pods.
    async fn tend(&self) -> Result<()> {
        Ok(())
    }

    /// Removes every sandbox, leaving no process, mount, link or cgroup. Cached images stay.
    async fn tear_down(&self) -> Result<()>;
}
