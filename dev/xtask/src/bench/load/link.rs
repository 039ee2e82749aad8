//! One HTTP/2 connection, which is made again when it breaks.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::Bytes;
use h2::RecvStream;
use h2::client::SendRequest;
use http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{Method, Request, Response};
use objects::meta::Meta;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::dialer::Dialer;
use super::record::Record;
use super::scan::Listing;

const JSON: &str = "application/json";
const STRATEGIC_MERGE: &str = "application/strategic-merge-patch+json";
/// These three are the agent's.
const TIMEOUT: Duration = Duration::from_secs(30);
const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = 5 << 20;
/// For how long a request is repeated while the answer is 429.
const PERSISTENCE: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub(crate) enum Failure {
    Unreachable(String),
    Refused { code: u16, message: String, retry_after: Duration },
    Unreadable(&'static str),
}

pub(crate) struct Link {
    pub(crate) dialer: Dialer,
    pub(crate) record: Arc<Record>,
    open: Mutex<Option<SendRequest<Bytes>>>,
}

impl Link {
    /// The first request connects.
    pub(crate) fn new(dialer: Dialer, record: &Arc<Record>) -> Self {
        Self { dialer, record: record.clone(), open: Mutex::default() }
    }

    /// Returns the new object.
    pub(crate) async fn create(&self, path: &str, object: &Value) -> Result<Value> {
        let answer = self.call(Method::POST, path, object.to_string()).await;
        Ok(serde_json::from_slice(&answer.with_context(|| format!("POST {path}"))?)?)
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Vec<u8>, Failure> {
        self.call(Method::GET, path, Bytes::new()).await
    }

    /// Makes a request, and makes it again after each 429.
    pub(crate) async fn call(
        &self,
        method: Method,
        path: &str,
        body: impl Into<Bytes>,
    ) -> Result<Vec<u8>, Failure> {
        let body = body.into();
        persistently(|| self.call_once(method.clone(), path, body.clone())).await
    }

    pub(super) async fn call_once(
        &self,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<Vec<u8>, Failure> {
        in_time(async { whole(self.begin(method, path, body).await?.into_body()).await }).await
    }

    /// Reads a list without keeping it, and does so again after each 429.
    pub(crate) async fn list(&self, path: &str) -> Result<Listing, Failure> {
        persistently(|| self.list_once(path)).await
    }

    pub(super) async fn list_once(&self, path: &str) -> Result<Listing, Failure> {
        in_time(async {
            let mut answer = self.begin(Method::GET, path, Bytes::new()).await?.into_body();
            let mut listing = Listing::default();
            while let Some(chunk) = next_chunk(&mut answer).await? {
                listing.take_in(&chunk);
            }
            Ok(listing)
        })
        .await
    }

    /// Returns a successful answer, with its body unread.
    pub(super) async fn begin(
        &self,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<Response<RecvStream>, Failure> {
        let request = self.head(method, path);
        let (response, mut input) = self.streams().await?.send_request(request, body.is_empty())?;
        // A server may refuse without reading the body, and its answer says more than this failure.
        if !body.is_empty() {
            let _ = input.send_data(body, true);
        }
        let (head, answer) = response.await?.into_parts();
        if head.status.is_success() {
            return Ok(Response::from_parts(head, answer));
        }
        let text = whole(answer).await.unwrap_or_default();
        let message = serde_json::from_slice::<Value>(&text)
            .map_or_else(|_| text.escape_ascii().to_string(), |it| it.text("/message").into());
        let retry_after = head.headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok());
        Err(self.refusal(head.status.as_u16(), message, retry_after))
    }

    /// Posts the first half of a body, and waits for the server to give up on the second.
    pub(super) async fn stall(&self, path: &str, half: Bytes) -> Result<(), Failure> {
        let mut request = self.head(Method::POST, path);
        request.headers_mut().insert(CONTENT_LENGTH, (2 * half.len()).into());
        let (response, mut input) = self.streams().await?.send_request(request, false)?;
        input.send_data(half, false)?;
        Ok(response.await.map(drop)?)
    }

    fn head(&self, method: Method, path: &str) -> Request<()> {
        Request::builder()
            .header(CONTENT_TYPE, if method == Method::PATCH { STRATEGIC_MERGE } else { JSON })
            .header(ACCEPT, JSON)
            .header(USER_AGENT, "bench")
            .method(method)
            .uri(format!("https://{}{path}", self.dialer.address))
            .body(())
            .expect("the benchmark's paths are valid")
    }

    pub(super) fn refusal(&self, code: u16, message: String, retry_after: Option<&str>) -> Failure {
        let mut seconds = retry_after.and_then(|text| text.trim().parse().ok());
        if code == 429 {
            self.record.note_throttled();
            seconds.get_or_insert(1);
        }
        Failure::Refused { code, message, retry_after: Duration::from_secs(seconds.unwrap_or(0)) }
    }

    async fn streams(&self) -> Result<SendRequest<Bytes>, Failure> {
        let mut open = self.open.lock().await;
        if let Some(streams) = open.clone()
            && let Ok(streams) = streams.ready().await
        {
            return Ok(streams);
        }
        let (streams, connection) = h2::client::Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(self.dialer.dial("h2").await?)
            .await?;
        tokio::spawn(connection);
        Ok(open.insert(streams).clone())
    }
}

pub(super) async fn next_chunk(body: &mut RecvStream) -> Result<Option<Bytes>, Failure> {
    let Some(chunk) = body.data().await.transpose()? else { return Ok(None) };
    body.flow_control().release_capacity(chunk.len())?;
    Ok(Some(chunk))
}

async fn whole(mut body: RecvStream) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    while let Some(chunk) = next_chunk(&mut body).await? {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

pub(super) async fn in_time<T>(
    request: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    // Boxed, so that the many tasks that only wait do not each keep room for a handshake.
    let outcome = timeout(TIMEOUT, Box::pin(request)).await;
    outcome.unwrap_or_else(|_| Err(Failure::Unreachable(format!("no answer within {TIMEOUT:?}"))))
}

async fn persistently<T, F: Future<Output = Result<T, Failure>>>(
    request: impl Fn() -> F,
) -> Result<T, Failure> {
    let start = Instant::now();
    loop {
        match request().await {
            Err(busy) if busy.is(429) && start.elapsed() < PERSISTENCE => {
                sleep(busy.retry_after()).await;
            }
            outcome => return outcome,
        }
    }
}

impl Failure {
    pub(crate) fn is(&self, status: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == status)
    }

    pub(super) fn retry_after(&self) -> Duration {
        if let Self::Refused { retry_after, .. } = self { *retry_after } else { Duration::ZERO }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(why) => write!(f, "{why}"),
            Self::Refused { code, message, .. } => write!(f, "answered {code}: {message}"),
            Self::Unreadable(what) => write!(f, "{what}"),
        }
    }
}

impl std::error::Error for Failure {}

impl From<h2::Error> for Failure {
    fn from(error: h2::Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}
