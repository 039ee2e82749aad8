//! Where a probe or a hook connects to. No I/O.

use std::net::{IpAddr, Ipv4Addr};

use k8s_openapi::api::core::v1::{Container, HTTPGetAction};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use url::Url;

use crate::machine::Machine;
use crate::pod::Pod;

/// The container that is to be checked.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub pod: &'a Pod,
    pub container: &'a Container,
    pub machine: &'a Machine,
    /// The address of the pod's own network.
    pub address: Option<IpAddr>,
}

impl Target<'_> {
    /// The host that is `named`, or else the pod itself.
    pub(super) fn host(&self, named: Option<&str>) -> String {
        let own =
            || self.pod.address(self.machine, self.address).unwrap_or(Ipv4Addr::LOCALHOST.into());
        named.filter(|name| !name.is_empty()).map_or_else(|| own().to_string(), str::to_owned)
    }

    /// No name is looked up: the node's resolver would carry the pod's words out of its network.
    pub fn address(&self, host: &str) -> Result<IpAddr, String> {
        let mut aliases = self.pod.spec.host_aliases.iter().flatten();
        let address =
            match aliases.find(|alias| alias.hostnames.iter().flatten().any(|name| name == host)) {
                Some(alias) => &alias.ip,
                None if host == "localhost" => "127.0.0.1",
                None => host.trim_matches(['[', ']']),
            };
        address.parse().map_err(|_| {
            format!(
                "the host {host:?} is not an address, \"localhost\" or one of the pod's hostAliases"
            )
        })
    }

    pub(super) fn port(&self, port: &IntOrString) -> Result<u16, String> {
        let number = match port {
            IntOrString::Int(number) => *number,
            IntOrString::String(name) => {
                let mut ports = self.container.ports.iter().flatten();
                let named = ports.find(|port| port.name.as_ref() == Some(name));
                named
                    .ok_or_else(|| format!("the container has no port named {name:?}"))?
                    .container_port
            }
        };
        u16::try_from(number).map_err(|_| format!("{number} is not a port"))
    }

    /// What an `httpGet` asks for. Nothing in its path can change the host.
    pub fn url(&self, get: &HTTPGetAction) -> Result<Url, String> {
        let scheme = if get.scheme.as_deref() == Some("HTTPS") { "https" } else { "http" };
        let (host, port) = (self.host(get.host.as_deref()), self.port(&get.port)?);
        let host = match self.address(&host)? {
            IpAddr::V6(address) if host.contains(':') => format!("[{address}]"),
            _ => host,
        };
        let url = Url::parse(&format!("{scheme}://{host}:{port}/"));
        let mut url = url.map_err(|error| format!("the host {host:?} cannot be used: {error}"))?;
        let whole = get.path.as_deref().unwrap_or_default();
        let (path, query) =
            whole.split_once('?').map_or((whole, None), |(path, query)| (path, Some(query)));
        url.set_path(path);
        url.set_query(query);
        Ok(url)
    }
}
