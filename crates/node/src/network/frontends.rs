//! Which addresses and ports lead where. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::net::{Ipv4Addr, SocketAddrV4};

use serde::{Deserialize, Serialize};

use super::cluster::{API_SERVICE, Cluster, Endpoint, Port, Protocol, Slice};
use crate::pod::{Pod, Role};

/// How many endpoints one Service may put into a node's table, over all its ports. A single slice
/// could otherwise ask for more rules than `nft` ever finishes loading. Affinity costs a set each.
const MOST_TARGETS: usize = 4096;
const MOST_WITH_AFFINITY: usize = 512;

pub type Targets = BTreeSet<SocketAddrV4>;

/// One port of a Service.
#[derive(Clone, Debug, PartialEq)]
pub struct Frontend {
    pub protocol: Protocol,
    pub address: SocketAddrV4,
    pub node_port: Option<u16>,
    pub affinity_seconds: Option<u32>,
    pub internal_is_local: bool,
    pub external_is_local: bool,
    /// The endpoints in the whole cluster that take new connections.
    pub anywhere: Targets,
    /// Those that do for traffic that must stay on this node.
    pub local: Targets,
}

/// A port of the node that leads to one of its pods.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostPort {
    pub protocol: Protocol,
    /// Unspecified for all of the node's addresses.
    pub front: SocketAddrV4,
    pub target: SocketAddrV4,
}

/// The ports of all Services. The `relay` stands in for an API server that has no endpoint.
pub fn of(cluster: &Cluster, relay: Option<SocketAddrV4>) -> Vec<Frontend> {
    let mut slices = HashMap::<_, Vec<_>>::new();
    for (key, slice) in &cluster.slices {
        slices.entry(&slice.service).or_default().push((rank(cluster, key), slice));
    }
    let mut frontends = BTreeMap::new();
    for (key, service) in &cluster.services {
        let Some(address) = service.address.filter(|_| !service.has_other_proxy) else { continue };
        let mut slices = slices.remove(key).unwrap_or_default();
        slices.sort_by_key(|(rank, _)| *rank);
        let pools = Vec::from_iter(slices.iter().map(|(_, slice)| Pool::of(slice, cluster)));
        let offers = by_port(&pools);
        let most = service.affinity_seconds.map_or(MOST_TARGETS, |_| MOST_WITH_AFFINITY);
        for port in service.ports.iter().take(most) {
            let offers = offers.get(&port.key()).map_or(&[][..], Vec::as_slice);
            let share = (most / service.ports.len()).max(1);
            let mut anywhere = targets(offers, share, |pool| &pool.anywhere);
            if key == API_SERVICE && anywhere.is_empty() {
                anywhere.extend(relay);
            }
            let address = SocketAddrV4::new(address, port.number);
            frontends.entry((address, port.protocol)).or_insert(Frontend {
                protocol: port.protocol,
                address,
                node_port: port.node_port,
                affinity_seconds: service.affinity_seconds,
                internal_is_local: service.internal_is_local,
                external_is_local: service.external_is_local,
                anywhere,
                local: targets(offers, share, |pool| &pool.local),
            });
        }
    }
    frontends.into_values().collect()
}

/// A slice, sorted out once for all its ports. Going through its endpoints again for each port
/// would let one Service hold up every node's agent for minutes.
struct Pool<'a> {
    ports: &'a [Port],
    anywhere: Candidates,
    local: Candidates,
}

/// Addresses in the order in which this node takes them.
struct Candidates {
    ready: Vec<Ipv4Addr>,
    draining: Vec<Ipv4Addr>,
}

/// A pool, and the number at which it serves a Service's port.
type Offer<'a> = (&'a Pool<'a>, u16);

impl<'a> Pool<'a> {
    fn of(slice: &'a Slice, cluster: &Cluster) -> Self {
        let mut all = Vec::from_iter(&slice.endpoints);
        all.sort_by_cached_key(|endpoint| rank(cluster, endpoint.address));
        let candidates = |counts: fn(&Endpoint) -> bool| {
            let [ready, draining] = [true, false].map(|is_ready| {
                let alike = all.iter().filter(|it| it.is_ready == is_ready && counts(it));
                alike.map(|endpoint| endpoint.address).collect()
            });
            Candidates { ready, draining }
        };
        let (anywhere, local) = (candidates(|_| true), candidates(|it| it.is_local));
        Self { ports: &slice.ports, anywhere, local }
    }
}

/// Each node has another order, and always the same one.
fn rank(cluster: &Cluster, item: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((cluster.range, item))
}

fn by_port<'a>(pools: &'a [Pool<'a>]) -> BTreeMap<(&'a str, Protocol), Vec<Offer<'a>>> {
    let mut offers = BTreeMap::<_, Vec<_>>::new();
    for pool in pools {
        for port in pool.ports {
            offers.entry(port.key()).or_default().push((pool, port.number));
        }
    }
    offers
}

/// The first ready endpoints, or for want of any those that are terminating but still serve.
fn targets<'a>(
    offers: &[Offer<'a>],
    most: usize,
    among: fn(&'a Pool<'a>) -> &'a Candidates,
) -> Targets {
    let first = |list: fn(&Candidates) -> &[Ipv4Addr]| -> Targets {
        let all = offers.iter().flat_map(|&(pool, number)| {
            list(among(pool)).iter().map(move |address| SocketAddrV4::new(*address, number))
        });
        all.take(most).collect()
    };
    let ready = first(|it| &it.ready);
    if ready.is_empty() { first(|it| &it.draining) } else { ready }
}

impl Frontend {
    /// Where its cluster address leads.
    pub fn internal(&self) -> &Targets {
        if self.internal_is_local { &self.local } else { &self.anywhere }
    }
}

impl HostPort {
    /// Those of a pod that has this address.
    pub fn of(pod: &Pod, address: Ipv4Addr) -> Vec<Self> {
        let lasting = pod.containers().filter(|(role, _)| *role != Role::Init);
        let ports = lasting.flat_map(|(_, container)| container.ports.iter().flatten());
        let number = |number: i32| u16::try_from(number).ok().filter(|number| *number != 0);
        let read = ports.filter_map(|port| {
            let host = match port.host_ip.as_deref() {
                None | Some("") => Ipv4Addr::UNSPECIFIED,
                Some(text) => text.parse().ok()?,
            };
            Some(Self {
                protocol: Protocol::read(port.protocol.as_deref().unwrap_or_default())?,
                front: SocketAddrV4::new(host, number(port.host_port?)?),
                target: SocketAddrV4::new(address, number(port.container_port)?),
            })
        });
        read.collect()
    }
}
