//! What the endpoint controllers keep of a pod.

use std::net::IpAddr;
use std::sync::Arc;

use objects::meta::Meta;
use objects::pod;
use serde_json::{Value, json};

use super::service::Family;
use crate::control::{Key, Outline};
use crate::labels::Labels;
use crate::shared::{Pool, Text};

#[derive(PartialEq)]
pub(super) struct Backend {
    pub(super) uid: Text,
    pub(super) labels: Labels,
    pub(super) node: Text,
    pub(super) is_ready: bool,
    pub(super) is_terminating: bool,
    addresses: Box<[IpAddr]>,
    named_ports: Arc<Box<[NamedPort]>>,
    hostname: Text,
    subdomain: Text,
}

#[derive(PartialEq)]
struct NamedPort {
    name: Text,
    protocol: Text,
    number: i64,
}

impl Backend {
    pub(super) fn outline() -> Outline {
        Outline::of(&[
            "/metadata/deletionTimestamp",
            "/metadata/labels",
            "/spec/containers/ports",
            "/spec/hostname",
            "/spec/initContainers/ports",
            "/spec/initContainers/restartPolicy",
            "/spec/nodeName",
            "/spec/subdomain",
            "/status/conditions/status",
            "/status/conditions/type",
            "/status/phase",
            "/status/podIPs",
        ])
    }

    /// `None` for one that has no address, or has ended and so may have passed it on.
    pub(super) fn read(pod: &Value) -> Option<Self> {
        static PORTS: Pool<Box<[NamedPort]>> = Pool::new();
        let listed = pod.items("/status/podIPs").iter().map(|entry| entry.text("/ip"));
        let addresses: Box<[_]> =
            listed.filter_map(|address| address.parse().ok()).filter(is_publishable).collect();
        if addresses.is_empty() || pod::is_finished(pod) {
            return None;
        }
        let sidecars = pod.items("/spec/initContainers").iter().filter(|it| pod::is_sidecar(it));
        let lasting = pod.items("/spec/containers").iter().chain(sidecars);
        let named_ports = lasting.flat_map(|it| it.items("/ports")).filter_map(|port| {
            let (name, protocol) = (port["name"].as_str()?.into(), port.text("/protocol").into());
            Some(NamedPort { name, protocol, number: port.integer("/containerPort")? })
        });
        Some(Self {
            uid: pod.uid().into(),
            labels: Labels::of(pod),
            node: pod.text("/spec/nodeName").into(),
            is_ready: pod.condition_holds("Ready"),
            is_terminating: pod.is_terminating(),
            addresses,
            named_ports: PORTS.share(pod.at("/spec/containers"), named_ports.collect()),
            hostname: pod.text("/spec/hostname").into(),
            subdomain: pod.text("/spec/subdomain").into(),
        })
    }

    pub(super) fn address(&self, family: Family) -> Option<IpAddr> {
        self.addresses.iter().copied().find(|address| address.is_ipv4() == (family == Family::V4))
    }

    pub(super) fn port(&self, name: &str, protocol: &str) -> Option<i64> {
        let mut ports = self.named_ports.iter();
        ports.find(|port| (&*port.name, &*port.protocol) == (name, protocol)).map(|it| it.number)
    }

    /// The fields that both kinds of endpoint have. A pod has a host name only under the Service
    /// that its subdomain names.
    pub(super) fn identity(&self, key: &Key, service: &Key) -> Value {
        let Key { namespace, name } = key;
        let hostname = Some(&self.hostname).filter(|_| self.subdomain == service.name);
        super::present(json!({
            "targetRef": {"kind": "Pod", "namespace": namespace, "name": name, "uid": self.uid},
            "nodeName": Some(&self.node).filter(|node| !node.is_empty()),
            "hostname": hostname.filter(|name| !name.is_empty()),
        }))
    }
}

/// The server refuses an object that lists any other address, so one node that reported one would
/// freeze the endpoints of the pods on all the others.
fn is_publishable(address: &IpAddr) -> bool {
    let is_on_link = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => {
            address.is_unicast_link_local() || address.to_ipv4_mapped().is_some()
        }
    };
    !(is_on_link || address.is_unspecified() || address.is_loopback() || address.is_multicast())
}
