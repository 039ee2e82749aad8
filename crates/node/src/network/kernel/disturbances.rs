//! Notices what others do to the routes and the table: a link that goes down takes its routes
//! along, and a firewall that is reloaded may flush every table.

use std::io;

use rtnetlink::sys::protocols::{NETLINK_NETFILTER, NETLINK_ROUTE};
use rtnetlink::sys::{AsyncSocket, AsyncSocketExt, SocketAddr, TokioSocket};
use rustix::io::Errno;

const IPV4_ROUTES: u32 = 0x40;
const NFTABLES: u32 = 0x40;

/// The kernel's announcements of one kind of change.
pub(in crate::network) struct Disturbances(Option<TokioSocket>);

impl Disturbances {
    pub(in crate::network) fn of_routes() -> Self {
        Self(subscribe(NETLINK_ROUTE, IPV4_ROUTES).ok())
    }

    pub(in crate::network) fn of_tables() -> Self {
        Self(subscribe(NETLINK_NETFILTER, NFTABLES).ok())
    }

    /// Waits for an announcement that `matters`. A kernel that makes none is waited for in vain.
    pub(in crate::network) async fn next(&mut self, matters: impl Fn(&[u8]) -> bool) {
        while let Some(socket) = &mut self.0 {
            let first = judge(socket.recv_from_full().await, &matters);
            match (first, self.drain(&matters)) {
                (Some(true), _) | (_, true) => return,
                (Some(false), _) => {}
                (None, _) => self.0 = None,
            }
        }
        std::future::pending().await
    }

    /// Takes what has been announced so far, and returns whether any of it `matters`.
    pub(in crate::network) fn drain(&self, matters: impl Fn(&[u8]) -> bool) -> bool {
        let next = || judge(self.0.as_ref()?.socket_ref().recv_from_full(), &matters);
        std::iter::from_fn(next).filter(|matters| *matters).count() > 0
    }
}

/// `None` if nothing was received. Announcements that were lost may have mattered.
fn judge(
    received: io::Result<(Vec<u8>, SocketAddr)>,
    matters: impl Fn(&[u8]) -> bool,
) -> Option<bool> {
    match received {
        Ok((announcement, _)) => Some(matters(&announcement)),
        Err(error) => (Errno::from_io_error(&error) == Some(Errno::NOBUFS)).then_some(true),
    }
}

fn subscribe(protocol: isize, groups: u32) -> io::Result<TokioSocket> {
    let mut socket = TokioSocket::new(protocol)?;
    socket.socket_mut().bind(&SocketAddr::new(0, groups))?;
    Ok(socket)
}
