//! The way to a node whose tunnel another server holds.
//!
//! The server that has authorized the client asks all its peers for
//! `GET /api/v1/nodes/NAME/tunnel?path=PATH`, as itself. The one with the tunnel passes the request
//! down it, and never to a third.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use authority::Subject;
use bytes::Bytes;
use futures::future::select_ok;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper::client::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tower::BoxError;

use super::PING_INTERVAL;
use crate::authentication::Caller;
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::reply::Body;
use crate::server::Shared;
use crate::{limits, peers, transport};

/// Carries the node's status, so that it is not taken for the peer's own.
const NODE_STATUS: &str = "bulkhead-node-status";

/// A name that every server's certificate has, whatever its address.
const SERVER_NAME: &str = "kubernetes.default.svc";

/// A stream ends when its certificate does. The key never leaves this process.
const CERTIFICATE_LIFETIME: Duration = Duration::from_hours(365 * 24);

/// The node's answer, if some other server holds its tunnel.
pub(super) async fn ask(server: &Shared, node: &str, path: &str) -> Option<Response<Incoming>> {
    let addresses = peers::addresses(server);
    if addresses.is_empty() {
        return None;
    }
    let query = form_urlencoded::Serializer::new(String::new()).append_pair("path", path).finish();
    let url = format!("https://{SERVER_NAME}/api/v1/nodes/{node}/tunnel?{query}");
    let tls = connector(server).inspect_err(|error| tracing::warn!("cannot set up TLS: {error}"));
    let (tls, url) = (&tls.ok()?, &url);
    let attempts = addresses.iter().map(|address| {
        Box::pin(async move {
            let answer = ask_one(tls, address, url).await;
            answer.inspect_err(|error| tracing::debug!(address, node, "no relay: {error}"))
        })
    });
    Some(select_ok(attempts).await.ok()?.0)
}

fn connector(server: &Shared) -> Result<TlsConnector, BoxError> {
    let own = Caller::server().identity;
    let subject = Subject { name: own.name.clone(), groups: vec![policy::group::MASTERS.into()] };
    let credential = server.authority.issue_client(&subject, CERTIFICATE_LIFETIME)?;
    Ok(Arc::new(transport::peer_config(server.authority.ca_pem(), &credential)?).into())
}

async fn ask_one(
    tls: &TlsConnector,
    address: &str,
    url: &str,
) -> Result<Response<Incoming>, BoxError> {
    let name = ServerName::try_from(SERVER_NAME)?;
    let connect = async { tls.connect(name, TcpStream::connect(address).await?).await };
    let stream = tokio::time::timeout(limits::HANDSHAKE_TIMEOUT, connect).await??;
    stream.get_ref().0.set_nodelay(true)?;
    let (mut sender, connection) = Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .handshake(TokioIo::new(stream))
        .await?;
    // It ends with the response.
    tokio::spawn(connection);
    let mut response = sender.send_request(Request::get(url).body(Empty::<Bytes>::new())?).await?;
    let Some(status) = response.headers().get(NODE_STATUS) else {
        return Err(io::Error::other(format!("it answered {}", response.status())).into());
    };
    *response.status_mut() = StatusCode::from_bytes(status.as_bytes())?;
    Ok(response)
}

/// Answers a peer. The tunnel reaches every pod of its node, so no role is enough for this.
pub(super) async fn serve(call: Call) -> Result<Response<Body>> {
    let identity = &call.access.caller().identity;
    let is_master = identity.groups.iter().any(|group| group == policy::group::MASTERS);
    if !is_master || identity.name != Caller::server().identity.name {
        let message = "only the cluster's own servers may use a node's tunnel; ask for a pod's log";
        return Err(ApiError::new(StatusCode::FORBIDDEN, message));
    }
    let path = call.query.text("path");
    if !path.starts_with('/') {
        return Err(ApiError::bad_request("give the path to ask the node for"));
    }
    let (answer, body) =
        call.server.tunnels.get(&call.access.target().name, path).await?.into_parts();
    let mut response = super::pass_on(call, body);
    response.headers_mut().insert(NODE_STATUS, HeaderValue::from(answer.status.as_u16()));
    Ok(response)
}
