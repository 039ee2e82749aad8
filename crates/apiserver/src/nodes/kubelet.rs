//! The way to a stock kubelet, which has no tunnel and must be dialled.
//!
//! The node chooses the address, so that proves nothing. What does is a serving certificate for the
//! node's name and its present Enrolment, and the connection lasts only while that stands.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use authority::{Peer, Subject};
use bytes::Bytes;
use channels::{DialError, Pipe, Service};
use http::{Request, Response, header};
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use objects::meta::Meta;
use policy::{Identity, Resource};
use rustls::pki_types::CertificateDer;
use tokio::io::{self, DuplexStream};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tower::BoxError;

use crate::authentication::Caller;
use crate::error::{ApiError, Result};
use crate::reply::Body;
use crate::server::Shared;
use crate::storage::Storage;
use crate::{limits, transport};

/// A kubelet looks at it as each request begins. This leaves room for its clock.
const CERTIFICATE_LIFETIME: Duration = Duration::from_hours(1);

const DIAL_TIME: Duration = Duration::from_secs(10);

const HEADER_BYTES: usize = 16 << 10;

/// Whether `node` is enrolled as a kubelet. No other node can have the server dial anything.
pub(crate) fn runs_on(server: &Shared, node: &str) -> bool {
    server.storage.with_policy(|state| state.is_kubelet(node))
}

/// The kubelet's answer to a `GET`, be that a redirect.
pub(crate) async fn get(server: &Shared, node: &str, path: &str) -> Result<Response<Body>> {
    let ask = async {
        let (stream, address) = connect(server, node).await?;
        let handshake =
            http1::Builder::new().max_buf_size(HEADER_BYTES).handshake(TokioIo::new(stream));
        let (mut sender, connection) = handshake.await?;
        // It ends with the response.
        tokio::spawn(connection);
        let request = Request::get(path).header(header::HOST, address.to_string());
        Ok::<_, BoxError>(sender.send_request(request.body(Empty::<Bytes>::new())?).await?)
    };
    let answer = ask.await.map_err(|why| unreachable(node, &why))?;
    Ok(answer.map(|body| body.map_err(io::Error::other).boxed_unsync()))
}

/// A connection that has been upgraded to SPDY.
pub(super) async fn open(
    server: &Shared,
    node: &str,
    service: Service,
    path: &str,
) -> Result<Pipe> {
    let (stream, address) = connect(server, node).await.map_err(|why| unreachable(node, &why))?;
    let url = format!("https://{address}{path}").parse().map_err(ApiError::internal)?;
    channels::dial(stream, &url, service).await.map_err(|error| match error {
        DialError::Refused { status, text } => super::refusal(node, status, &text),
        DialError::Broken(why) => unreachable(node, &why),
    })
}

fn unreachable(node: &str, why: &dyn std::fmt::Display) -> ApiError {
    let why = channels::one_line(why.to_string().as_bytes());
    ApiError::unavailable(format!("cannot reach the kubelet of node {node:?}: {why}"))
}

async fn connect(server: &Shared, node: &str) -> Result<(DuplexStream, SocketAddr), BoxError> {
    let object = server.storage.look_up(Resource::new("", "nodes").named(node));
    let address = object.and_then(|object| address(&object.document));
    let address = address.ok_or("its Node reports no port, or no address that may be dialled")?;
    let tls = connector(server, node)?;
    let dial = async {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        tls.connect(address.ip().into(), stream).await
    };
    let stream = timeout(DIAL_TIME, dial).await.unwrap_or_else(|late| Err(late.into()));
    let stream = stream.map_err(|error| discreet(node, address, &error))?;
    let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let holder = holder(&server.storage, node, shown.ok_or("it shows no certificate")?)?;
    Ok((while_enrolled(server, holder, stream), address))
}

/// One answer for all that is no kubelet of this cluster. A node that can read its pods' logs could
/// otherwise have the server scan ports for it.
fn discreet(node: &str, address: SocketAddr, error: &io::Error) -> String {
    tracing::debug!(node, %address, "cannot dial a kubelet: {error}");
    match error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>()) {
        Some(rustls::Error::General(verdict)) => verdict.clone(),
        _ => {
            "nothing at its address shows a valid serving certificate of this cluster; check that \
              it runs, with the --config that `bulkhead join --kubelet` wrote"
                .to_owned()
        }
    }
}

/// The server's loopback is not a node's to point at, and nor is its link's metadata service.
fn address(node: &serde_json::Value) -> Option<SocketAddr> {
    let port = node.integer("/status/daemonEndpoints/kubeletEndpoint/Port")?;
    let port = u16::try_from(port).ok().filter(|&port| port != 0)?;
    let of_type = |wanted| {
        let listed = node.items("/status/addresses").iter().filter(|it| it["type"] == wanted);
        let mut parsed = listed.filter_map(|it| it.text("/address").parse::<IpAddr>().ok());
        parsed.find(|ip| {
            let ip = ip.to_canonical();
            let is_link_local = match ip {
                IpAddr::V4(ip) => ip.is_link_local(),
                IpAddr::V6(ip) => ip.is_unicast_link_local(),
            };
            !(is_link_local || ip.is_loopback() || ip.is_unspecified() || ip.is_multicast())
        })
    };
    Some(SocketAddr::new(of_type("InternalIP").or_else(|| of_type("ExternalIP"))?, port))
}

/// Shows a certificate that only this node's kubelet takes, and only once that has shown its own.
fn connector(server: &Shared, node: &str) -> Result<TlsConnector, BoxError> {
    let subject = Subject { name: Identity::dialler(node).name, groups: Vec::new() };
    let own = server.authority.issue_kubelet_client(&subject, CERTIFICATE_LIFETIME)?;
    let (storage, node) = (Arc::clone(&server.storage), node.to_owned());
    let judge = move |shown: &CertificateDer| holder(&storage, &node, shown).map(drop);
    Ok(Arc::new(transport::kubelet_config(&server.authority.kubelet_ca_pem()?, &own, judge)?)
        .into())
}

/// The holder of a serving certificate whose chain is sound, if that is `node` as it is enrolled now.
fn holder(storage: &Storage, node: &str, shown: &CertificateDer) -> Result<Caller, String> {
    let holder = Caller::certified(Peer::of_server(shown).map_err(|error| error.to_string())?);
    if holder.identity.as_node() != Some(node) {
        return Err("its serving certificate was issued for another node".to_owned());
    }
    storage.vouch_for(&holder).map_err(|why| format!("its serving certificate is void: {why}"))?;
    Ok(holder)
}

/// The near end of a connection that is cut when its kubelet is revoked, as a tunnel is.
fn while_enrolled(server: &Shared, holder: Caller, mut far: TlsStream<TcpStream>) -> DuplexStream {
    let (near, mut middle) = io::duplex(limits::CHUNK_BYTES);
    let storage = Arc::clone(&server.storage);
    tokio::spawn(server.stopping.clone().run_until_cancelled_owned(async move {
        let ((mut from_far, mut to_far), (mut from_near, mut to_near)) =
            (io::split(&mut far), io::split(&mut middle));
        // A kubelet that takes no more may still have sent something that has not been read.
        let sending = async {
            if io::copy(&mut from_near, &mut to_far).await.is_err() {
                let _ = io::copy(&mut from_near, &mut io::sink()).await;
            }
        };
        tokio::select! {
            () = storage.lapse_of(&holder) => {}
            _ = io::copy(&mut from_far, &mut to_near) => {}
            () = sending => {}
        }
    }));
    near
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_cannot_point_the_server_at_itself_or_its_link() {
        let reporting = |text: &str, port: i64| {
            let addresses = json!([{"type": "InternalIP", "address": text}]);
            let endpoints = json!({"kubeletEndpoint": {"Port": port}});
            address(&json!({"status": {"addresses": addresses, "daemonEndpoints": endpoints}}))
        };
        assert_eq!(reporting("192.0.2.2", 10250), "192.0.2.2:10250".parse().ok());
        for text in ["127.0.0.2", "::ffff:127.0.0.1", "::", "169.254.0.1", "fe80::1", "a.test"] {
            assert_eq!(reporting(text, 10250), None, "{text}");
        }
        assert_eq!([reporting("192.0.2.2", 0), reporting("192.0.2.2", 1 << 16)], [None; 2]);
    }
}
