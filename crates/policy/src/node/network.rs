//! Who has which address, so that a node cannot draw others' traffic to itself.
//!
//! Only the addresses that a write adds are checked: a node can go on reporting after an
//! administrator has moved a pool, or has given it an address themselves.

use std::collections::HashMap;
use std::net::IpAddr;

use ipnet::IpNet;
use objects::meta::Meta;
use objects::{names, ranges};
use serde_json::Value;

#[derive(Debug, Default)]
pub(crate) struct Network {
    /// What nodes' pod ranges are cut from, besides the default.
    pub(crate) pod_range: Option<IpNet>,
    nodes: HashMap<String, Place>,
    pools: HashMap<String, Pool>,
}

#[derive(Debug)]
struct Place {
    addresses: Vec<Address>,
    pod_ranges: Vec<IpNet>,
}

#[derive(Debug)]
struct Pool {
    ranges: Vec<IpNet>,
    is_shared_with_nodes: bool,
}

/// An address in the one form in which it is compared, however it was spelled.
#[derive(Debug, PartialEq)]
enum Address {
    Ip(IpAddr),
    Name(String),
}

impl Address {
    fn read(entry: &Value) -> Self {
        let text = entry.text("/address").trim_end_matches('.');
        names::parse_ip(text).map_or_else(|| Self::Name(text.to_ascii_lowercase()), Self::Ip)
    }
}

impl Network {
    pub(super) fn set_node(&mut self, name: &str, node: Option<&Value>) {
        let Some(node) = node else { return drop(self.nodes.remove(name)) };
        let addresses = node.items("/status/addresses").iter().map(Address::read).collect();
        let pod_ranges = ranges_at(node, "/spec/podCIDRs");
        self.nodes.insert(name.to_owned(), Place { addresses, pod_ranges });
    }

    pub(super) fn set_pool(&mut self, name: &str, pool: Option<&Value>) {
        let Some(pool) = pool else { return drop(self.pools.remove(name)) };
        let ranges = ranges_at(pool, "/spec/cidrs");
        let is_shared_with_nodes = pool.flag("/spec/sharedWithNodes");
        self.pools.insert(name.to_owned(), Pool { ranges, is_shared_with_nodes });
    }

    /// Checks the addresses that a write adds to the object of `node`.
    pub(crate) fn check_node(&self, node: &str, old: &Value, new: &Value) -> Result<(), String> {
        /// Each is compared with every other node's, and is sent to all of them.
        const MOST: usize = 256;
        let [before, after] = [old, new].map(|object| object.items("/status/addresses"));
        if after.len() > MOST.max(before.len()) {
            return Err(format!("there are more than {MOST}"));
        }
        for entry in after.iter().filter(|entry| !before.contains(entry)) {
            let text = entry.text("/address");
            let fault = match Address::read(entry) {
                _ if entry.text("/type").ends_with("IP") && text.parse::<IpAddr>().is_err() => {
                    "is not an IP address"
                }
                Address::Ip(ip) if self.is_for_pods(ip) => "is in a range for pods",
                Address::Ip(ip) if is_for_services(ip) => "is in the range for Services",
                // Neither can be kept from a node by another that reports it first.
                Address::Ip(ip) if ip.is_loopback() => continue,
                Address::Name(name) if name == node => continue,
                address if self.others(node).any(|other| other.addresses.contains(&address)) => {
                    "is another node's"
                }
                _ => continue,
            };
            return Err(format!("{text:?} {fault}"));
        }
        Ok(())
    }

    /// Checks the addresses that a write adds to a pod on `node`.
    pub(crate) fn check_pod(&self, node: &str, old: &Value, new: &Value) -> Result<(), String> {
        let own = self.nodes.get(node);
        let is_allowed = |ip: IpAddr| {
            let has = |place: &Place| place.addresses.contains(&Address::Ip(ip));
            if new.flag("/spec/hostNetwork") {
                return own.is_some_and(has);
            }
            own.is_some_and(|own| covers(&own.pod_ranges, ip))
                || self.pools.values().any(|pool| covers(&pool.ranges, ip))
                    && !is_for_services(ip)
                    && !self.others(node).any(has)
        };
        let mut added =
            pod_addresses(new).filter(|text| pod_addresses(old).all(|was| was != *text));
        match added
            .find(|text| !text.parse::<IpAddr>().is_ok_and(|ip| is_allowed(ip.to_canonical())))
        {
            Some(text) => Err(format!("{text:?} is not")),
            None => Ok(()),
        }
    }

    fn others(&self, node: &str) -> impl Iterator<Item = &Place> {
        self.nodes.iter().filter(move |(name, _)| *name != node).map(|(_, place)| place)
    }

    fn is_for_pods(&self, ip: IpAddr) -> bool {
        covers(&[ranges::PODS.into()], ip)
            || covers(self.pod_range.as_slice(), ip)
            || self.nodes.values().any(|place| covers(&place.pod_ranges, ip))
            || self
                .pools
                .values()
                .any(|pool| !pool.is_shared_with_nodes && covers(&pool.ranges, ip))
    }
}

fn is_for_services(ip: IpAddr) -> bool {
    covers(&[ranges::SERVICES.into()], ip)
}

fn covers(ranges: &[IpNet], ip: IpAddr) -> bool {
    ranges.iter().any(|range| range.contains(&ip))
}

fn ranges_at(object: &Value, pointer: &str) -> Vec<IpNet> {
    object.texts(pointer).filter_map(|range| range.parse().ok()).collect()
}

fn pod_addresses(pod: &Value) -> impl Iterator<Item = &str> {
    let listed = pod.items("/status/podIPs").iter().map(|entry| entry.text("/ip"));
    listed.chain([pod.text("/status/podIP")]).filter(|text| !text.is_empty())
}
