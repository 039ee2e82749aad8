//! The node's one nftables table. No I/O.
//!
//! Everything that goes into it is an address, a number or a constant: no name of any object.

mod pods;
mod services;
mod table;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

pub use self::table::Table;
use super::cluster::Peer;
use super::frontends::{Frontend, HostPort};

/// Marks a packet for masquerading, with the bit that kube-proxy uses for the same.
const MARK: &str = "meta mark set meta mark | 0x4000";
const MASQUERADE_MARKED: &str =
    "meta mark & 0x4000 != 0 meta mark set meta mark ^ 0x4000 masquerade fully-random";

/// What the table is made from.
#[derive(Clone, Debug, Default)]
pub struct Site {
    pub frontends: Vec<Frontend>,
    pub host_ports: Vec<HostPort>,
    /// The addresses of the node's pods.
    pub pods: BTreeSet<Ipv4Addr>,
    /// Their range, if they are on the bridge.
    pub range: Option<Ipv4Net>,
    pub peers: Vec<Peer>,
    /// Those of the peers that are reached without the tunnel.
    pub neighbours: Vec<Peer>,
}

/// The table for a node.
pub fn of(site: &Site) -> Table {
    let mut table = Table::default();
    table.hook("arriving", "nat hook prerouting priority -100");
    table.hook("sending", "nat hook output priority -100");
    table.hook("leaving", "nat hook postrouting priority 100");
    table.rule("leaving", r#"oifname "lo" return"#);
    table.rule("leaving", MASQUERADE_MARKED);
    if let Some(range) = site.range {
        pods::add(&mut table, range, site);
    }
    services::add(&mut table, site);
    table
}

/// The script that leaves the kernel's table with no other peers than the site's, which it must
/// have already. It changes nothing else, so it is short however many Services there are.
pub(super) fn with_fewer_peers(site: &Site) -> String {
    let mut table = Table::default();
    if let Some(range) = site.range {
        pods::add(&mut table, range, site);
    }
    table.refill(&pods::OF_PEERS)
}
