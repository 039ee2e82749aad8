//! A blocking HTTPS client, for the requests that kubectl would not send or would hide.

mod reply;
mod request;
mod socket;

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

pub use self::reply::{Reply, Watch};
pub use self::request::Request;
pub use self::socket::Socket;

const JSON: &str = "application/json";

type Pool = hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

/// The one version of HTTP that a client offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// HTTP/1.1.
    Http1,
    /// HTTP/2, which is the default.
    Http2,
}

/// A client of one server, in the network of the thread that made it. Threads may share it.
#[derive(Clone)]
pub struct Client {
    config: kube::Config,
    protocol: Protocol,
    token: Option<String>,
    pool: Pool,
    runtime: Arc<Runtime>,
}

impl Client {
    /// A client with the kubeconfig's server, certificate authority and client certificate.
    pub fn from_kubeconfig(path: &Path) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = Arc::new(runtime.expect("a thread can be started"));
        let kubeconfig = Kubeconfig::read_from(path).expect("the kubeconfig can be read");
        let options = KubeConfigOptions::default();
        let config = runtime.block_on(kube::Config::from_custom_kubeconfig(kubeconfig, &options));
        Self::new(config.expect("the kubeconfig is complete"), Protocol::Http2, runtime)
    }

    fn new(config: kube::Config, protocol: Protocol, runtime: Arc<Runtime>) -> Self {
        let tls = config.rustls_client_config().expect("the kubeconfig's certificates are sound");
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let https = HttpsConnectorBuilder::new().with_tls_config(tls).https_only();
        let https = match protocol {
            Protocol::Http1 => https.enable_http1().wrap_connector(tcp),
            Protocol::Http2 => https.enable_http2().wrap_connector(tcp),
        };
        let mut pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
        let pool = pool.http2_only(protocol == Protocol::Http2).build(https);
        Self { config, protocol, token: None, pool, runtime }
    }

    /// A client of the same server with no credential.
    pub fn anonymous(&self) -> Self {
        let mut config = self.config.clone();
        config.auth_info = AuthInfo::default();
        Self::new(config, self.protocol, self.runtime.clone())
    }

    /// A client of the same server whose only credential is a bearer token.
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self.anonymous() }
    }

    /// The same client on new connections, which speak `protocol`.
    pub fn with_protocol(&self, protocol: Protocol) -> Self {
        let client = Self::new(self.config.clone(), protocol, self.runtime.clone());
        Self { token: self.token.clone(), ..client }
    }

    /// The server's host and port.
    pub fn address(&self) -> &str {
        self.config.cluster_url.authority().map_or("", |authority| authority.as_str())
    }

    /// Begins any request. `path` starts with `/` and may have a query.
    pub fn request(&self, method: &str, path: &str) -> Request<'_> {
        Request::new(self, method, path)
    }

    /// Sends a GET.
    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path).send()
    }

    /// Sends a POST with a JSON body.
    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.request("POST", path).json(body).send()
    }

    /// Sends a PUT with a JSON body.
    #[track_caller]
    pub fn put(&self, path: &str, body: &Value) -> Reply {
        self.request("PUT", path).json(body).send()
    }

    /// Sends a JSON merge patch.
    #[track_caller]
    pub fn merge(&self, path: &str, patch: &Value) -> Reply {
        self.request("PATCH", path).body("application/merge-patch+json", patch.to_string()).send()
    }

    /// Sends a DELETE.
    #[track_caller]
    pub fn delete(&self, path: &str) -> Reply {
        self.request("DELETE", path).send()
    }

    /// Opens a watch; `path` has `watch=true` in its query. Fails the test if it is refused.
    #[track_caller]
    pub fn watch(&self, path: &str) -> Watch {
        match self.request("GET", path).watch() {
            Ok(watch) => watch,
            Err(reply) => panic!("the watch {path} was refused: {reply:?}"),
        }
    }

    /// Whether a GET is answered with 200. It is not while nothing listens.
    pub fn answers(&self, path: &str) -> bool {
        self.request("GET", path).try_send().is_ok_and(|reply| reply.status == 200)
    }

    /// Waits until the object at `path` exists and `holds` for it.
    #[track_caller]
    pub fn wait_for(&self, path: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut last = None;
        let found = crate::wait::at_most(crate::wait::PATIENCE, || {
            let reply = last.insert(self.get(path));
            (reply.status == 200).then(|| reply.json()).filter(&holds)
        });
        match found {
            Some(object) => object,
            None => panic!("gave up waiting for {path} to be {what}; the last reply was {last:?}"),
        }
    }
}
