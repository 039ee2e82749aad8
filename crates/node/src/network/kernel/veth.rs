//! The cable between a pod and the bridge.

use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Once;

use rtnetlink::packet_route::link::{InfoData, InfoVeth};
use rtnetlink::packet_route::neighbour::{NeighbourFlags, NeighbourState};
use rtnetlink::{LinkBridgePort, LinkUnspec, LinkVeth};
use tracing::warn;

use super::netlink::{self, Netlink, Step};
use super::routes::{self, Route};
use super::{hardware_address, source_filter};
use crate::network::BRIDGE;

/// The pod's end.
pub(in crate::network) const POD_LINK: &str = "eth0";

/// The node's end. It is named for the address, so the kernel refuses to give one out twice.
fn name(address: Ipv4Addr) -> String {
    format!("bh{:08x}", address.to_bits())
}

pub(in crate::network) async fn exists(netlink: &Netlink, address: Ipv4Addr) -> bool {
    netlink.link(&name(address)).await.is_ok()
}

pub(in crate::network) async fn add(
    netlink: &Netlink,
    namespace: &Path,
    (address, gateway): (Ipv4Addr, Ipv4Addr),
    mtu: u32,
) -> io::Result<()> {
    let (namespace, name) = (File::open(namespace)?, name(address));
    let inner = LinkUnspec::new_with_name(POD_LINK).setns_by_fd(namespace.as_raw_fd()).mtu(mtu);
    let inner = InfoVeth::Peer(inner.address(hardware_address(address).into()).build());
    let pair = LinkVeth::new(&name, POD_LINK).set_info_data(InfoData::Veth(inner)).mtu(mtu);
    let pair = pair.controller(netlink.link(BRIDGE).await?.index);
    netlink.add_link(pair.up().build(), "the pod's link").await?;

    let outer = netlink.link(&name).await?.index;
    // A bridge sends every pod the frames for one that it has forgotten, or that has gone. So it
    // is told where this one is, and to send it nothing else. The pod may be led to itself.
    let entry = netlink.0.neighbours().add_bridge(outer, &hardware_address(address));
    let entry = entry.flags(NeighbourFlags::Controller).state(NeighbourState::Noarp);
    entry.replace().execute().await.step("tell the bridge of the pod")?;
    let port = LinkBridgePort::new(outer).hairpin(true).flood(false).build();
    netlink.0.link().set_port(port).execute().await.step("configure the pod's link")?;
    if let Err(error) = source_filter::add(netlink, outer, address).await {
        static SAID: Once = Once::new();
        SAID.call_once(|| warn!("pods with NET_RAW can forge their addresses: {error}"));
    }

    // The pod has no subnet, so all its packets pass the node, which undoes a Service's translation.
    netlink::session(Some(&namespace), async |inside| {
        let link = inside.link(POD_LINK).await?.index;
        inside.change_link(LinkUnspec::new_with_index(link).up().build()).await?;
        inside.set_addresses(link, &[address.into()]).await?;
        routes::replace(inside, &[Route::default_via(gateway, link)]).await
    })
    .await
}

pub(in crate::network) async fn remove(netlink: &Netlink, address: Ipv4Addr) -> io::Result<()> {
    netlink.remove_link(&name(address)).await
}
