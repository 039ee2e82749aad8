//! The node's client of the API server.
//!
//! `kube` reads the kubeconfig but makes no request: its client logs the bodies that it cannot
//! decode, and here a body may be a Secret.

mod connection;
mod error;
mod path;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, CONNECTION, CONTENT_TYPE, UPGRADE, USER_AGENT};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::upgrade::Upgraded;
use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::connection::PING_INTERVAL;
use self::connection::{Connections, Http};
pub(crate) use self::error::Error;
pub(crate) use self::path::Path;
pub(crate) use self::watch::{Change, Watch};

const JSON: &str = "application/json";
const STRATEGIC_MERGE: &str = "application/strategic-merge-patch+json";
/// How long a request may take. A watch has this long to begin, and then no limit.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Makes requests with the node's certificate. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Client(Arc<RwLock<Arc<Connections>>>);

impl Client {
    /// Reads the kubeconfig. The server is not contacted until the first request.
    pub(crate) async fn new(kubeconfig: &std::path::Path) -> Result<Self, String> {
        let connections = Connections::from_kubeconfig(kubeconfig).await;
        let connections = connections.map_err(|error| error.to_string())?;
        Ok(Self(Arc::new(RwLock::new(Arc::new(connections)))))
    }

    /// Reads the kubeconfig again, for all clones. What is under way keeps its connection.
    pub(crate) async fn reload(&self, kubeconfig: &std::path::Path) -> Result<(), String> {
        let fresh = Self::new(kubeconfig).await?.connections();
        *self.0.write() = fresh;
        Ok(())
    }

    /// The host and port of the server in use.
    pub(crate) fn server_address(&self) -> Option<String> {
        let server: http::Uri = self.connections().server().1.parse().ok()?;
        Some(format!("{}:{}", server.host()?, server.port_u16().unwrap_or(443)))
    }

    fn connections(&self) -> Arc<Connections> {
        Arc::clone(&self.0.read())
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &Path) -> Result<T, Error> {
        self.call(Method::GET, path, None).await
    }

    pub(crate) async fn create<T: DeserializeOwned>(
        &self,
        collection: &Path,
        object: &Value,
    ) -> Result<T, Error> {
        self.call(Method::POST, collection, Some(object)).await
    }

    /// Sends a strategic merge patch.
    pub(crate) async fn patch<T: DeserializeOwned>(
        &self,
        path: &Path,
        patch: &Value,
    ) -> Result<T, Error> {
        self.call(Method::PATCH, path, Some(patch)).await
    }

    pub(crate) async fn delete(&self, path: &Path, options: &Value) -> Result<(), Error> {
        self.call(Method::DELETE, path, Some(options)).await.map(|serde::de::IgnoredAny| ())
    }

    /// Opens a connection of its own and switches it to `protocol`.
    pub(crate) async fn upgrade(&self, path: &Path, protocol: &str) -> Result<Upgraded, Error> {
        let request = self
            .request(Method::POST, path)
            .header(CONNECTION, "Upgrade")
            .header(UPGRADE, protocol);
        self.in_time(async {
            let response = send(&self.connections().upgradable, request, Vec::new()).await?;
            if response.status() != StatusCode::SWITCHING_PROTOCOLS {
                return Err(refusal(response).await);
            }
            hyper::upgrade::on(response).await.map_err(Error::unreachable)
        })
        .await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &Path,
        body: Option<&Value>,
    ) -> Result<T, Error> {
        self.in_time(async {
            let answer = self.begin(method, path, body).await?.collect().await;
            Ok(serde_json::from_slice(&answer.map_err(Error::unreachable)?.to_bytes())?)
        })
        .await
    }

    /// Sends a request, and returns the body of a successful answer unread.
    async fn begin(
        &self,
        method: Method,
        path: &Path,
        body: Option<&Value>,
    ) -> Result<Incoming, Error> {
        let media_type = if method == Method::PATCH { STRATEGIC_MERGE } else { JSON };
        let request = self.request(method, path).header(CONTENT_TYPE, media_type);
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        let response = send(&self.connections().shared, request, body).await?;
        if response.status().is_success() {
            Ok(response.into_body())
        } else {
            Err(refusal(response).await)
        }
    }

    /// Gives a request its time. If the server fails it, the caller's retry goes to the next one.
    async fn in_time<T>(
        &self,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let connections = self.connections();
        let (turn, _) = connections.server();
        let outcome = tokio::time::timeout(TIMEOUT, request).await.unwrap_or_else(|_| {
            Err(Error::Unreachable(format!("no answer within {} s", TIMEOUT.as_secs())))
        });
        if let Err(Error::Unreachable(_) | Error::Refused { code: 503 | 504, .. }) = outcome {
            connections.give_up_on(turn);
        }
        outcome
    }

    fn request(&self, method: Method, path: &Path) -> http::request::Builder {
        Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.connections().server().1))
            .header(ACCEPT, JSON)
            .header(USER_AGENT, concat!("bulkhead-node/", env!("CARGO_PKG_VERSION")))
    }
}

async fn send(
    http: &Http,
    request: http::request::Builder,
    body: Vec<u8>,
) -> Result<Response<Incoming>, Error> {
    let request = request.body(Full::from(body)).map_err(Error::unreachable)?;
    http.request(request).await.map_err(Error::unreachable)
}

async fn refusal(response: Response<Incoming>) -> Error {
    let code = response.status();
    let body = response.into_body().collect().await.map(|body| body.to_bytes());
    Error::refused(code, &body.unwrap_or_default())
}
