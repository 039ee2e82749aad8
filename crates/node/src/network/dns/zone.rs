//! The names of the cluster, as the Kubernetes DNS specification has them. No I/O.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use hickory_proto::rr::rdata::{CNAME, PTR, SOA, SRV, TXT};
use hickory_proto::rr::{Name, RData, RecordType};
use objects::ranges;

use super::DOMAIN;
use crate::network::cluster::{Cluster, Endpoint, Port, Service, within};

/// For how many seconds an answer may be kept, a negative one too.
pub const TTL: u32 = 5;
const SPECIFICATION: &str = "1.1.0";

/// What the cluster says of a name.
#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    /// The name exists, and has these records of the type.
    Records(Vec<RData>),
    /// The name stands for another.
    Alias(Name),
    NoSuchName,
    /// The name is not the cluster's.
    Elsewhere,
}

/// The record that goes with a negative answer, and its owner.
pub(super) fn authority() -> Option<(Name, RData)> {
    let soa = SOA::new(full("ns.dns")?, full("hostmaster")?, 1, 7200, 1800, 86_400, TTL);
    Some((Name::from_ascii(format!("{DOMAIN}.")).ok()?, RData::SOA(soa)))
}

pub fn look_up(cluster: &Cluster, name: &Name, kind: RecordType) -> Found {
    let labels: Vec<_> =
        name.iter().map(|it| String::from_utf8_lossy(it).to_ascii_lowercase()).collect();
    let labels: Vec<_> = labels.iter().map(String::as_str).collect();
    let records = match labels[..] {
        [_, _, _, _, "in-addr", "arpa"] => match name.parse_arpa_name().map(|it| it.addr()) {
            Ok(IpAddr::V4(address)) => match pointers(cluster, address) {
                found if !found.is_empty() => Some(found),
                _ if is_the_clusters(cluster, address) => None,
                _ => return Found::Elsewhere,
            },
            _ => return Found::Elsewhere,
        },
        [ref inner @ .., "cluster", "local"] => inside(cluster, inner, kind),
        _ => return Found::Elsewhere,
    };
    let Some(mut records) = records else { return Found::NoSuchName };
    if let [RData::CNAME(CNAME(other))] = &records[..] {
        return Found::Alias(other.clone());
    }
    records.retain(|record| kind == RecordType::ANY || record.record_type() == kind);
    Found::Records(records)
}

/// The records of a name within the domain, if it exists.
fn inside(cluster: &Cluster, labels: &[&str], kind: RecordType) -> Option<Vec<RData>> {
    match *labels {
        [] => Some(vec![authority()?.1]),
        ["dns-version"] => Some(vec![RData::TXT(TXT::try_from(SPECIFICATION.to_owned()).ok()?)]),
        ["svc" | "pod"] | [_, "pod"] => Some(Vec::new()),
        [address, _, "pod"] => Some(vec![a(address.replace('-', ".").parse().ok()?)]),
        [namespace, "svc"] => within(&cluster.services, namespace).next().map(|_| Vec::new()),
        [ref part @ .., name, namespace, "svc"] => {
            let key = format!("{namespace}/{name}");
            Named { cluster, service: cluster.services.get(&key)?, key: &key }.records(part, kind)
        }
        _ => None,
    }
}

/// A Service, and the names at and under its own.
struct Named<'a> {
    cluster: &'a Cluster,
    service: &'a Service,
    key: &'a str,
}

impl Named<'_> {
    fn records(&self, part: &[&str], kind: RecordType) -> Option<Vec<RData>> {
        let Service { address, alias, ports, .. } = self.service;
        let is_over = |port: &Port, label: &str| label == format!("_{}", port.protocol);
        let records: Vec<_> = match (part, alias) {
            ([], Some(alias)) => {
                let other = Name::from_ascii(format!("{}.", alias.trim_end_matches('.'))).ok()?;
                vec![RData::CNAME(CNAME(other))]
            }
            (_, Some(_)) => return None,
            ([], _) if kind == RecordType::SRV && !ports.is_empty() => {
                ports.iter().flat_map(|port| self.servers(port)).collect()
            }
            ([], _) => address.map_or_else(|| self.addresses(|_| true), |it| vec![a(it)]),
            ([protocol], _) if ports.iter().any(|port| is_over(port, protocol)) => {
                return Some(Vec::new());
            }
            ([host], _) => self.addresses(|it| label(it) == *host || dashed(it) == *host),
            ([name, protocol], _) => {
                let name = name.strip_prefix('_').filter(|name| !name.is_empty())?;
                self.servers(ports.iter().find(|it| it.name == name && is_over(it, protocol))?)
            }
            _ => return None,
        };
        (!records.is_empty()).then_some(records)
    }

    fn addresses(&self, counts: impl Fn(&Endpoint) -> bool) -> Vec<RData> {
        let endpoints = self.cluster.slices_of(self.key).flat_map(|slice| &slice.endpoints);
        let ready = endpoints.filter(|endpoint| endpoint.is_ready && counts(endpoint));
        ready.map(|it| it.address).collect::<BTreeSet<_>>().into_iter().map(a).collect()
    }

    fn servers(&self, port: &Port) -> Vec<RData> {
        let mut servers = BTreeSet::new();
        if self.service.address.is_some() {
            servers.extend(name_of(self.key, None).map(|name| (name, port.number)));
        } else {
            for slice in self.cluster.slices_of(self.key) {
                let ready = slice.endpoints.iter().filter(|endpoint| endpoint.is_ready);
                servers.extend(
                    ready.filter_map(|it| name_of(self.key, Some(it)).zip(slice.port_for(port))),
                );
            }
        }
        let weight = (100 / servers.len().max(1)).max(1) as u16;
        servers
            .into_iter()
            .map(|(name, port)| RData::SRV(SRV::new(0, weight, port, name)))
            .collect()
    }
}

/// The names of a Service's address, or of a headless Service's endpoint.
fn pointers(cluster: &Cluster, address: Ipv4Addr) -> Vec<RData> {
    let services = cluster.services.iter().filter(|(_, it)| it.address == Some(address));
    let mut names: BTreeSet<_> = services.filter_map(|(key, _)| name_of(key, None)).collect();
    for slice in cluster.slices.values() {
        let is_headless = || {
            let service = cluster.services.get(&slice.service);
            service.is_some_and(|it| it.address.is_none() && it.alias.is_none())
        };
        let found = slice.endpoints.iter().find(|it| it.address == address && it.is_ready);
        names.extend(
            found.filter(|_| is_headless()).and_then(|it| name_of(&slice.service, Some(it))),
        );
    }
    names.into_iter().map(|name| RData::PTR(PTR(name))).collect()
}

fn is_the_clusters(cluster: &Cluster, address: Ipv4Addr) -> bool {
    let of_nodes = cluster.nodes.values().filter_map(|node| node.range);
    of_nodes.chain([ranges::PODS, ranges::SERVICES]).any(|range| range.contains(&address))
}

/// The name of the Service with this key, or of one of its endpoints.
fn name_of(key: &str, endpoint: Option<&Endpoint>) -> Option<Name> {
    let (namespace, service) = key.split_once('/')?;
    let host = endpoint.map(|endpoint| label(endpoint) + ".").unwrap_or_default();
    full(&format!("{host}{service}.{namespace}.svc"))
}

fn full(inner: &str) -> Option<Name> {
    Name::from_ascii(format!("{inner}.{DOMAIN}.")).ok()
}

fn label(endpoint: &Endpoint) -> String {
    endpoint.hostname.as_deref().map_or_else(|| dashed(endpoint), str::to_owned)
}

fn dashed(endpoint: &Endpoint) -> String {
    endpoint.address.to_string().replace('.', "-")
}

fn a(address: Ipv4Addr) -> RData {
    RData::A(address.into())
}
