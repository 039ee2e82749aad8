//! Asks a kubelet or a runtime's streaming server for an upgrade.

use std::io;

use bytes::Bytes;
use http::{Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio_util::task::AbortOnDropHandle;

use crate::upgrade::{SPDY, SPDY_VERSION};
use crate::{Io, LONGEST_MESSAGE, Pipe, Service, one_line, violation};

const LONGEST_HEAD: usize = 16 << 10;

/// Why [`dial`] failed.
#[derive(Debug, thiserror::Error)]
pub enum DialError {
    /// Any answer but the upgrade, a redirect included. `text` is one line.
    #[error("it answered {status}: {text}")]
    Refused { status: StatusCode, text: String },
    #[error(transparent)]
    Broken(#[from] io::Error),
}

/// Upgrades a POST to `url` on a connection that the caller has made. The caller limits the time.
pub async fn dial(io: impl Io, url: &Uri, service: Service) -> Result<Pipe, DialError> {
    let request = Request::post(url.path_and_query().map_or("/", |path| path.as_str()))
        .header(header::HOST, url.authority().map_or("localhost", |host| host.as_str()))
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, SPDY)
        .header(SPDY_VERSION, service.name_on_spdy())
        .body(Empty::<Bytes>::new())
        .map_err(io::Error::other)?;
    let handshake = http1::Builder::new().max_buf_size(LONGEST_HEAD).handshake(TokioIo::new(io));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    let _driver = AbortOnDropHandle::new(tokio::spawn(connection.with_upgrades()));
    let answer = sender.send_request(request).await.map_err(io::Error::other)?;
    let status = answer.status();
    if status != StatusCode::SWITCHING_PROTOCOLS {
        let text = Limited::new(answer.into_body(), LONGEST_MESSAGE).collect().await;
        let text = one_line(&text.map(|text| text.to_bytes()).unwrap_or_default());
        return Err(DialError::Refused { status, text });
    }
    if answer.headers().get(SPDY_VERSION).is_none_or(|name| name != service.name_on_spdy()) {
        return Err(violation(format!("it does not speak {}", service.name_on_spdy())).into());
    }
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(answer).await.map_err(io::Error::other)?)))
}
