//! An `httpGet`.

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Request, StatusCode, response};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::HTTPGetAction;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::task::AbortOnDropHandle;
use url::{Position, Url};

use super::{Checker, Failure, MOST_BYTES, USER_AGENT, tls};
use crate::events::Event;

const MOST_REDIRECTS: usize = 10;

/// The status of the last answer. A redirect is followed only within the same host.
pub(super) async fn get(checker: &Checker<'_>, get: &HTTPGetAction) -> Result<StatusCode, Failure> {
    let mut url = checker.target().url(get)?;
    let address = checker.target().address(url.host_str().unwrap_or_default())?;
    for _ in 0..MOST_REDIRECTS {
        let request = request(&url, get)?;
        let stream =
            checker.connect((address, url.port_or_known_default().unwrap_or(0)).into()).await?;
        let answer = match url.scheme() {
            "https" => exchange(tls::connect(stream, address).await?, request).await?,
            _ => exchange(stream, request).await?,
        };
        let location =
            answer.headers.get(header::LOCATION).filter(|_| answer.status.is_redirection());
        let Some(location) = location else { return Ok(answer.status) };
        let next = url.join(location.to_str()?)?;
        if next.host() != url.host() || !matches!(next.scheme(), "http" | "https") {
            let message = "a redirect to another host was not followed, and counts as a success";
            checker.announce(Event::warning("ProbeWarning", message));
            return Ok(answer.status);
        }
        url = next;
    }
    Err(format!("the server redirected {MOST_REDIRECTS} times").into())
}

fn request(url: &Url, get: &HTTPGetAction) -> Result<Request<Empty<Bytes>>, Failure> {
    let mut headers = HeaderMap::new();
    for own in get.http_headers.iter().flatten() {
        headers.try_append(HeaderName::try_from(&own.name)?, HeaderValue::try_from(&own.value)?)?;
    }
    for (name, default) in [
        (header::HOST, &url[Position::BeforeHost..Position::AfterPort]),
        (header::USER_AGENT, USER_AGENT),
        (header::ACCEPT, "*/*"),
        (header::CONNECTION, "close"),
    ] {
        // An empty value is how a probe does without one of these.
        if headers.try_entry(&name)?.or_try_insert(HeaderValue::try_from(default)?)?.is_empty() {
            headers.remove(name);
        }
    }
    let mut request =
        Request::get(&url[Position::BeforePath..Position::AfterQuery]).body(Empty::new())?;
    *request.headers_mut() = headers;
    Ok(request)
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<Empty<Bytes>>,
) -> Result<response::Parts, Failure> {
    let handshake = http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let (answer, body) = sender.send_request(request).await?.into_parts();
    // A server whose answer is left unread logs a broken connection.
    let _ = Limited::new(body, MOST_BYTES).collect().await;
    Ok(answer)
}
