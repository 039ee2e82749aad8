use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Labels, Resources};

/// Names a sandbox. Chosen by the engine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SandboxId(pub String);

impl fmt::Display for SandboxId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The pod that a sandbox is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodIdentity {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// What the containers of one pod share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SandboxSpec {
    pub pod: PodIdentity,
    pub labels: Labels,
    /// At most 64 bytes. Empty keeps the host's name.
    pub hostname: String,
    /// Use the host's network, not a namespace of its own.
    pub host_network: bool,
    /// See the host's processes. Otherwise each container sees its own alone.
    pub host_pid: bool,
    /// Share the host's System V objects and `/dev/shm`.
    pub host_ipc: bool,
    /// The containers see one another's processes.
    pub share_processes: bool,
    /// The pod's users and groups, root included, stand for ids that nothing else on the node has.
    /// Its volumes still hold the ids that the pod sees.
    pub own_users: bool,
    /// Kernel settings of the pod's own namespaces, by name and value.
    pub sysctls: Vec<(String, String)>,
    /// Some container of it is privileged.
    #[serde(default)]
    pub privileged: bool,
    /// The folder that its containers' logs are in, or under.
    #[serde(default)]
    pub log_folder: PathBuf,
    /// For its containers and the memory of its volumes together.
    pub resources: Resources,
}

/// A sandbox as it is now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sandbox {
    pub id: SandboxId,
    pub spec: SandboxSpec,
    pub created_at: Timestamp,
    /// False once its namespaces are gone, as after a reboot: remove it and make another.
    pub ready: bool,
    pub network: SandboxNetwork,
}

/// What the engine has done about a sandbox's network.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SandboxNetwork {
    /// The sandbox uses the host's.
    Host,
    /// The namespace at this path has only loopback, and the caller may add to it.
    Namespace(PathBuf),
    /// The engine has run its own network plugins, which gave this address.
    Connected(Option<IpAddr>),
}
