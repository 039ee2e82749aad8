//! The cluster's own address ranges.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

/// What nodes' pod ranges are cut from, unless the server is given another range.
pub const PODS: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 244, 0, 0), 16);

/// The prefix length of a node's pod range.
pub const NODE_PREFIX: u8 = 24;

/// What Services' addresses are picked from.
pub const SERVICES: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 96, 0, 0), 16);
