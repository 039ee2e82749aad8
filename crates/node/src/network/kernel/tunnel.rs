//! The VXLAN link to peers on other subnets. It learns nothing from packets.

use std::io;
use std::net::Ipv4Addr;

use futures::TryStreamExt;
use rtnetlink::packet_route::AddressFamily;
use rtnetlink::packet_route::neighbour::{NeighbourAttribute, NeighbourFlags, NeighbourState};
use rtnetlink::{LinkUnspec, LinkVxlan};

use super::hardware_address;
use super::netlink::{Netlink, Step};
use crate::folder::absent_is_fine;
use crate::network::cluster::Peer;
use crate::network::{Subnet, TUNNEL, TUNNEL_ID, TUNNEL_PORT, gateway};

/// The bytes that encapsulation adds to a packet.
pub(super) const OVERHEAD: u32 = 50;

/// Returns the index of a tunnel from `own` to these `peers`. Without a range there is none.
pub(super) async fn configure(
    netlink: &Netlink,
    own: Ipv4Addr,
    Subnet { range, mtu }: Subnet,
    peers: &[Peer],
) -> io::Result<Option<u32>> {
    let Some(range) = range else { return netlink.remove_link(TUNNEL).await.map(|()| None) };
    let alias = format!("{range} at {own}, MTU {mtu}");
    let link = match netlink.link(TUNNEL).await {
        Ok(link) if link.alias == alias => link.index,
        _ => {
            netlink.remove_link(TUNNEL).await?;
            let new =
                LinkVxlan::new(TUNNEL, TUNNEL_ID).port(TUNNEL_PORT).local(own).learning(false);
            let new = new.mtu(mtu).address(hardware_address(gateway(range)).into());
            netlink.add_link(new.build(), "the VXLAN link").await?;
            let link = netlink.link(TUNNEL).await?.index;
            netlink.change_link(LinkUnspec::new_with_index(link).up().alias(alias).build()).await?;
            link
        }
    };
    netlink.set_addresses(link, &[gateway(range).into()]).await?;
    forget_all_but(netlink, link, peers).await?;
    let table = netlink.0.neighbours();
    for peer in peers {
        let (next_hop, hardware) = (gateway(peer.range), hardware_address(gateway(peer.range)));
        let inner = table.add(link, next_hop.into()).link_layer_address(&hardware);
        inner.replace().execute().await.step("add a peer to the tunnel")?;
        let outer = table.add_bridge(link, &hardware).destination(peer.address.into());
        let outer = outer.flags(NeighbourFlags::Own).replace();
        outer.execute().await.step("add a peer to the tunnel")?;
    }
    Ok(Some(link))
}

async fn forget_all_but(netlink: &Netlink, link: u32, peers: &[Peer]) -> io::Result<()> {
    let wanted: Vec<_> = peers.iter().map(|peer| hardware_address(gateway(peer.range))).collect();
    let is_departed = |attribute: &NeighbourAttribute| match attribute {
        NeighbourAttribute::LinkLayerAddress(address) => wanted.iter().all(|it| it != &address[..]),
        _ => false,
    };
    let table = netlink.0.neighbours();
    for family in [AddressFamily::Inet, AddressFamily::Bridge] {
        let all = table.get().set_address_family(family).execute().try_collect::<Vec<_>>();
        for entry in all.await.step("list the tunnel's peers")? {
            if (entry.header.ifindex, entry.header.state) == (link, NeighbourState::Permanent)
                && entry.attributes.iter().any(is_departed)
            {
                absent_is_fine(table.del(entry).execute().await.step("remove a peer"))?;
            }
        }
    }
    Ok(())
}
