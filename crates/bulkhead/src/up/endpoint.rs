//! Where the server listens, and the certificates that the server and its first clients show there.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4};
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Result, anyhow};
use authority::{Authority, Credential, Subject};
use policy::group;
use tokio::net::{TcpListener, TcpSocket};

use super::advertised::{self, Advertised};
use super::arguments::host_name;
use crate::kubeconfig::Kubeconfig;

/// Copies of earlier administrators' kubeconfigs stay good for this long.
pub(super) const CLIENT_LIFETIME: Duration = Duration::from_hours(365 * 24);

/// All nodes reconnect at once after a restart.
const BACKLOG: u32 = 4096;

/// The names by which any cluster's server is reached, from its own machine and from pods.
const STANDARD_NAMES: [&str; 8] = [
    "localhost",
    "127.0.0.1",
    "::1",
    "10.96.0.1",
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
];

#[derive(Clone)]
pub(super) struct Endpoint {
    /// With its real port.
    bound: SocketAddr,
    advertised: Option<Advertised>,
}

impl Endpoint {
    pub(super) fn bind(
        address: SocketAddr,
        advertised: Option<Advertised>,
    ) -> Result<(Self, TcpListener)> {
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            // The connections of the last run linger for a minute.
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            let listener = socket.listen(BACKLOG)?;
            Ok((Self { bound: listener.local_addr()?, advertised }, listener))
        };
        bind().map_err(|error: io::Error| {
            let reason = match error.kind() {
                io::ErrorKind::AddrInUse => {
                    "the port is taken, perhaps by a running cluster".into()
                }
                io::ErrorKind::AddrNotAvailable => "this machine has no such address".into(),
                io::ErrorKind::PermissionDenied => "the port needs root".into(),
                _ => error.to_string(),
            };
            anyhow!("cannot listen on {address}: {reason}; choose another with --listen")
        })
    }

    pub(super) fn serving_certificate(
        &self,
        authority: &Authority,
        more: &[String],
    ) -> Result<Credential> {
        let mut names = BTreeSet::from(STANDARD_NAMES.map(String::from));
        names.extend([host_name(), self.reachable().ip().to_string()]);
        names.extend(more.iter().cloned());
        names.extend(self.advertised.iter().map(|advertised| advertised.host.clone()));
        if self.bound.ip().is_unspecified() {
            let trie = fs::read_to_string("/proc/net/fib_trie").unwrap_or_default();
            names.extend(node::machine::address::all(&trie).iter().map(Ipv4Addr::to_string));
        }
        Ok(authority.issue_serving(names)?)
    }

    /// Writes a kubeconfig that may do anything.
    pub(super) fn admit_administrator(&self, authority: &Authority, path: &Path) -> Result<()> {
        let subject = Subject { name: "admin".into(), groups: vec![group::MASTERS.into()] };
        let credential = authority.issue_client(&subject, CLIENT_LIFETIME)?;
        self.kubeconfig(authority, subject.name, credential).write(path)
    }

    /// The way in for a client on this machine.
    pub(super) fn kubeconfig(
        &self,
        authority: &Authority,
        user: String,
        credential: Credential,
    ) -> Kubeconfig {
        let servers = vec![format!("https://{}", self.reachable())];
        Kubeconfig { servers, ca_pem: authority.ca_pem().to_owned(), user, credential }
    }

    /// The `HOST:PORT` at which other servers connect.
    pub(super) fn for_servers(&self) -> String {
        match &self.advertised {
            Some(Advertised { host, port }) if host.parse::<IpAddr>().is_err() => {
                format!("{host}:{}", port.unwrap_or(self.bound.port()))
            }
            _ => self.address().to_string(),
        }
    }

    /// Where the `kubernetes` Service leads, unless no pod could connect there.
    pub(super) fn for_pods(&self) -> Option<SocketAddrV4> {
        let address = self.address();
        Some(SocketAddrV4::new(advertised::for_pods(address.ip())?, address.port()))
    }

    /// The advertised address. A name is of no use to a Service, and is passed over.
    fn address(&self) -> SocketAddr {
        let given = self.advertised.as_ref().and_then(|Advertised { host, port }| {
            Some(SocketAddr::new(host.parse().ok()?, port.unwrap_or(self.bound.port())))
        });
        given.unwrap_or_else(|| self.seen_from_outside())
    }

    /// Where another machine most likely connects.
    fn seen_from_outside(&self) -> SocketAddr {
        if self.bound.ip().is_unspecified() {
            return (node::machine::address::own(), self.bound.port()).into();
        }
        self.bound
    }

    /// Where a client on this machine connects.
    fn reachable(&self) -> SocketAddr {
        let host = match self.bound.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            host => host,
        };
        SocketAddr::new(host, self.bound.port())
    }
}
