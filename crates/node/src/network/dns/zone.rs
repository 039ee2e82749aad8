//! The names of the cluster, as the Kubernetes DNS specification has them. No I/O.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use std::slice;

use hickory_proto::rr::rdata::{CNAME, PTR, SOA, SRV, TXT};
use hickory_proto::rr::{Name, RData, RecordType};
use objects::ranges;

use super::DOMAIN;
use crate::network::cluster::{Cluster, Endpoint, Port, Service, within};

/// For how many seconds an answer may be kept, a negative one too.
pub const TTL: u32 = 5;
const SPECIFICATION: &str = "1.1.0";

/// About as many as fit into a message. One Service's ports and endpoints can make millions.
const MOST_ADDRESSES: usize = 4096;
const MOST_NAMES: usize = 1024;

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
            ([], _) if kind == RecordType::SRV && !ports.is_empty() => self.servers(ports),
            ([], _) => address.map_or_else(|| self.addresses(|_| true), |it| vec![a(it)]),
            ([protocol], _) if ports.iter().any(|port| is_over(port, protocol)) => {
                return Some(Vec::new());
            }
            ([host], _) => {
                let spelled = host.replace('-', ".").parse().ok();
                self.addresses(|it| {
                    it.hostname.as_deref() == Some(*host) || Some(it.address) == spelled
                })
            }
            ([name, protocol], _) => {
                let name = name.strip_prefix('_').filter(|name| !name.is_empty())?;
                let port = ports.iter().find(|it| it.name == name && is_over(it, protocol))?;
                self.servers(slice::from_ref(port))
            }
            _ => return None,
        };
        (!records.is_empty()).then_some(records)
    }

    fn addresses(&self, counts: impl Fn(&Endpoint) -> bool) -> Vec<RData> {
        let endpoints = self.cluster.slices_of(self.key).flat_map(|slice| &slice.endpoints);
        let ready = endpoints.filter(|endpoint| endpoint.is_ready && counts(endpoint));
        let addresses: BTreeSet<_> = ready.map(|it| it.address).take(MOST_ADDRESSES).collect();
        addresses.into_iter().map(a).collect()
    }

    fn servers(&self, ports: &[Port]) -> Vec<RData> {
        let mut found = Vec::new();
        if self.service.address.is_some() {
            found.extend(ports.iter().map(|port| (None, port.number)).take(MOST_NAMES));
        } else {
            let wanted: BTreeSet<_> = ports.iter().map(Port::key).collect();
            for slice in self.cluster.slices_of(self.key) {
                let ready = Vec::from_iter(slice.endpoints.iter().filter(|it| it.is_ready));
                let ports = slice.ports.iter().filter(|port| wanted.contains(&port.key()));
                let pairs = ports.flat_map(|port| ready.iter().map(|it| (Some(*it), port.number)));
                found.extend(pairs.take(MOST_NAMES - found.len()));
            }
        }
        let named = |(endpoint, number)| Some((name_of(self.key, endpoint)?, number));
        let servers: BTreeSet<_> = found.into_iter().filter_map(named).collect();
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
    let members = cluster.slices.values().filter_map(|slice| {
        let found = slice.endpoints.iter().find(|it| it.address == address && it.is_ready)?;
        let service = cluster.services.get(&slice.service)?;
        let is_headless = service.address.is_none() && service.alias.is_none();
        is_headless.then_some((&slice.service, Some(found)))
    });
    let all = services.map(|(key, _)| (key, None)).chain(members).take(MOST_NAMES);
    let names: BTreeSet<_> = all.filter_map(|(key, endpoint)| name_of(key, endpoint)).collect();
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
    let dashed = || endpoint.address.to_string().replace('.', "-");
    endpoint.hostname.as_deref().map_or_else(dashed, str::to_owned)
}

fn a(address: Ipv4Addr) -> RData {
    RData::A(address.into())
}
