//! What a node knows of the rest of the cluster. No I/O.
//!
//! Users write Services and EndpointSlices, and other nodes report their own addresses. So each
//! object is read into parsed addresses and numbers, and whatever does not fit is left out.

mod peer;
mod service;
mod slice;
mod variables;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use objects::meta::Meta;
use objects::ranges;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::peer::{NodePeer, Peer};
pub use self::service::{Port, Protocol, Service};
pub use self::slice::{Endpoint, Slice};

/// The key of the Service by which pods reach the API server.
pub(super) const API_SERVICE: &str = "default/kubernetes";

/// Objects are kept by their [`key`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    pub services: BTreeMap<String, Service>,
    pub slices: BTreeMap<String, Slice>,
    pub nodes: BTreeMap<String, NodePeer>,
    /// This node's pod range. It outlasts the Node, which is registered again if it is deleted.
    #[serde(with = "range_as_text")]
    pub range: Option<Ipv4Net>,
    /// Whether all three kinds have been listed, by this agent or an earlier one.
    pub is_complete: bool,
}

/// `NAMESPACE/NAME`, or the name alone.
pub fn key(object: &Value) -> String {
    match object.namespace() {
        "" => object.name().to_owned(),
        namespace => format!("{namespace}/{}", object.name()),
    }
}

impl Cluster {
    /// The slices of the Service with this key.
    pub(super) fn slices_of<'a>(&'a self, service: &'a str) -> impl Iterator<Item = &'a Slice> {
        let (namespace, _) = service.split_once('/').unwrap_or_default();
        let nearby = within(&self.slices, namespace).map(|(_, slice)| slice);
        nearby.filter(move |slice| slice.service == service)
    }
}

/// The objects of one namespace, by name.
pub(super) fn within<'a, T>(
    objects: &'a BTreeMap<String, T>,
    namespace: &str,
) -> impl Iterator<Item = (&'a str, &'a T)> + use<'a, T> {
    let prefix = format!("{namespace}/");
    let onwards = objects.range(prefix.clone()..);
    onwards.map_while(move |(key, object)| Some((key.strip_prefix(&prefix)?, object)))
}

/// An address to which a node may send others' packets: not its own loopback, not a cloud's
/// metadata service, and not one that stands for many.
fn routable(text: &str) -> Option<Ipv4Addr> {
    let address: Ipv4Addr = text.parse().ok()?;
    let is_special = matches!(address.octets()[0], 0 | 127 | 224..=239)
        || address.is_broadcast()
        || address.is_link_local();
    (!is_special && !ranges::SERVICES.contains(&address)).then_some(address)
}

fn port_number(object: &Value, pointer: &str) -> Option<u16> {
    object.integer(pointer)?.try_into().ok().filter(|number| *number != 0)
}

mod range_as_text {
    use ipnet::Ipv4Net;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    pub(super) fn serialize<S: Serializer>(it: &Option<Ipv4Net>, to: S) -> Result<S::Ok, S::Error> {
        it.map(|range| range.to_string()).serialize(to)
    }

    pub(super) fn deserialize<'a, D: Deserializer<'a>>(
        from: D,
    ) -> Result<Option<Ipv4Net>, D::Error> {
        let text = Option::<String>::deserialize(from)?;
        text.map(|text| text.parse().map_err(de::Error::custom)).transpose()
    }
}
