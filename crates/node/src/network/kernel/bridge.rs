//! The node's bridge. Its alias names the data folder of the agent that has the machine's network.

use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::path::Path;

use ipnet::Ipv4Net;
use rtnetlink::packet_route::link::LinkFlags;
use rtnetlink::{LinkBridge, LinkUnspec};

use super::netlink::{Link, Netlink};
use super::{hardware_address, routes, switch_on, tunnel};
use crate::folder::{LOCK, absent_is_fine};
use crate::network::{AGENT_ADDRESS, BRIDGE, Subnet, TUNNEL, gateway};

const LONGEST_ALIAS: usize = 255;
const USUAL_MTU: u32 = 1500;

/// Makes the bridge, or takes over the one that this or a departed agent has left.
pub(in crate::network) async fn claim(netlink: &Netlink, data_folder: &Path) -> io::Result<()> {
    let alias = alias_for(data_folder);
    let new = LinkBridge::new(BRIDGE).address(hardware_address(AGENT_ADDRESS).into()).build();
    match netlink.add_link(new, &format!("the bridge {BRIDGE}")).await {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let bridge = netlink.link(BRIDGE).await?;
    if bridge.alias != alias && is_in_use(netlink, &bridge).await? {
        let other = &bridge.alias;
        return Err(io::Error::other(format!(
            "the node in {other:?} has this machine's; stop that with Ctrl-C, and restart this one"
        )));
    }
    netlink.change_link(LinkUnspec::new_with_index(bridge.index).alias(alias).up().build()).await?;
    // DNS needs its address at once. What an earlier agent added stays until more is known.
    if netlink.addresses().await?.iter().all(|address| address.own.addr() != AGENT_ADDRESS) {
        netlink.set_addresses(bridge.index, &[AGENT_ADDRESS.into()]).await?;
    }
    Ok(())
}

/// Whether the bridge names this data folder. `None` if there is no bridge.
pub(in crate::network) async fn is_marked(
    netlink: &Netlink,
    data_folder: &Path,
) -> io::Result<Option<bool>> {
    let bridge = absent_is_fine(netlink.link(BRIDGE).await.map(Some))?;
    Ok(bridge.map(|bridge| bridge.alias == alias_for(data_folder)))
}

fn alias_for(data_folder: &Path) -> String {
    let folder = data_folder.to_string_lossy();
    folder[..folder.floor_char_boundary(LONGEST_ALIAS)].to_owned()
}

async fn is_in_use(netlink: &Netlink, bridge: &Link) -> io::Result<bool> {
    let lock = File::open(Path::new(&bridge.alias).join(LOCK));
    let has_agent = lock.is_ok_and(|lock| lock.try_lock_shared().is_err());
    Ok(has_agent || netlink.links().await?.iter().any(|it| it.controller == Some(bridge.index)))
}

/// Makes the bridge the gateway of `range`, and returns the MTU for pods on a node at `own`.
pub(in crate::network) async fn configure(
    netlink: &Netlink,
    range: Option<Ipv4Net>,
    own: Ipv4Addr,
) -> io::Result<Subnet> {
    let (links, addresses) = (netlink.links().await?, netlink.addresses().await?);
    let uplink = addresses.iter().find(|address| address.own.addr() == own);
    let uplink = uplink.and_then(|address| links.iter().find(|link| link.index == address.link));
    let uplink = uplink.filter(|link| !link.flags.contains(LinkFlags::Loopback));
    let mtu = uplink.map_or(USUAL_MTU, |link| link.mtu).saturating_sub(tunnel::OVERHEAD);

    let mut wanted = vec![AGENT_ADDRESS.into()];
    if let Some(range) = range {
        wanted.push(Ipv4Net::new_assert(gateway(range), range.prefix_len()));
        switch_on(&format!("conf/{BRIDGE}/forwarding"))?;
    }
    netlink.set_addresses(netlink.link(BRIDGE).await?.index, &wanted).await?;
    Ok(Subnet { range, mtu })
}

/// Removes the routes, the tunnel, and the bridge with any link that is still on it.
pub(in crate::network) async fn remove_all(netlink: &Netlink) -> io::Result<()> {
    routes::replace(netlink, &[]).await?;
    let links = netlink.links().await?;
    if let Some(bridge) = links.iter().find(|link| link.name == BRIDGE) {
        for port in links.iter().filter(|link| link.controller == Some(bridge.index)) {
            netlink.remove_link(&port.name).await?;
        }
    }
    netlink.remove_link(TUNNEL).await?;
    netlink.remove_link(BRIDGE).await
}
