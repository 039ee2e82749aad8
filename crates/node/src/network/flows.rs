//! Which UDP flows the kernel must forget. No I/O.
//!
//! Rules see only a flow's first packet, and a UDP flow lasts for as long as its client sends. So
//! it would go on to an endpoint that has left, or to none although there now is one.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4};

use objects::ranges;

use super::cluster::Protocol;
use super::frontends::{Frontend, HostPort, Targets};

/// A flow as the kernel tracks it.
#[derive(Clone, Copy, Debug)]
pub struct Flow {
    pub sent_to: SocketAddrV4,
    pub answered_by: SocketAddrV4,
}

/// Where each UDP frontend leads. A port of the node has the unspecified address.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Destinations(BTreeMap<SocketAddrV4, Targets>);

impl Destinations {
    pub fn of(frontends: &[Frontend], host_ports: &[HostPort]) -> Self {
        let mut all = BTreeMap::<_, Targets>::new();
        for frontend in frontends.iter().filter(|it| it.protocol == Protocol::Udp) {
            all.insert(frontend.address, frontend.internal().clone());
            if let Some(port) = frontend.node_port {
                all.entry(on_node(port)).or_default().extend(&frontend.anywhere | &frontend.local);
            }
        }
        for port in host_ports.iter().filter(|it| it.protocol == Protocol::Udp) {
            all.entry(on_node(port.front.port())).or_default().insert(port.target);
        }
        Self(all)
    }

    /// Whether a flow leads elsewhere than it now would, on a node with the addresses `own`.
    pub fn is_stale(&self, earlier: &Self, flow: Flow, own: &[Ipv4Addr]) -> bool {
        let front = match flow.sent_to.ip() {
            address if ranges::SERVICES.contains(address) => flow.sent_to,
            address if own.contains(address) => on_node(flow.sent_to.port()),
            _ => return false,
        };
        match self.0.get(&front) {
            Some(targets) => !targets.contains(&flow.answered_by),
            None => earlier.0.contains_key(&front),
        }
    }
}

fn on_node(port: u16) -> SocketAddrV4 {
    SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, port)
}
