use std::fmt;
use std::net::Ipv4Addr;

use objects::meta::Meta;
use objects::ranges;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::port_number;

const DEFAULT_AFFINITY_SECONDS: i64 = 10_800;

/// What the rules and DNS need of a Service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Service {
    /// `None` if it is headless, or an alias.
    pub address: Option<Ipv4Addr>,
    /// The name that an `ExternalName` Service stands for.
    pub alias: Option<String>,
    pub ports: Vec<Port>,
    /// For how long a client stays with its endpoint.
    pub affinity_seconds: Option<u32>,
    pub internal_is_local: bool,
    pub external_is_local: bool,
    /// Its label hands it to another program than the node's own.
    pub has_other_proxy: bool,
}

/// A port of a Service, or of the endpoints in a slice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    pub protocol: Protocol,
    pub number: u16,
    pub node_port: Option<u16>,
}

/// Displayed as nftables and DNS spell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

impl From<&Value> for Service {
    fn from(service: &Value) -> Self {
        let spec = service.at("/spec");
        let is_alias = spec.text("/type") == "ExternalName";
        let address = spec.text("/clusterIP").parse().ok();
        let seconds = spec.integer("/sessionAffinityConfig/clientIP/timeoutSeconds");
        let seconds = seconds.unwrap_or(DEFAULT_AFFINITY_SECONDS).clamp(1, 86_400) as u32;
        Self {
            address: address.filter(|address| !is_alias && ranges::SERVICES.contains(address)),
            alias: is_alias.then(|| spec.text("/externalName").to_owned()),
            ports: spec.items("/ports").iter().filter_map(Port::read).collect(),
            affinity_seconds: (spec.text("/sessionAffinity") == "ClientIP").then_some(seconds),
            internal_is_local: spec.text("/internalTrafficPolicy") == "Local",
            external_is_local: spec.text("/externalTrafficPolicy") == "Local",
            has_other_proxy: service.label("service.kubernetes.io/service-proxy-name").is_some(),
        }
    }
}

impl Port {
    /// What a Service's port shares with the port that stands behind it in a slice.
    pub(in crate::network) fn key(&self) -> (&str, Protocol) {
        (&self.name, self.protocol)
    }

    pub(super) fn read(port: &Value) -> Option<Self> {
        Some(Self {
            name: port.text("/name").to_owned(),
            protocol: Protocol::read(port.text("/protocol"))?,
            number: port_number(port, "/port")?,
            node_port: port_number(port, "/nodePort"),
        })
    }
}

impl Protocol {
    pub(in crate::network) fn read(text: &str) -> Option<Self> {
        match text {
            "" | "TCP" => Some(Self::Tcp),
            "UDP" => Some(Self::Udp),
            "SCTP" => Some(Self::Sctp),
            _ => None,
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
            Self::Sctp => "sctp",
        })
    }
}
