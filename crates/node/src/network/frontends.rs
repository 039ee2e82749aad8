//! Which addresses and ports lead where. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::{Ipv4Addr, SocketAddrV4};

use serde::{Deserialize, Serialize};

use super::cluster::{API_SERVICE, Cluster, Endpoint, Port, Protocol, Slice};
use crate::pod::{Pod, Role};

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
    for slice in cluster.slices.values() {
        slices.entry(&slice.service).or_default().push(slice);
    }
    let mut frontends = BTreeMap::new();
    for (key, service) in &cluster.services {
        let Some(address) = service.address.filter(|_| !service.has_other_proxy) else { continue };
        let slices = slices.get(key).map_or(&[][..], Vec::as_slice);
        for port in &service.ports {
            let mut anywhere = targets(slices, port, |_| true);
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
                local: targets(slices, port, |endpoint| endpoint.is_local),
            });
        }
    }
    frontends.into_values().collect()
}

/// The ready endpoints, or for want of any those that are terminating but still serve.
fn targets(slices: &[&Slice], port: &Port, counts: impl Fn(&Endpoint) -> bool) -> Targets {
    let (mut ready, mut draining) = (Targets::new(), Targets::new());
    for slice in slices {
        let Some(number) = slice.port_for(port) else { continue };
        for endpoint in slice.endpoints.iter().filter(|endpoint| counts(endpoint)) {
            let targets = if endpoint.is_ready { &mut ready } else { &mut draining };
            targets.insert(SocketAddrV4::new(endpoint.address, number));
        }
    }
    if ready.is_empty() { draining } else { ready }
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
