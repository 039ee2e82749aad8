//! Two switches and the router between them.
//!
//! They have namespaces of their own, so no rule that a node writes sees another machine's packets.

use std::fs;
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};

use tempfile::NamedTempFile;

use super::{OUTSIDE, Subnet};
use crate::isolation::Namespaces;
use crate::process::Process;

const GATEWAY: u8 = 254;
/// A bridge that is never up, and so drops all that its ports receive.
const DEAD_END: &str = "dead-end";

impl Subnet {
    fn address(self, host: u8) -> Ipv4Addr {
        match self {
            Self::Near => Ipv4Addr::new(192, 0, 2, host),
            Self::Far => Ipv4Addr::new(198, 51, 100, host),
        }
    }

    fn switch(self) -> &'static str {
        match self {
            Self::Near => "near",
            Self::Far => "far",
        }
    }
}

/// A machine's place on a switch.
#[derive(Clone, Copy)]
pub(super) struct Port {
    subnet: Subnet,
    host: u8,
}

impl Port {
    pub(super) fn address(self) -> Ipv4Addr {
        self.subnet.address(self.host)
    }

    fn link(self) -> String {
        format!("{}{}", self.subnet.switch(), self.host)
    }
}

pub(super) struct Router {
    ip: PathBuf,
    namespaces: Namespaces,
    /// The next host number of each subnet. Beside the test's own machine, both begin at 2.
    next: [AtomicU8; 2],
    resolv_conf: NamedTempFile,
}

impl Router {
    pub(super) fn new(ip: PathBuf) -> Self {
        let namespaces = Namespaces::new("router", || {
            fs::write("/proc/sys/net/ipv4/ip_forward", "1").expect("the network is the test's own");
        });
        let mut resolv_conf = NamedTempFile::new().expect("a temporary file");
        writeln!(resolv_conf, "nameserver {OUTSIDE}").expect("room on the disk");
        let router = Self { ip, namespaces, next: [1, 2].map(AtomicU8::new), resolv_conf };
        router.run(|| {
            router.ip(&format!("address add {OUTSIDE}/32 dev lo"));
            router.ip(&format!("link add name {DEAD_END} type bridge"));
            for subnet in [Subnet::Near, Subnet::Far] {
                let switch = subnet.switch();
                // Left to itself, a bridge changes its hardware address as ports come and go.
                let hardware = format!("02:00:00:00:00:0{}", subnet as u8);
                router.ip(&format!("link add name {switch} up address {hardware} type bridge"));
                router.ip(&format!("address add {}/24 dev {switch}", subnet.address(GATEWAY)));
            }
        });
        router
    }

    /// Gives the calling thread's machine a link, an address, a default route and a name server.
    pub(super) fn plug_in(&self, subnet: Subnet) -> Port {
        let host = self.next[subnet as usize].fetch_add(1, Ordering::Relaxed);
        let port = Port { subnet, host };
        let (link, router) = (port.link(), self.namespaces.network());
        self.ip(&format!("link add eth0 up type veth peer name {link} netns {router}"));
        self.connect(port);
        self.ip(&format!("address add {}/24 dev eth0", port.address()));
        self.ip(&format!("route add default via {}", subnet.address(GATEWAY)));
        rustix::mount::mount_bind(self.resolv_conf.path(), "/etc/resolv.conf")
            .expect("the machine has an /etc/resolv.conf to cover");
        port
    }

    pub(super) fn connect(&self, port: Port) {
        let (link, switch) = (port.link(), port.subnet.switch());
        self.run(|| self.ip(&format!("link set {link} up master {switch}")));
    }

    /// The machine's link stays up, so only the silence tells it.
    pub(super) fn disconnect(&self, port: Port) {
        // The router's own addresses would still answer on a link that is in no bridge.
        self.run(|| self.ip(&format!("link set {} master {DEAD_END}", port.link())));
    }

    pub(super) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.namespaces.run(work)
    }

    /// Runs `ip` in the calling thread's network, and returns what it printed.
    #[track_caller]
    pub(super) fn ip(&self, line: &str) -> String {
        let finished = Process::spawn(Command::new(&self.ip).args(line.split(' '))).finish();
        assert_eq!(finished.code, Some(0), "ip {line}: {}", finished.stderr);
        finished.stdout
    }
}
