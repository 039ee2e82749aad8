//! What pods take from a node: resources and host ports.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::Value;

use crate::meta::Meta;
use crate::pod;
use crate::quantity::Quantity;

/// Each pod takes one of these, so the limit on pods is a resource like any other.
const PODS: &str = "pods";

/// What one pod takes.
#[derive(PartialEq)]
pub struct Demand {
    requests: Box<[(Box<str>, Quantity)]>,
    ports: Box<[HostPort]>,
}

impl Demand {
    pub fn read(pod: &Value) -> Self {
        let mut requests = pod::requests(pod);
        requests.retain(|_, amount| !amount.is_zero());
        requests.insert(PODS, 1.into());
        let sidecars = pod.items("/spec/initContainers").iter().filter(|it| pod::is_sidecar(it));
        let lasting = pod.items("/spec/containers").iter().chain(sidecars);
        Self {
            requests: requests.into_iter().map(|(name, amount)| (name.into(), amount)).collect(),
            ports: lasting.flat_map(|it| it.items("/ports")).filter_map(HostPort::read).collect(),
        }
    }

    /// How much it requests of one resource.
    pub fn request(&self, resource: &str) -> Quantity {
        let found = self.requests.iter().find(|(name, _)| **name == *resource);
        found.map_or(Quantity::ZERO, |(_, amount)| *amount)
    }
}

#[derive(Clone, PartialEq)]
struct HostPort {
    number: i64,
    protocol: String,
    /// `None` for all of the node's addresses.
    address: Option<IpAddr>,
}

impl HostPort {
    fn read(port: &Value) -> Option<Self> {
        Some(Self {
            number: port.integer("/hostPort").filter(|number| *number > 0)?,
            protocol: port["protocol"].as_str().unwrap_or("TCP").into(),
            address: port.text("/hostIP").parse().ok().filter(|ip: &IpAddr| !ip.is_unspecified()),
        })
    }

    fn collides(&self, other: &Self) -> bool {
        (self.number, &self.protocol) == (other.number, &other.protocol)
            && self.address.zip(other.address).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

/// What all the pods on a node take.
#[derive(Clone)]
pub struct Usage {
    requested: BTreeMap<Box<str>, Quantity>,
    ports: Vec<HostPort>,
}

impl Usage {
    pub const NONE: Self = Self { requested: BTreeMap::new(), ports: Vec::new() };

    pub fn add(&mut self, demand: &Demand) {
        for (name, amount) in &demand.requests {
            self.requested.insert(name.clone(), self.requested(name) + *amount);
        }
        self.ports.extend_from_slice(&demand.ports);
    }

    /// The resources of which a node has too little left.
    pub fn shortages<'a>(
        &self,
        allocatable: impl Fn(&str) -> Quantity,
        demand: &'a Demand,
    ) -> impl Iterator<Item = &'a str> {
        let requests = demand.requests.iter();
        requests
            .filter(move |(name, amount)| self.requested(name) + *amount > allocatable(name))
            .map(|(name, _)| &**name)
    }

    pub fn taken_port(&self, demand: &Demand) -> Option<i64> {
        let is_taken = |wanted: &&HostPort| self.ports.iter().any(|port| port.collides(wanted));
        demand.ports.iter().find(is_taken).map(|port| port.number)
    }

    /// How full a node would be, in millionths. Counting pods spreads those that request nothing.
    pub fn load(&self, allocatable: impl Fn(&str) -> Quantity, demand: &Demand) -> i128 {
        let shares = ["cpu", "memory", PODS].map(|name| {
            let used = i128::from((self.requested(name) + demand.request(name)).millis());
            (used * 1_000_000).checked_div(allocatable(name).millis().into()).unwrap_or(0)
        });
        shares.iter().sum::<i128>() / 3
    }

    fn requested(&self, resource: &str) -> Quantity {
        self.requested.get(resource).copied().unwrap_or_default()
    }
}
