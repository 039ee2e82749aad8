//! Makes the kernel's links, rules and routes follow the cluster.
//!
//! Nothing is changed before the cluster is known, and the table is only ever changed in one
//! transaction. So the pods notice nothing of an agent that restarts.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::warn;

use super::cluster::{Cluster, Peer};
use super::flows::Destinations;
use super::kernel::disturbances::Disturbances;
use super::kernel::routes::{self, Neighbour};
use super::kernel::{self, bridge, conntrack, nft};
use super::rules::{self, Site, Table};
use super::{Network, Subnet, Wiring, cni, follow, frontends};
use crate::agent::Agent;
use crate::backoff::Backoff;
use crate::machine::address;

/// The longest that changes are left to gather after a slow round.
const LONGEST_REST: Duration = Duration::from_secs(1);

struct Upkeep<'a> {
    agent: &'a Agent,
    network: &'a Network,
    own: Ipv4Addr,
    relay: Option<SocketAddrV4>,
    table_changes: Disturbances,
    /// What the disk and the kernel have. `None` stands for not knowing.
    remembered: Option<Cluster>,
    table: Option<Table>,
    routed: Option<(Subnet, Vec<Peer>)>,
    destinations: Destinations,
    /// The peers that this agent has put into the table, and has not taken out.
    admitted: Vec<Peer>,
}

pub(super) async fn run(agent: &Agent, relay: Option<SocketAddrV4>) -> Infallible {
    let network = &agent.network;
    let own = match agent.machine.address {
        IpAddr::V4(address) => address,
        IpAddr::V6(_) => Ipv4Addr::LOCALHOST,
    };
    let mut upkeep = Upkeep {
        agent,
        network,
        own,
        relay,
        table_changes: Disturbances::of_tables(),
        remembered: None,
        table: None,
        routed: None,
        destinations: Destinations::default(),
        admitted: Vec::new(),
    };
    let mut route_changes = Disturbances::of_routes();
    let (mut backoff, mut complaint) = (Backoff::default(), None);
    loop {
        let began = Instant::now();
        let outcome = upkeep.round().await;
        sleep(began.elapsed().min(LONGEST_REST)).await;
        let retry_in = match &outcome {
            Ok(()) => {
                backoff.clear();
                None
            }
            Err(_) => Some(backoff.next()),
        };
        let latest = outcome.err().map(|error| error.to_string());
        if let Some(latest) = latest.as_ref().filter(|_| latest != complaint) {
            warn!("{latest}");
        }
        complaint = latest;
        tokio::select! {
            () = network.changed.notified() => {}
            () = route_changes.next(|_| true) => upkeep.routed = None,
            () = upkeep.table_changes.next(Table::is_named_in) => upkeep.table = None,
            () = sleep(retry_in.unwrap_or_default()), if retry_in.is_some() => {}
        }
    }
}

impl Upkeep<'_> {
    /// A step that fails does not keep those from being taken that can do without it.
    async fn round(&mut self) -> io::Result<()> {
        let Self { network, own, .. } = *self;
        let cluster = network.cluster.read().clone();
        if !cluster.is_complete {
            return Ok(());
        }
        // First, so that an agent that starts without a server never sets the kernel back.
        let remembered = self.remember(&cluster).await;

        let range = cluster.range.filter(|_| network.wiring.uses_bridge());
        let peers = if range.is_some() { cluster.peers(own) } else { Vec::new() };
        let (subnet, mut neighbours) = self.survey(&cluster, &peers).await.map_err(|error| {
            io::Error::other(format!("the pod network cannot be set up: {error}"))
        })?;
        let (pods, host_ports) = network.attachments.lock().doors();
        let mut site = Site {
            frontends: frontends::of(&cluster, self.relay),
            host_ports,
            pods,
            range,
            peers,
            neighbours: neighbours.iter().map(|neighbour| neighbour.peer).collect(),
        };
        let filtered = self.filter(&site).await;
        if filtered.is_err() {
            self.admit_no_more(&mut site).await;
            neighbours.retain(|neighbour| site.peers.contains(&neighbour.peer));
        }
        self.admitted.clone_from(&site.peers);
        let routed = self.route(subnet, site.peers.clone(), neighbours).await;
        let announced = self.announce(Subnet { range: cluster.range, ..subnet }).await;
        let forgotten =
            if filtered.is_ok() { self.forget_stale_flows(&site).await } else { Ok(()) };
        let filtered = filtered.map_err(|error| {
            let lost = "Services, host ports and pods' traffic beyond this node";
            io::Error::other(format!("{lost} cannot be set up: {error}"))
        });
        filtered.and(routed).and(announced).and(forgotten).and(remembered)
    }

    async fn remember(&mut self, cluster: &Cluster) -> io::Result<()> {
        if self.remembered.as_ref() == Some(cluster) {
            return Ok(());
        }
        self.remembered = None;
        let (folder, cluster) = (self.network.folder.clone(), cluster.clone());
        let save = move || follow::remember(&folder, &cluster).map(|()| cluster);
        self.remembered = Some(self.network.kernel.work(save).await.map_err(|error| {
            io::Error::other(format!("cannot save what this node knows of Services: {error}"))
        })?);
        Ok(())
    }

    /// Sets the bridge up, and finds out which peers are near.
    async fn survey(
        &self,
        cluster: &Cluster,
        peers: &[Peer],
    ) -> io::Result<(Subnet, Vec<Neighbour>)> {
        let (own, range) = (self.own, cluster.range.filter(|_| self.network.wiring.uses_bridge()));
        let may_be_near =
            if self.agent.settings.network.always_tunnel { Vec::new() } else { peers.to_vec() };
        let survey = self.network.kernel.ask(async move |netlink| {
            let subnet = bridge::configure(netlink, range, own).await?;
            Ok((subnet, routes::neighbours(netlink, &may_be_near).await?))
        });
        survey.await
    }

    async fn filter(&mut self, site: &Site) -> io::Result<()> {
        let table = rules::of(site);
        let mut earlier = self.table.take();
        earlier.take_if(|_| self.table_changes.drain(Table::is_named_in));
        let script = table.script(earlier.as_ref());
        nft::apply(&script).await?;
        if !script.is_empty() {
            self.table_changes.drain(|_| false);
        }
        self.table = Some(table);
        kernel::switch_on("ip_forward")
    }

    /// For when the table cannot be changed as a whole, which too many Services can bring about.
    /// Nothing would keep strangers out of a new peer's tunnel, and departed peers must still go.
    async fn admit_no_more(&self, site: &mut Site) {
        site.peers.retain(|peer| self.admitted.contains(peer));
        site.neighbours.retain(|peer| self.admitted.contains(peer));
        // If this fails too, it is for the reason that is being reported.
        let _ = nft::apply(&rules::with_fewer_peers(site)).await;
        self.table_changes.drain(|_| false);
    }

    async fn route(
        &mut self,
        subnet: Subnet,
        peers: Vec<Peer>,
        neighbours: Vec<Neighbour>,
    ) -> io::Result<()> {
        let wanted = Some((subnet, peers.clone()));
        if self.routed == wanted {
            return Ok(());
        }
        let home = (self.own, subnet);
        let lay = self
            .network
            .kernel
            .ask(async move |netlink| routes::lay(netlink, home, &peers, &neighbours).await);
        lay.await?;
        self.routed = wanted;
        Ok(())
    }

    /// Lets pods start. Those with an address from an earlier range start again.
    async fn announce(&self, subnet: Subnet) -> io::Result<()> {
        let network = self.network;
        if *network.subnet.borrow() == Some(subnet) {
            return Ok(());
        }
        if let Some(range) = subnet.range.filter(|_| network.wiring.uses_bridge()) {
            if let Wiring::Engine { config_folder: Some(folder) } = &network.wiring {
                cni::offer_bridge(folder, range, subnet.mtu, &network.folder)?;
            }
            let stranded = network.attachments.lock().outside(range);
            for uid in stranded {
                self.agent.remove_sandboxes(&uid).await.map_err(io::Error::other)?;
            }
        }
        network.subnet.send_replace(Some(subnet));
        Ok(())
    }

    async fn forget_stale_flows(&mut self, site: &Site) -> io::Result<()> {
        let wanted = Destinations::of(&site.frontends, &site.host_ports);
        if wanted == self.destinations {
            return Ok(());
        }
        let (now, earlier) = (wanted.clone(), self.destinations.clone());
        let forget = move || {
            let own = address::present();
            conntrack::forget(|flow| now.is_stale(&earlier, flow, &own))
        };
        self.network.kernel.work(forget).await.map_err(|error| {
            io::Error::other(format!("cannot end UDP flows to endpoints that have left: {error}"))
        })?;
        self.destinations = wanted;
        Ok(())
    }
}
