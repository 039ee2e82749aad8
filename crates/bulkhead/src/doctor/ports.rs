//! Whether the ports of the server and of the node are free, or theirs already.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use node::network::{AGENT_ADDRESS, TUNNEL, TUNNEL_PORT, dns};
use procfs::net::{self, TcpState, UdpState};

use super::folder::{Folder, Holder};
use super::verdict::{AS_ROOT, Check, Verdict};

const SERVER: Check = Check("server-port");
const DNS: Check = Check("dns-port");
const VXLAN: Check = Check("tunnel-port");

const USUAL: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 6443);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Socket {
    address: SocketAddr,
    inode: u64,
}

pub(super) fn check(
    folders: &[Folder],
    listen: Option<SocketAddr>,
    has_node: bool,
) -> Vec<Verdict> {
    if let Err(error) = fs::metadata("/proc/net/tcp") {
        return vec![SERVER.unreadable("/proc/net/tcp", &error)];
    }
    let (tcp, udp) = (listening(), unconnected());

    let servers = || folders.iter().filter(|folder| !folder.is_joined);
    let usual = servers().next().map(|_| servers().find_map(Folder::address).unwrap_or(USUAL));
    let running = Vec::from_iter(servers().filter_map(Folder::holder));
    let mut verdicts = Vec::from_iter(listen.or(usual).map(|it| judge_server(it, &tcp, &running)));
    if has_node {
        let is_running = folders.iter().any(|folder| folder.holder().is_some());
        let has_tunnel = net::dev_status().is_ok_and(|links| links.contains_key(TUNNEL));
        verdicts.extend([judge_dns(&tcp, &udp, is_running), judge_tunnel(&udp, has_tunnel)]);
    }
    verdicts
}

fn judge_server(wanted: SocketAddr, tcp: &[Socket], running: &[Holder]) -> Verdict {
    // A server writes its kubeconfig once it has its port.
    let has = |holder: &Holder, socket: &Socket| match &holder.sockets {
        Some(sockets) => Some(sockets.contains(&socket.inode)),
        None => holder.address.map(|own| socket.is_in_the_way_of(own)),
    };
    let taken = Vec::from_iter(tcp.iter().filter(|socket| socket.is_in_the_way_of(wanted)));
    match taken.iter().find(|socket| running.iter().all(|it| has(it, socket) != Some(true))) {
        None if taken.is_empty() => SERVER.ok(format!("{wanted} is free")),
        None => SERVER.ok(format!("{wanted} is held by this data folder's server")),
        Some(socket) if running.iter().any(|holder| has(holder, socket).is_none()) => {
            SERVER.unchecked(format!("{wanted} is held, probably by the running server"), AS_ROOT)
        }
        Some(Socket { address, .. }) => SERVER.fault(
            format!("another program listens on {address}"),
            format!(
                "stop what `ss -tlnp sport = :{}` shows, or give `up` another --listen",
                address.port()
            ),
        ),
    }
}

fn judge_dns(tcp: &[Socket], udp: &[Socket], is_running: bool) -> Verdict {
    let wanted = SocketAddr::from((AGENT_ADDRESS, dns::PORT));
    let has_agent = tcp.iter().any(|socket| socket.address == wanted);
    match tcp.iter().chain(udp).find(|socket| socket.is_in_the_way_of(wanted)) {
        None => DNS.ok(format!("{wanted} is free")),
        Some(_) if has_agent && is_running => {
            DNS.ok(format!("{wanted} is held by the node's agent"))
        }
        Some(_) if has_agent => DNS.fault(
            "the node of another data folder has this machine's pod network",
            "stop it with Ctrl-C, or give its folder as --data-dir to check that one",
        ),
        Some(Socket { address, .. }) => DNS.fault(
            format!("another name server listens on {address}, so pods get no cluster DNS"),
            "have it listen on single addresses; for dnsmasq, set bind-interfaces",
        ),
    }
}

/// The socket of a VXLAN link is the kernel's, and belongs to no process.
fn judge_tunnel(udp: &[Socket], has_tunnel: bool) -> Verdict {
    match udp.iter().any(|socket| socket.address.port() == TUNNEL_PORT) {
        false => VXLAN.ok(format!("UDP port {TUNNEL_PORT} is free")),
        true if has_tunnel => VXLAN.ok(format!("UDP port {TUNNEL_PORT} is held by {TUNNEL}")),
        true => VXLAN.warning(
            format!("UDP port {TUNNEL_PORT} is taken, so pods may not reach those of other nodes"),
            "stop what has it, unless that is a plain VXLAN link, which can share the port",
        ),
    }
}

impl Socket {
    /// The wildcard of IPv6 covers IPv4 too, unless its program has said otherwise.
    fn is_in_the_way_of(&self, wanted: SocketAddr) -> bool {
        let covers = |wide: IpAddr, other: IpAddr| {
            wide == other || wide.is_unspecified() && (wide.is_ipv6() || other.is_ipv4())
        };
        let (own, theirs) = (self.address.ip().to_canonical(), wanted.ip().to_canonical());
        self.address.port() == wanted.port() && (covers(own, theirs) || covers(theirs, own))
    }
}

/// A kernel without IPv6 has no table for it.
fn listening() -> Vec<Socket> {
    let all = [net::tcp(), net::tcp6()].into_iter().flatten().flatten();
    let listening = all.filter(|it| it.state == TcpState::Listen);
    listening.map(|it| Socket { address: it.local_address, inode: it.inode }).collect()
}

fn unconnected() -> Vec<Socket> {
    let all = [net::udp(), net::udp6()].into_iter().flatten().flatten();
    let unconnected = all.filter(|it| it.state == UdpState::Close);
    unconnected.map(|it| Socket { address: it.local_address, inode: it.inode }).collect()
}

#[cfg(test)]
mod tests {
    use super::super::verdict::Status::{Fault, Ok, Unchecked, Warning};
    use super::*;

    /// Their inodes count from 1.
    fn at(addresses: &str) -> Vec<Socket> {
        let numbered = addresses.split_whitespace().zip(1..);
        numbered.map(|(text, inode)| Socket { address: text.parse().unwrap(), inode }).collect()
    }

    #[test]
    fn the_servers_port_is_a_fault_only_in_anothers_hands() {
        let seen = |inode| vec![Holder { sockets: Some([inode].into()), address: Some(USUAL) }];
        let told = |text: &str| vec![Holder { sockets: None, address: text.parse().ok() }];
        for (wanted, tcp, running, status, saying) in [
            ("127.0.0.1:6443", "", vec![], Ok, "free"),
            ("127.0.0.1:6443", "127.0.0.1:6444 192.0.2.1:6443 [::1]:6443", vec![], Ok, "free"),
            ("[::1]:6443", "0.0.0.0:6443", vec![], Ok, "free"),
            ("127.0.0.1:6443", "127.0.0.1:6443", vec![], Fault, "--listen"),
            ("127.0.0.1:6443", "[::]:6443", vec![], Fault, "[::]:6443"),
            ("0.0.0.0:6443", "192.0.2.1:6443", vec![], Fault, "192.0.2.1:6443"),
            ("127.0.0.1:6443", "0.0.0.0:6443", seen(1), Ok, "this data folder's"),
            ("127.0.0.1:6443", "0.0.0.0:6443", seen(2), Fault, "another program"),
            ("0.0.0.0:6443", "127.0.0.1:6443 192.0.2.1:6443", seen(1), Fault, "192.0.2.1"),
            ("127.0.0.1:6443", "0.0.0.0:6443", told("127.0.0.1:6443"), Ok, "this data folder's"),
            ("127.0.0.1:6443", "0.0.0.0:6443", told("127.0.0.1:7000"), Fault, "another program"),
            ("127.0.0.1:6443", "0.0.0.0:6443", told(""), Unchecked, "as root"),
        ] {
            judge_server(wanted.parse().unwrap(), &at(tcp), &running).assert_is(status, saying);
        }
    }

    #[test]
    fn the_nodes_ports_are_findings_only_in_anothers_hands() {
        for (tcp, udp, is_running, status, saying) in [
            ("127.0.0.53:53", "127.0.0.53:53", false, Ok, "free"),
            ("169.254.96.10:53", "0.0.0.0:53", true, Ok, "agent"),
            ("169.254.96.10:53", "", false, Fault, "another data folder"),
            ("0.0.0.0:53", "", true, Fault, "single addresses"),
            ("", "[::]:53", false, Fault, "[::]:53"),
        ] {
            judge_dns(&at(tcp), &at(udp), is_running).assert_is(status, saying);
        }
        judge_tunnel(&at("0.0.0.0:8472"), false).assert_is(Ok, "free");
        judge_tunnel(&at("0.0.0.0:4789"), true).assert_is(Ok, "bulkhead-vx");
        judge_tunnel(&at("0.0.0.0:4789"), false).assert_is(Warning, "taken");
    }
}
