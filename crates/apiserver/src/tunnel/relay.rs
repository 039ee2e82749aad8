//! The way to a node whose tunnel another server holds.
//!
//! The server that has authorized the client asks all its peers for
//! `/api/v1/nodes/NAME/tunnel?path=PATH`, as itself and with the method that is meant for the node.
//! The one with the tunnel passes the request down it, and never to a third.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use authority::Subject;
use futures::future::select_ok;
use http::{HeaderValue, Method, Response, StatusCode};
use http_body_util::BodyExt;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::io::StreamReader;
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use super::exchange::{self, Input};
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
pub(super) async fn ask(
    server: &Shared,
    node: &str,
    method: &Method,
    path: &str,
) -> Option<(Response<Body>, Input)> {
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
            let answer = ask_one(tls, address, method, url).await;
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
    method: &Method,
    url: &str,
) -> Result<(Response<Body>, Input), BoxError> {
    let name = ServerName::try_from(SERVER_NAME)?;
    let connect = async { tls.connect(name, TcpStream::connect(address).await?).await };
    let stream = tokio::time::timeout(limits::HANDSHAKE_TIMEOUT, connect).await??;
    stream.get_ref().0.set_nodelay(true)?;
    let (asker, connection) = exchange::connect(stream).await?;
    // It ends with the exchange.
    tokio::spawn(connection);
    let (mut response, input) = exchange::ask(asker, method, url).await?;
    let Some(status) = response.headers().get(NODE_STATUS) else {
        return Err(io::Error::other(format!("it answered {}", response.status())).into());
    };
    *response.status_mut() = StatusCode::from_bytes(status.as_bytes())?;
    Ok((response, input))
}

/// Answers a peer. The tunnel reaches every pod of its node, so no role is enough for this.
pub(super) async fn serve(call: Call, sent: Body) -> Result<Response<Body>> {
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
    let method = if call.verb() == "get" { Method::GET } else { Method::PUT };
    let (answer, mut input) =
        call.server.tunnels.ask(&call.access.target().name, &method, path).await?;
    let sending = AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::io::copy_buf(&mut StreamReader::new(sent.into_data_stream()), &mut input).await
    }));
    let (answer, body) = answer.into_parts();
    let body = body.map_frame(move |frame| {
        let _for_as_long_as_the_answer = &sending;
        frame
    });
    let mut response = super::pass_on(call, body.boxed_unsync());
    response.headers_mut().insert(NODE_STATUS, HeaderValue::from(answer.status.as_u16()));
    Ok(response)
}
