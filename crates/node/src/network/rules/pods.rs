//! The rules of the built-in pod network: what may enter it, and how packets leave it.

use ipnet::Ipv4Net;
use objects::ranges::{PODS, SERVICES};

use super::{Site, Table};
use crate::network::cluster::Peer;
use crate::network::{BRIDGE, TUNNEL, TUNNEL_ID, TUNNEL_PORT};

const RANGES: &str = "type ipv4_addr; flags interval";

/// The sets and the map that say who is a peer. No rule names one.
pub(super) const OF_PEERS: [&str; 4] = ["peers", "neighbours", "neighbours-pods", "pod-ranges"];

/// Fields of a VXLAN packet, by their offset and length in bits from its UDP header.
const NETWORK_ID: &str = "@th,96,24";
const INNER_TYPE: &str = "@th,224,16";
const INNER_SOURCE: &str = "@th,336,32";

pub(super) fn add(table: &mut Table, range: Ipv4Net, site: &Site) {
    let encapsulated = format!("udp dport {TUNNEL_PORT} {NETWORK_ID} {TUNNEL_ID}");
    drop_impossible(table, range);
    admit_to_tunnel(table, &encapsulated, &site.peers);
    guard_forwarding(table, &encapsulated, range, &site.neighbours);
    table.rule("arriving", format!(r#"iifname != "{BRIDGE}" ip daddr {SERVICES} drop"#));

    let everywhere = site.peers.iter().map(|peer| peer.range).chain([range]);
    table.set("pod-ranges", RANGES, everywhere);
    let outside = "ip daddr != @pod-ranges ip daddr != 224.0.0.0/4";
    table.rule("leaving", format!("ip saddr {range} {outside} masquerade fully-random"));
    // Peers take only this node's range from its tunnel.
    table.rule("leaving", format!(r#"oifname "{TUNNEL}" ip saddr != {range} masquerade"#));

    // A pod that learned to skip the gateway would answer a Service's clients from its own address.
    table.hook("output", "filter hook output priority 0");
    table.rule("output", format!(r#"oifname "{BRIDGE}" icmp type redirect drop"#));
}

/// The kernel would drop these too, but only with settings that other programs change.
fn drop_impossible(table: &mut Table, range: Ipv4Net) {
    table.hook("entering", "filter hook prerouting priority -150");
    for rule in [
        // They would be answered by DNS, and be masqueraded to pass for the node's own.
        format!(r#"ip saddr {range} iifname != "{BRIDGE}" iifname != "lo" drop"#),
        format!(r#"ip daddr 127.0.0.0/8 iifname "{BRIDGE}" drop"#),
        format!(r#"ip daddr 127.0.0.0/8 iifname "{TUNNEL}" drop"#),
    ] {
        table.rule("entering", rule);
    }
}

/// The tunnel takes packets from peers alone, and from each only those of its own pods.
fn admit_to_tunnel(table: &mut Table, encapsulated: &str, peers: &[Peer]) {
    table.hook("input", "filter hook input priority 0");
    table.rule("input", format!("{encapsulated} ip saddr vmap @peers"));
    table.rule("input", format!("{encapsulated} drop"));
    let mut chains = Vec::new();
    for Peer { range, address } in peers {
        let chain = format!("peer-{address}");
        let (mask, network) = (range.netmask().to_bits(), range.network().to_bits());
        let is_own = format!("{INNER_SOURCE} & {mask:#x} == {network:#x}");
        table.rule(&chain, format!("{INNER_TYPE} 0x0800 {is_own} accept"));
        table.rule(&chain, "drop");
        chains.push((address.to_string(), chain));
    }
    table.map("peers", "ipv4_addr", chains);
}

/// Other machines reach pods only by node ports and host ports, and to answer them.
fn guard_forwarding(table: &mut Table, encapsulated: &str, range: Ipv4Net, neighbours: &[Peer]) {
    table.set("neighbours", "type ipv4_addr", neighbours.iter().map(|peer| peer.address));
    table.set("neighbours-pods", RANGES, neighbours.iter().map(|peer| peer.range));
    table.hook("forward", "filter hook forward priority 0");
    let [from_nobody, to_nobody] =
        ["saddr", "daddr"].map(|end| format!("ip {end} {PODS} ip {end} != @pod-ranges"));
    for rule in [
        // Masqueraded, these would pass for the node's own.
        format!(r#"iifname "{BRIDGE}" {encapsulated} drop"#),
        format!("ct status dnat {encapsulated} drop"),
        format!(r#"iifname "{BRIDGE}" ip saddr != {range} drop"#),
        // A departed peer's flows are still tracked, and would go on by the default route.
        format!(r#"iifname "{BRIDGE}" {to_nobody} reject with icmp type host-unreachable"#),
        format!(r#"oifname "{BRIDGE}" {from_nobody} drop"#),
        format!(r#"iifname "{BRIDGE}" accept"#),
        format!(r#"iifname "{TUNNEL}" oifname "{BRIDGE}" accept"#),
        format!(r#"iifname "{TUNNEL}" ct direction reply accept"#),
        format!(r#"iifname "{TUNNEL}" drop"#),
        format!(r#"oifname != "{BRIDGE}" oifname != "{TUNNEL}" accept"#),
        "ct direction reply accept".into(),
        "ct state related accept".into(),
        "ct status dnat accept".into(),
        format!(r#"oifname "{BRIDGE}" ip saddr @neighbours accept"#),
        format!(r#"oifname "{BRIDGE}" ip saddr @neighbours-pods accept"#),
        "drop".into(),
    ] {
        table.rule("forward", rule);
    }
}
