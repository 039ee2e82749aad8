//! The node's routes to Services and to its peers' pods.

use std::io;
use std::net::Ipv4Addr;

use futures::TryStreamExt;
use ipnet::Ipv4Net;
use objects::ranges::SERVICES;
use rtnetlink::RouteMessageBuilder;
use rtnetlink::packet_route::link::LinkFlags;
use rtnetlink::packet_route::route::{
    RouteAddress, RouteAttribute, RouteMessage, RouteProtocol, RouteScope,
};

use super::netlink::{Netlink, Step};
use super::tunnel;
use crate::folder::{absent_is_fine, try_all};
use crate::network::cluster::Peer;
use crate::network::{AGENT_ADDRESS, BRIDGE, Subnet, gateway};

/// Tells our routes from all others: `ip route show proto 98`.
const PROTOCOL: RouteProtocol = RouteProtocol::Other(98);
/// High, so that a route of the operator's to the same range neither collides nor loses.
const METRIC: u32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Route {
    to: Ipv4Net,
    via: Option<Ipv4Addr>,
    link: u32,
    source: Option<Ipv4Addr>,
}

/// A peer on one of the machine's own subnets.
#[derive(Clone, Copy, Debug)]
pub(in crate::network) struct Neighbour {
    pub(in crate::network) peer: Peer,
    link: u32,
}

/// The peers that can be handed a pod's packet as it is.
pub(in crate::network) async fn neighbours(
    netlink: &Netlink,
    peers: &[Peer],
) -> io::Result<Vec<Neighbour>> {
    let mut links = netlink.links().await?;
    // A VPN's link has no hardware addresses, and so cannot carry a packet through a next hop.
    links.retain(|link| link.flags.contains(LinkFlags::Up | LinkFlags::Broadcast));
    let mut subnets = netlink.addresses().await?;
    subnets.retain(|subnet| links.iter().any(|link| link.index == subnet.link));
    let nearby = |&peer: &Peer| {
        let subnet = subnets.iter().find(|subnet| subnet.own.contains(&peer.address))?;
        Some(Neighbour { peer, link: subnet.link })
    };
    Ok(peers.iter().filter_map(nearby).collect())
}

/// Routes to each of the `peers`, directly or through the tunnel, and to no other node.
pub(in crate::network) async fn lay(
    netlink: &Netlink,
    (own, subnet): (Ipv4Addr, Subnet),
    peers: &[Peer],
    neighbours: &[Neighbour],
) -> io::Result<()> {
    // Without a route a connection fails before any rule sees it, and a machine may have no default.
    let bridge = netlink.link(BRIDGE).await?.index;
    let mut wanted =
        vec![Route { to: SERVICES, via: None, link: bridge, source: Some(AGENT_ADDRESS) }];
    wanted.extend(neighbours.iter().map(|&Neighbour { peer, link }| Route {
        to: peer.range,
        via: Some(peer.address),
        link,
        source: None,
    }));
    let mut distant = peers.to_vec();
    distant.retain(|peer| neighbours.iter().all(|neighbour| neighbour.peer != *peer));
    // A neighbour may have a narrower subnet than this node, and send through the tunnel.
    let range = subnet.range.filter(|_| !peers.is_empty());
    let tunnel = tunnel::configure(netlink, own, Subnet { range, ..subnet }, &distant).await;
    if let Ok(Some(link)) = tunnel {
        wanted.extend(distant.iter().map(|peer| Route {
            to: peer.range,
            via: Some(gateway(peer.range)),
            link,
            source: range.map(gateway),
        }));
    }
    replace(netlink, &wanted).await.and(tunnel.map(drop))
}

/// Makes these our only routes. One that the kernel refuses does not keep the others out.
pub(super) async fn replace(netlink: &Netlink, wanted: &[Route]) -> io::Result<()> {
    let routes = netlink.0.route();
    let all = routes.get(RouteMessageBuilder::<Ipv4Addr>::new().build()).execute();
    let ours = all.try_filter(|route| std::future::ready(route.header.protocol == PROTOCOL));
    let mut present = Vec::new();
    let mut outcomes = Vec::new();
    for message in ours.try_collect::<Vec<_>>().await.step("list routes")? {
        match Route::read(&message).filter(|route| wanted.contains(route)) {
            Some(route) => present.push(route),
            None => {
                let removed = routes.del(message).execute().await.step("remove a route");
                outcomes.push(absent_is_fine(removed));
            }
        }
    }
    for route in wanted.iter().filter(|route| !present.contains(route)) {
        let added = routes.add(route.message()).execute().await;
        outcomes.push(added.step(&format!("add the route to {}", route.to)));
    }
    try_all(outcomes.into_iter())
}

impl Route {
    /// A pod's route for everything.
    pub(super) fn default_via(gateway: Ipv4Addr, link: u32) -> Self {
        Self { to: Ipv4Net::default(), via: Some(gateway), link, source: None }
    }

    fn read(message: &RouteMessage) -> Option<Self> {
        let (mut to, mut via, mut link, mut source) = (None, None, None, None);
        for attribute in &message.attributes {
            match attribute {
                RouteAttribute::Destination(RouteAddress::Inet(address)) => to = Some(*address),
                RouteAttribute::Gateway(RouteAddress::Inet(address)) => via = Some(*address),
                RouteAttribute::PrefSource(RouteAddress::Inet(address)) => source = Some(*address),
                RouteAttribute::Oif(index) => link = Some(*index),
                _ => {}
            }
        }
        let to = Ipv4Net::new(to?, message.header.destination_prefix_length).ok()?;
        Some(Self { to, via, link: link?, source })
    }

    fn message(self) -> RouteMessage {
        let route = RouteMessageBuilder::<Ipv4Addr>::new()
            .destination_prefix(self.to.network(), self.to.prefix_len())
            .output_interface(self.link)
            .protocol(PROTOCOL)
            .priority(METRIC);
        let route = match self.via {
            Some(gateway) => route.gateway(gateway).onlink(),
            None => route.scope(RouteScope::Link),
        };
        self.source.into_iter().fold(route, |route, source| route.pref_source(source)).build()
    }
}
