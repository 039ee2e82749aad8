//! The pods' network: addresses, routes to other nodes, Services and DNS.
//!
//! - `follow` keeps [`cluster`], the little that a node knows of Services and of its peers.
//! - From that follow, without I/O, the [`frontends`], the [`rules`] of the nftables table, the
//!   stale UDP [`flows`] and the answers of [`dns`].
//! - `upkeep` puts them into the `kernel`, where they stay while no agent runs.
//! - `attachments` connects each pod, to the bridge or through [`cni`] plugins.
//! - `relay` lets pods reach a server that listens on loopback.
//! - `removal` takes it all away after the agent has ended.

mod attachments;
mod callers;
pub mod cluster;
pub mod cni;
pub mod dns;
mod flags;
pub mod flows;
mod follow;
pub mod frontends;
mod kernel;
mod program;
mod relay;
mod removal;
pub mod rules;
mod upkeep;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use ipnet::Ipv4Net;
use parking_lot::{Mutex, RwLock};
use runtime::Runtime;
use tokio::sync::{Notify, watch};
use tracing::warn;

use self::attachments::Attachments;
use self::cluster::Cluster;
pub use self::flags::Flags;
use self::kernel::{Kernel, bridge, nft};
use crate::agent::Agent;
use crate::folder::DataFolder;
use crate::pod::Pod;

/// Where the pods of every node find their own agent, and so their name server.
pub const AGENT_ADDRESS: Ipv4Addr = Ipv4Addr::new(169, 254, 96, 10);

/// The link that pods are connected to.
pub const BRIDGE: &str = "bulkhead0";
/// The link to nodes on other subnets, and its UDP port.
pub const TUNNEL: &str = "bulkhead-vx";
pub const TUNNEL_PORT: u16 = 4789;
/// Tells our encapsulated packets from those of other VXLAN networks on the same port.
const TUNNEL_ID: u32 = 0x62_6b_68;

/// How long a pod waits for the network before it says so.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Network {
    wiring: Wiring,
    /// False if another agent has this machine's network, or the kernel lacks bridges.
    is_ours: bool,
    folder: PathBuf,
    kernel: Kernel,
    cluster: RwLock<Cluster>,
    attachments: Mutex<Attachments>,
    /// Tells `upkeep` that the cluster or the attachments have changed.
    changed: Notify,
    /// `None` until the kernel has been set up once.
    subnet: watch::Sender<Option<Subnet>>,
}

/// Who connects a pod.
enum Wiring {
    Bridge,
    Plugins(cni::Plugins),
    /// The container engine's plugins, which use the bridge if they have a folder to be told in.
    Engine {
        config_folder: Option<PathBuf>,
    },
}

/// What this node's pods are connected to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subnet {
    /// `None` until the node has been given one.
    pub range: Option<Ipv4Net>,
    pub mtu: u32,
}

/// The node's own address in its pod range.
fn gateway(range: Ipv4Net) -> Ipv4Addr {
    Ipv4Addr::from_bits(range.network().to_bits() + 1)
}

impl Wiring {
    /// Whether routes and masquerading are the agent's job.
    fn uses_bridge(&self) -> bool {
        matches!(self, Self::Bridge | Self::Engine { config_folder: Some(_) })
    }
}

impl Network {
    /// Claims the machine's network, and finds the pods that an earlier agent connected.
    pub(crate) async fn open(
        flags: &Flags,
        data: &DataFolder,
        runtime: &dyn Runtime,
    ) -> Result<Self, crate::Error> {
        let Flags { cni_conf_dir, cni_bin_dir, write_cni_config, .. } = flags.clone();
        let wiring = match (runtime.runs_network_plugins(), cni_conf_dir, write_cni_config) {
            (true, None, config_folder) => Wiring::Engine { config_folder },
            (true, Some(_), _) => {
                let advice = "--cni-conf-dir is for the built-in runtime: this one runs its own";
                return Err(crate::Error::Flags(advice));
            }
            (false, _, Some(_)) => {
                return Err(crate::Error::Flags("--write-cni-config needs --cri-endpoint"));
            }
            (false, Some(config), _) => Wiring::Plugins(cni::Plugins::new(config, cni_bin_dir)),
            (false, None, _) => Wiring::Bridge,
        };
        let (kernel, owner) = (Kernel::default(), data.path().to_owned());
        let claim = kernel.ask(async move |netlink| bridge::claim(netlink, &owner).await).await;
        if let Err(error) = &claim {
            warn!("this node has no pod network, Services or cluster DNS: {error}");
        }
        let folder = data.path().join("network");
        Ok(Self {
            wiring,
            is_ours: claim.is_ok(),
            kernel,
            cluster: RwLock::new(follow::recall(&folder)),
            attachments: Mutex::new(Attachments::load(&folder)),
            changed: Notify::new(),
            subnet: watch::Sender::new(None),
            folder,
        })
    }

    /// Waits until a pod that starts would find its network and the Services in place.
    pub(crate) async fn await_ready(&self, pod: &Pod) -> Result<(), &'static str> {
        if !self.is_ours {
            return Ok(());
        }
        let needs_range = self.wiring.uses_bridge() && !pod.is_on_host_network();
        let suffices =
            |it: &Option<Subnet>| it.is_some_and(|it| it.range.is_some() || !needs_range);
        let _ = tokio::time::timeout(PATIENCE, self.subnet.subscribe().wait_for(suffices)).await;
        match *self.subnet.borrow() {
            None if needs_range => Err("the node's network is not set up yet: see the agent's log"),
            Some(Subnet { range: None, .. }) if needs_range => {
                Err("the node has no IPv4 range for pods: its Node needs a spec.podCIDR")
            }
            _ => Ok(()),
        }
    }

    /// The address of the cluster's name server, if this node has one.
    pub(crate) fn name_server(&self) -> Option<Ipv4Addr> {
        self.is_ours.then_some(AGENT_ADDRESS)
    }

    /// The environment variables that tell a pod of Services.
    pub(crate) fn service_variables(&self, pod: &Pod) -> BTreeMap<String, String> {
        let namespace = (pod.spec.enable_service_links != Some(false)).then(|| pod.namespace());
        self.cluster.read().variables(namespace)
    }

    /// Removes the table, the routes and the links. The pods have been disconnected.
    pub(crate) async fn tear_down(&self) -> io::Result<()> {
        self.kernel.settled().await;
        if !self.is_ours {
            return Ok(());
        }
        let config = match &self.wiring {
            Wiring::Engine { config_folder: Some(folder) } => cni::withdraw_bridge(folder),
            _ => Ok(()),
        };
        let links = self.kernel.ask(bridge::remove_all).await;
        nft::remove().await.and(links).and(config)
    }
}

/// Keeps the network as the cluster wants it, and serves the pods.
pub(crate) async fn run(agent: &Agent) -> Infallible {
    let network = &agent.network;
    if !network.is_ours {
        return std::future::pending().await;
    }
    let relay = relay::Relay::bind();
    tokio::select! {
        never = follow::run(agent) => never,
        never = upkeep::run(agent, relay.address()) => never,
        never = dns::serve(network, &agent.settings.network) => never,
        never = relay.serve(agent) => never,
    }
}
