//! Posts a review to a webhook: within a time limit, following no redirect, showing no credential.

mod trust;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::select_ok;
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use policy::Proof;
use rustls::pki_types::ServerName;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsConnector;
use tower::BoxError;

use super::destination::{Destination, Route};
use super::exposure::Carried;
use crate::reply::JSON;
use crate::server::Shared;

const MOST_IDLE: usize = 8;

/// An older connection may have been dropped on the way without a word, and would cost a timeout.
const LONGEST_IDLE: Duration = Duration::from_secs(60);

/// How long one endpoint has to connect before the next is tried beside it. One on a node that is
/// lost may never answer, and must not use up the time of the others.
const HEAD_START: Duration = Duration::from_millis(250);

/// How much of a webhook's own words is passed on.
const LONGEST_TEXT: usize = 16 << 10;

type Sender = SendRequest<Full<Bytes>>;

pub(super) struct Client {
    destination: Result<Destination, String>,
    /// In Base64. If it is empty, the machine's own roots count.
    ca_bundle: String,
    timeout: Duration,
    tls: OnceCell<TlsConnector>,
    idle: Mutex<Vec<Idle>>,
}

struct Idle {
    route: String,
    sender: Sender,
    since: Instant,
}

impl Client {
    /// A client for a `clientConfig`. Whatever is wrong with that shows when it is called.
    pub(super) fn new(config: &Value, timeout: Duration) -> Self {
        Self {
            destination: Destination::read(config),
            ca_bundle: config["caBundle"].as_str().unwrap_or_default().to_owned(),
            timeout,
            tls: OnceCell::new(),
            idle: Mutex::default(),
        }
    }

    /// The webhook's answer, of `most_bytes` at most, or why there is none.
    pub(super) async fn post(
        &self,
        server: &Shared,
        review: Vec<u8>,
        most_bytes: usize,
        secret: Option<Carried<'_>>,
    ) -> Result<Value, String> {
        let call = async {
            let (route, sender, response) = self.send(server, review.into(), secret).await?;
            let answer = read(response, most_bytes).await?;
            confirm(server, &route)?;
            self.keep(&route, sender);
            Ok::<_, BoxError>(answer)
        };
        match timeout(self.timeout, call).await {
            Ok(answer) => answer.map_err(|error| excerpt(&error.to_string())),
            Err(_) => Err(format!("it gave no answer within {:?}", self.timeout)),
        }
    }

    async fn send(
        &self,
        server: &Shared,
        review: Bytes,
        secret: Option<Carried<'_>>,
    ) -> Result<(Route, Sender, Response<Incoming>), BoxError> {
        let destination = self.destination.as_ref().map_err(String::as_str)?;
        let request = || {
            Request::post(format!("{}?timeout={}s", destination.path, self.timeout.as_secs()))
                .header(header::HOST, &destination.authority)
                .header(header::CONTENT_TYPE, JSON)
                .header(header::ACCEPT, JSON)
                .header(header::USER_AGENT, "bulkhead")
                .body(Full::new(review.clone()))
        };
        let mut routes = destination.routes(server)?;
        // The webhook may have closed it just now, which a new one makes up for.
        if let Some(mut sender) = routes.first().and_then(|first| self.take(first))
            && sender.ready().await.is_ok()
        {
            clear(server, &routes[0], secret).await?;
            if let Ok(response) = sender.send_request(request()?).await {
                return Ok((routes.swap_remove(0), sender, response));
            }
        }
        let mut attempts = Vec::new();
        for (place, route) in (0..).zip(routes) {
            attempts.push(Box::pin(async move {
                if place > 0 {
                    sleep(HEAD_START * place).await;
                }
                self.connect(server, destination, &route).await.map(|sender| (route, sender))
            }));
        }
        let (route, mut sender) = select_ok(attempts).await?.0;
        clear(server, &route, secret).await?;
        let response = sender.send_request(request()?).await?;
        Ok((route, sender, response))
    }

    async fn connect(
        &self,
        server: &Shared,
        destination: &Destination,
        route: &Route,
    ) -> Result<Sender, BoxError> {
        let tls = self.tls.get_or_try_init(|| async {
            let bundle = self.ca_bundle.clone();
            let config = tokio::task::spawn_blocking(move || trust::config(&bundle)).await??;
            Ok::<_, BoxError>(TlsConnector::from(Arc::new(config)))
        });
        let (tls, name) = (tls.await?, ServerName::try_from(destination.host.clone())?);
        let stream = tls.connect(name, route.dial(server).await?).await?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        // It ends when the sender is dropped, or the request is.
        tokio::spawn(connection);
        Ok(sender)
    }

    fn take(&self, route: &Route) -> Option<Sender> {
        let (key, mut idle) = (route.key(), self.idle.lock());
        idle.retain(|it| !it.sender.is_closed() && it.since.elapsed() < LONGEST_IDLE);
        let newest = idle.iter().rposition(|it| it.route == key)?;
        Some(idle.remove(newest).sender)
    }

    fn keep(&self, route: &Route, sender: Sender) {
        let mut idle = self.idle.lock();
        if idle.len() == MOST_IDLE {
            idle.remove(0);
        }
        idle.push(Idle { route: route.key(), sender, since: Instant::now() });
    }
}

/// The last step before a review is sent. The node chose how long connecting took, and a Secret
/// that it got after its revocation would be on no list.
async fn clear(
    server: &Shared,
    route: &Route,
    secret: Option<Carried<'_>>,
) -> Result<(), BoxError> {
    confirm(server, route)?;
    if let (Some(secret), Some(Proof::Enrolment { uid, .. })) = (secret, &route.node) {
        secret.note_sent_to(uid).await?;
        confirm(server, route)?;
    }
    Ok(())
}

fn confirm(server: &Shared, route: &Route) -> Result<(), BoxError> {
    if route.stands(server) { Ok(()) } else { Err("its node has been revoked".into()) }
}

async fn read(response: Response<Incoming>, most_bytes: usize) -> Result<Value, BoxError> {
    if !response.status().is_success() {
        return Err(format!("it answered {}", response.status()).into());
    }
    let body = match Limited::new(response.into_body(), most_bytes).collect().await {
        Err(error) if error.is::<LengthLimitError>() => {
            return Err(format!("its answer is longer than {most_bytes} bytes").into());
        }
        body => body?.to_bytes(),
    };
    Ok(serde_json::from_slice(&body).map_err(|error| format!("its answer is not JSON: {error}"))?)
}

/// A webhook's words, made fit for a terminal and a log. Policy engines answer in several lines.
pub(super) fn excerpt(text: &str) -> String {
    let text = &text[..text.floor_char_boundary(LONGEST_TEXT)];
    text.replace(|character: char| character.is_control() && character != '\n', " ")
}
