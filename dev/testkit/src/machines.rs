//! Several machines in namespaces, on a network that leads nowhere else.
//!
//! ```text
//! home 192.0.2.1 ─┐                                   ┌─ 198.51.100.2
//!      192.0.2.2 ─┼─ Near ─ .254 router .254 ─ Far ───┼─ 198.51.100.3
//!              … ─┘           203.0.113.53            └─ …
//! ```
//!
//! The test's own thread is the machine at [`HOME`]. The router knows these subnets and no route to
//! a pod. It also stands for the world [`OUTSIDE`], where every machine's name server is.

mod dns;
mod machine;
mod router;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::dns::Upstream;
pub use self::machine::Machine;
use self::router::Router;
use crate::cluster::Cluster;
use crate::registry::{Access, Registry};
use crate::{isolation, needs};

/// The address of the test's own machine.
pub const HOME: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
/// An address that is on neither subnet.
pub const OUTSIDE: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 53);
/// Where machines reach the server that [`Network::up`] starts.
pub const SERVER: &str = "https://192.0.2.1:6443";

/// Where a machine is plugged in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subnet {
    /// 192.0.2.0/24, beside the test's own machine.
    Near,
    /// 198.51.100.0/24, across the router.
    Far,
}

/// The router, with the registry and the name server that all its machines use.
pub struct Network {
    binary: PathBuf,
    router: Arc<Router>,
    registry: Registry,
    dns: Upstream,
}

impl Network {
    /// Comes first in a test, since it [isolates](isolation::enter) the calling thread. Skips the
    /// test without root or `ip`. `binary` is the Bulkhead that the machines run.
    pub fn new(binary: impl AsRef<Path>) -> Option<Self> {
        let ip = needs::program("ip")?;
        isolation::enter()?;
        let router = Arc::new(Router::new(ip));
        router.plug_in(Subnet::Near);
        let dns = router.run(|| Upstream::start(OUTSIDE));
        let registry = Registry::start(Access::Open);
        Some(Self { binary: binary.as_ref().to_owned(), router, registry, dns })
    }

    /// Starts `up` with more `flags` on the test's own machine, where the others reach it.
    #[track_caller]
    pub fn up(&self, flags: &[&str]) -> Cluster {
        let mut cluster = Cluster::new(&self.binary, flags);
        cluster.listen_on("0.0.0.0:6443");
        cluster.up();
        cluster
    }

    /// A new machine, with the subnet's next address. It runs nothing yet.
    pub fn machine(&self, name: &str, subnet: Subnet) -> Machine {
        Machine::new(self, name, subnet)
    }

    /// The registry, which every machine has at the same port of its loopback.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// The name server in every machine's `/etc/resolv.conf`.
    pub fn dns(&self) -> &Upstream {
        &self.dns
    }

    /// Does `work` on the machine at [`OUTSIDE`], where the threads and sockets that it makes stay.
    pub fn outside<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.router.run(work)
    }
}
