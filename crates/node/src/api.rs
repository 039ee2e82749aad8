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

use http::header::{ACCEPT, CONNECTION, CONTENT_TYPE, RETRY_AFTER, UPGRADE, USER_AGENT};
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

/// The most of a `Retry-After` that is heeded. With its jitter, it fits in a request's time.
const LONGEST_RESPITE: u64 = 10;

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
            let answer = self.begin(method, path, body).await?.into_body().collect().await;
            Ok(serde_json::from_slice(&answer.map_err(Error::unreachable)?.to_bytes())?)
        })
        .await
    }

    /// Sends a request, and returns a successful answer with its body unread.
    async fn begin(
        &self,
        method: Method,
        path: &Path,
        body: Option<&Value>,
    ) -> Result<Response<Incoming>, Error> {
        let media_type = if method == Method::PATCH { STRATEGIC_MERGE } else { JSON };
        let request = self.request(method, path).header(CONTENT_TYPE, media_type);
        let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
        let response = send(&self.connections().shared, request, body).await?;
        if response.status().is_success() { Ok(response) } else { Err(refusal(response).await) }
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

/// A 429 is reported only once its `Retry-After` has passed, so no caller's retry comes sooner.
async fn refusal(response: Response<impl hyper::body::Body>) -> Error {
    let code = response.status();
    let respite = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
    let body = response.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    if let Some(seconds) = respite.filter(|_| code == StatusCode::TOO_MANY_REQUESTS) {
        let respite = Duration::from_secs(LONGEST_RESPITE.min(seconds));
        tokio::time::sleep(respite.mul_f64(1.0 + fastrand::f64() / 2.0)).await;
    }
    Error::refused(code, &body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_request_that_is_throttled_waits_as_long_as_it_is_told() {
        for (code, header, least, most) in
            [(429, "2", 2, 3), (429, "86400", 10, 15), (429, "soon", 0, 0), (504, "2", 0, 0)]
        {
            let response = Response::builder().status(code).header(RETRY_AFTER, header);
            let began = tokio::time::Instant::now();
            assert!(refusal(response.body(String::new()).unwrap()).await.is_transient());
            assert!((least..=most).contains(&began.elapsed().as_secs()), "{code}, {header}");
        }
    }
}
