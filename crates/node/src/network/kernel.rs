//! Links, routes, rules and tracked connections, as the kernel has them.

pub(super) mod bridge;
pub(super) mod conntrack;
pub(super) mod disturbances;
mod netlink;
pub(super) mod nft;
pub(super) mod routes;
mod source_filter;
mod tunnel;
pub(super) mod veth;

use std::net::Ipv4Addr;
use std::{fs, io};

use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

use self::netlink::Netlink;

/// Keeps calls that wait for the kernel's locks or for a disk off the agent's one thread.
#[derive(Default)]
pub(super) struct Kernel(TaskTracker);

impl Kernel {
    /// The work is finished even if the caller gives up.
    pub(super) async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        self.0.spawn_blocking(work).await?
    }

    /// As [`work`](Self::work), with a netlink connection.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(&Netlink) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        self.work(|| Handle::current().block_on(netlink::session(None, work))).await
    }

    /// Waits for the work that has begun.
    pub(super) async fn settled(&self) {
        self.0.close();
        self.0.wait().await;
    }
}

/// Turns on a setting under `/proc/sys/net/ipv4`.
pub(super) fn switch_on(setting: &str) -> io::Result<()> {
    let path = format!("/proc/sys/net/ipv4/{setting}");
    if fs::read_to_string(&path).is_ok_and(|value| value.trim() == "1") {
        return Ok(());
    }
    fs::write(&path, "1").map_err(|error| io::Error::other(format!("cannot set {path}: {error}")))
}

/// A link's hardware address follows from its IP address, so no neighbour's cache is ever wrong.
fn hardware_address(address: Ipv4Addr) -> [u8; 6] {
    let [a, b, c, d] = address.octets();
    [0x0e, 0x62, a, b, c, d]
}
