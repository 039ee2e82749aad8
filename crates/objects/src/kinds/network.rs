//! Services, their endpoints, and the kinds that route and filter traffic.

mod address_range;
mod endpoints;
mod ingress;
mod policy;
mod service;
mod service_prepare;
mod service_rules;

use crate::kind::Kind;
use crate::names::{self, Verdict};
use crate::table::format;

pub(super) fn kinds() -> [Kind; 8] {
    [
        address_range::ip_address(),
        address_range::service_cidr(),
        endpoints::kind(),
        endpoints::slice(),
        ingress::class(),
        ingress::kind(),
        policy::kind(),
        service::kind(),
    ]
}

/// An address that traffic for a Service may be sent to. Those that every node has of its own would
/// let whoever writes it reach into nodes.
fn routable_address(text: &str) -> Verdict {
    use std::net::IpAddr;
    names::ip_address(text)?;
    let is_local = names::parse_ip(text).is_some_and(|address| {
        let on_link = match address {
            IpAddr::V4(v4) => v4.is_link_local() || v4.octets().starts_with(&[224, 0, 0]),
            IpAddr::V6(v6) => v6.is_unicast_link_local() || v6.segments()[0] & 0xff0f == 0xff02,
        };
        on_link || address.is_unspecified() || address.is_loopback()
    });
    if is_local {
        Err("must not be an unspecified, loopback or link-local address")
    } else {
        Ok(())
    }
}

/// The first three items, and how many more there are.
fn abridged(items: impl Iterator<Item = String> + Clone, absent: &str) -> String {
    first_of(items.clone(), items.count(), absent)
}

/// The first three of `count` items, and how many more there are.
fn first_of(items: impl Iterator<Item = String>, count: usize, absent: &str) -> String {
    let shown = format::or(format::join(items.take(3), ","), absent);
    match count.saturating_sub(3) {
        0 => shown,
        more => format!("{shown} + {more} more..."),
    }
}

/// A domain name that cannot be taken for an address.
fn host_name(text: &str) -> Verdict {
    names::dns_subdomain(text)?;
    names::parse_ip(text).map_or(Ok(()), |_| Err("must be a domain name, not an address"))
}
