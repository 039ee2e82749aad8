//! The rules for Services and host ports.

use std::collections::BTreeSet;
use std::net::SocketAddrV4;

use objects::ranges::SERVICES;

use super::{MARK, Site, Table};
use crate::network::frontends::{Frontend, HostPort};
use crate::network::{AGENT_ADDRESS, TUNNEL_PORT};

pub(super) fn add(table: &mut Table, site: &Site) {
    table.rule("arriving", "jump services");
    // The node chose the packet's source address before it knew where the packet would go.
    table.rule("sending", format!("ip daddr {SERVICES} {MARK}"));
    table.rule("sending", "jump services");
    table.rule("services", "ip daddr . meta l4proto . th dport vmap @addresses");
    table.rule("services", format!("ip daddr {SERVICES} goto refuse"));
    let to_node =
        format!("ip daddr != 127.0.0.0/8 ip daddr != {AGENT_ADDRESS} fib daddr type local");
    table.rule("services", format!("{to_node} goto node"));
    table.rule("refuse", "meta l4proto tcp reject with tcp reset");
    table.rule("refuse", "reject");

    if site.range.is_some() {
        table.rule("node", format!("udp dport {TUNNEL_PORT} return"));
    }
    table.rule("node", "meta l4proto . th dport vmap @node-ports");
    for HostPort { protocol, front, target } in &site.host_ports {
        let only = (!front.ip().is_unspecified()).then(|| format!("ip daddr {} ", front.ip()));
        let (only, port) = (only.unwrap_or_default(), front.port());
        table.rule("node", format!("{only}{protocol} dport {port} dnat to {target}"));
    }

    let (mut addresses, mut node_ports) = (Vec::new(), Vec::new());
    for frontend in &site.frontends {
        let Frontend { protocol, address, .. } = frontend;
        let key = format!("{} . {protocol} . {}", address.ip(), address.port());
        addresses.push((key, choose(table, frontend, frontend.internal_is_local)));
        if let Some(port) = frontend.node_port {
            node_ports.push((format!("{protocol} . {port}"), from_outside(table, frontend, site)));
        }
    }
    table.map("addresses", "ipv4_addr . inet_proto . inet_service", addresses);
    table.map("node-ports", "inet_proto . inet_service", node_ports);
    masquerade_hairpins(table, site);
}

/// A pod that is led back to itself would not accept a packet from its own address.
fn masquerade_hairpins(table: &mut Table, site: &Site) {
    let behind_services = site.frontends.iter().flat_map(|it| it.anywhere.iter().chain(&it.local));
    let targets = behind_services.chain(site.host_ports.iter().map(|port| &port.target));
    let own = targets.map(SocketAddrV4::ip).filter(|address| site.pods.contains(address));
    let pairs: BTreeSet<_> = own.map(|address| format!("{address} . {address}")).collect();
    table.set("hairpins", "type ipv4_addr . ipv4_addr", pairs);
    table.rule("leaving", "ct status dnat ip saddr . ip daddr @hairpins masquerade");
}

/// The chain for a node port.
fn from_outside(table: &mut Table, frontend: &Frontend, site: &Site) -> String {
    let chain = format!("{}-outside", name(frontend));
    let anywhere = choose(table, frontend, false);
    if !frontend.external_is_local {
        table.rule(&chain, format!("{MARK} goto {anywhere}"));
        return chain;
    }
    // The policy is for other machines, whose addresses the endpoint is to see.
    table.rule(&chain, format!("fib saddr type local {MARK} goto {anywhere}"));
    if let Some(range) = site.range {
        table.rule(&chain, format!("ip saddr {range} goto {anywhere}"));
    }
    let local = choose(table, frontend, true);
    table.rule(&chain, format!("goto {local}"));
    chain
}

/// The chain that picks one of a frontend's endpoints, each as often as any other.
fn choose(table: &mut Table, frontend: &Frontend, is_local: bool) -> String {
    if frontend.anywhere.is_empty() {
        return "refuse".into();
    }
    let (targets, reach) =
        if is_local { (&frontend.local, "local") } else { (&frontend.anywhere, "anywhere") };
    let chain = format!("{}-{reach}", name(frontend));
    if table.has_chain(&chain) {
        return chain;
    }
    let lead_to = |target| format!("meta l4proto {} dnat to {target}", frontend.protocol);
    let mut picks = Vec::new();
    for (index, target) in targets.iter().enumerate() {
        let mut action = lead_to(target);
        if let Some(seconds) = frontend.affinity_seconds {
            let set = format!("{}-{}-{}-{seconds}", name(frontend), target.ip(), target.port());
            let declaration = format!("type ipv4_addr; flags dynamic, timeout; timeout {seconds}s");
            table.set(&set, declaration, None::<&str>);
            action = format!("update @{set} {{ ip saddr }} {action}");
            table.rule(&chain, format!("ip saddr @{set} {action}"));
        }
        picks.push(match targets.len() - index {
            1 => action,
            left => format!("numgen random mod {left} == 0 {action}"),
        });
    }
    match targets.last() {
        // As on stock, so that a load balancer takes the node for absent.
        None => picks.push("drop".into()),
        // A set of clients that is full ends its rule.
        Some(last) if frontend.affinity_seconds.is_some() => picks.push(lead_to(last)),
        Some(_) => {}
    }
    picks.into_iter().for_each(|rule| table.rule(&chain, rule));
    chain
}

fn name(Frontend { protocol, address, .. }: &Frontend) -> String {
    format!("service-{}-{protocol}-{}", address.ip(), address.port())
}
