//! A connection to the kernel's routing, for the length of one job.

use std::fs::File;
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::AsFd;
use std::{io, panic, thread};

use futures::TryStreamExt;
use ipnet::Ipv4Net;
use rtnetlink::packet_route::address::{AddressAttribute, AddressMessage, AddressScope};
use rtnetlink::packet_route::link::{LinkAttribute, LinkFlags, LinkMessage};
use rustix::io::Errno;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

pub(in crate::network) struct Netlink(pub(super) rtnetlink::Handle);

#[derive(Clone, Debug, Default)]
pub(super) struct Link {
    pub(super) index: u32,
    pub(super) name: String,
    pub(super) alias: String,
    pub(super) mtu: u32,
    pub(super) flags: LinkFlags,
    /// The bridge that it is a port of.
    pub(super) controller: Option<u32>,
}

pub(super) struct Address {
    pub(super) link: u32,
    /// The address itself, with the length of its subnet's prefix.
    pub(super) own: Ipv4Net,
    message: AddressMessage,
}

/// Does `work` in a network `namespace`, or else in the node's.
pub(super) async fn session<T>(
    namespace: Option<&File>,
    work: impl AsyncFnOnce(&Netlink) -> io::Result<T>,
) -> io::Result<T> {
    let runtime = tokio::runtime::Handle::current();
    // A socket stays in the namespace where it was made, and the thread that made it ends.
    let connect_in = |namespace: &File| {
        let _context = runtime.enter();
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
        rtnetlink::new_connection()
    };
    let (connection, handle, _) = match namespace {
        Some(namespace) => thread::scope(|scope| {
            let worker = thread::Builder::new().spawn_scoped(scope, || connect_in(namespace))?;
            worker.join().unwrap_or_else(|reason| panic::resume_unwind(reason))
        }),
        None => rtnetlink::new_connection(),
    }?;
    let netlink = Netlink(handle);
    tokio::select! {
        outcome = work(&netlink) => outcome,
        () = connection => Err(io::Error::other("the kernel closed a netlink socket")),
    }
}

/// Names the step that a refusal belongs to.
pub(super) trait Step<T> {
    /// `action` completes the sentence "cannot ...". The error keeps its kind.
    fn step(self, action: &str) -> io::Result<T>;
}

impl<T> Step<T> for Result<T, rtnetlink::Error> {
    fn step(self, action: &str) -> io::Result<T> {
        self.map_err(|error| {
            let cause = match error {
                rtnetlink::Error::NetlinkError(refusal) => refusal.to_io(),
                other => io::Error::other(other.to_string()),
            };
            let is_absent =
                matches!(Errno::from_io_error(&cause), Some(Errno::NODEV | Errno::SRCH));
            let kind = if is_absent { io::ErrorKind::NotFound } else { cause.kind() };
            io::Error::new(kind, format!("cannot {action}: {cause}"))
        })
    }
}

impl Netlink {
    pub(super) async fn links(&self) -> io::Result<Vec<Link>> {
        self.0.link().get().execute().map_ok(Link::from).try_collect().await.step("list links")
    }

    /// One that does not exist is `NotFound`.
    pub(super) async fn link(&self, name: &str) -> io::Result<Link> {
        let found = self.0.link().get().match_name(name).execute().try_next().await;
        let found = found.step(&format!("find the link {name}"))?;
        Ok(found.ok_or(io::ErrorKind::NotFound)?.into())
    }

    pub(super) async fn add_link(&self, link: LinkMessage, what: &str) -> io::Result<()> {
        self.0.link().add(link).execute().await.step(&format!("make {what}"))
    }

    pub(super) async fn change_link(&self, change: LinkMessage) -> io::Result<()> {
        self.0.link().set(change).execute().await.step("configure a link")
    }

    /// One that does not exist is no error.
    pub(super) async fn remove_link(&self, name: &str) -> io::Result<()> {
        let removal = async {
            let request = self.0.link().del(self.link(name).await?.index);
            request.execute().await.step(&format!("remove the link {name}"))
        };
        crate::folder::absent_is_fine(removal.await)
    }

    /// The IPv4 addresses of all links.
    pub(super) async fn addresses(&self) -> io::Result<Vec<Address>> {
        let all: Vec<_> =
            self.0.address().get().execute().try_collect().await.step("list addresses")?;
        Ok(all.into_iter().filter_map(Address::read).collect())
    }

    /// Gives a link these addresses, and no other.
    pub(super) async fn set_addresses(&self, link: u32, wanted: &[Ipv4Net]) -> io::Result<()> {
        let mut present = self.addresses().await?;
        present.retain(|address| address.link == link);
        for address in present.iter().filter(|address| !wanted.contains(&address.own)) {
            let request = self.0.address().del(address.message.clone());
            request.execute().await.step("remove an address")?;
        }
        for own in wanted.iter().filter(|own| present.iter().all(|it| it.own != **own)) {
            let mut request = self.0.address().add(link, own.addr().into(), own.prefix_len());
            if own.addr().is_link_local() {
                // So that it is never chosen for masquerading.
                request.message_mut().header.scope = AddressScope::Link;
            }
            request.execute().await.step(&format!("add the address {own}"))?;
        }
        Ok(())
    }
}

impl From<LinkMessage> for Link {
    fn from(LinkMessage { header, attributes, .. }: LinkMessage) -> Self {
        let mut link = Self { index: header.index, flags: header.flags, ..Self::default() };
        for attribute in attributes {
            match attribute {
                LinkAttribute::IfName(name) => link.name = name,
                LinkAttribute::IfAlias(alias) => link.alias = alias,
                LinkAttribute::Mtu(mtu) => link.mtu = mtu,
                LinkAttribute::Controller(index) => link.controller = Some(index),
                _ => {}
            }
        }
        link
    }
}

impl Address {
    fn read(message: AddressMessage) -> Option<Self> {
        let own: Ipv4Addr = message.attributes.iter().find_map(|attribute| match attribute {
            AddressAttribute::Local(IpAddr::V4(own)) => Some(*own),
            _ => None,
        })?;
        let own = Ipv4Net::new(own, message.header.prefix_len).ok()?;
        Some(Self { link: message.header.index, own, message })
    }
}
