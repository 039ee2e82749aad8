use std::net::Ipv4Addr;

use objects::meta::Meta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Port, routable};

/// What the rules and DNS need of an EndpointSlice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    /// The key of its Service.
    pub service: String,
    pub ports: Vec<Port>,
    pub endpoints: Vec<Endpoint>,
}

/// An endpoint that is ready, or that still serves while it terminates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub address: Ipv4Addr,
    pub is_ready: bool,
    pub is_local: bool,
    pub hostname: Option<Box<str>>,
}

impl Slice {
    /// Reads a slice as the node of this name sees it.
    pub fn read(slice: &Value, node: &str) -> Self {
        let service = slice.label("kubernetes.io/service-name").unwrap_or_default();
        let endpoints = slice.items("/endpoints").iter();
        let endpoints = endpoints.filter(|_| slice.text("/addressType") == "IPv4");
        Self {
            service: format!("{}/{service}", slice.namespace()),
            ports: slice.items("/ports").iter().filter_map(Port::read).collect(),
            endpoints: endpoints.filter_map(|endpoint| Endpoint::read(endpoint, node)).collect(),
        }
    }
}

impl Endpoint {
    fn read(endpoint: &Value, node: &str) -> Option<Self> {
        let unless_denied = |pointer| endpoint.at(pointer).as_bool() != Some(false);
        let is_ready = unless_denied("/conditions/ready");
        let is_draining =
            unless_denied("/conditions/serving") && endpoint.flag("/conditions/terminating");
        let hostname = Some(endpoint.text("/hostname")).filter(|name| !name.is_empty());
        let address = routable(endpoint.texts("/addresses").next()?)?;
        (is_ready || is_draining).then(|| Self {
            address,
            is_ready,
            is_local: endpoint.text("/nodeName") == node,
            hostname: hostname.map(Into::into),
        })
    }
}
