//! Turns the node's kubeconfig into connections.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::Uri;
use http_body_util::Full;
use hyper_rustls::{
    DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, ResolveServerName,
};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use objects::enrolment::AGENT_MARK;

/// How often a quiet connection is pinged, and how long the answer may take.
pub(crate) const PING_INTERVAL: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) type Http =
    hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

/// The ways to the servers. Neither heeds a proxy setting in the environment.
pub(super) struct Connections {
    /// Their addresses, without a trailing slash.
    servers: Vec<String>,
    /// Counts the servers given up on, and so names the one in use.
    turn: AtomicUsize,
    /// One HTTP/2 connection that all requests and watches share.
    pub(super) shared: Http,
    /// A new HTTP/1.1 connection per request, since HTTP/2 has no upgrades.
    pub(super) upgradable: Http,
}

impl Connections {
    pub(super) async fn from_kubeconfig(path: &Path) -> Result<Self, Box<dyn std::error::Error>> {
        let kubeconfig = Kubeconfig::read_from(path)?;
        let clusters = kubeconfig.clusters.clone().into_iter().filter_map(|named| named.cluster);
        let config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        if !is_https(&config.cluster_url) {
            return Err("its server must be an https:// address".into());
        }
        // The other entries are further servers of the cluster. TLS turns away any that is not.
        let others = clusters.filter_map(|cluster| cluster.server?.parse().ok());
        let others = others.filter(|address| is_https(address) && *address != config.cluster_url);
        let servers = ([config.cluster_url.clone()].into_iter().chain(others))
            .map(|address| address.to_string().trim_end_matches('/').to_owned())
            .collect();
        let tls = config.rustls_client_config()?;
        if !tls.client_auth_cert_resolver.has_certs() {
            return Err(
                "it holds no client certificate, which is how a node proves its name".into()
            );
        }
        let server_name = config.tls_server_name.map(TryInto::try_into).transpose()?;

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let https = |protocol: &str| {
            let mut tls = tls.clone();
            tls.alpn_protocols = vec![protocol.into(), AGENT_MARK.into()];
            let name: Arc<dyn ResolveServerName + Send + Sync> = match server_name.clone() {
                Some(name) => Arc::new(FixedServerNameResolver::new(name)),
                None => Arc::new(DefaultServerNameResolver::default()),
            };
            HttpsConnector::new(tcp.clone(), tls, true, name)
        };
        let client = || hyper_util::client::legacy::Client::builder(TokioExecutor::new());

        Ok(Self {
            servers,
            turn: AtomicUsize::default(),
            shared: client()
                .timer(TokioTimer::new())
                .pool_idle_timeout(None)
                .http2_only(true)
                .http2_keep_alive_interval(PING_INTERVAL)
                .http2_keep_alive_timeout(PING_INTERVAL)
                .http2_keep_alive_while_idle(true)
                .build(https("h2")),
            upgradable: client().pool_max_idle_per_host(0).build(https("http/1.1")),
        })
    }

    /// The turn of the server in use, and its address.
    pub(super) fn server(&self) -> (usize, &str) {
        let turn = self.turn.load(Ordering::Relaxed);
        (turn, &self.servers[turn % self.servers.len()])
    }

    /// Moves on to the next server, unless another request that failed in this `turn` has.
    pub(super) fn give_up_on(&self, turn: usize) {
        let next = turn.wrapping_add(1);
        let _ = self.turn.compare_exchange(turn, next, Ordering::Relaxed, Ordering::Relaxed);
    }
}

fn is_https(address: &Uri) -> bool {
    address.scheme_str() == Some("https")
}
