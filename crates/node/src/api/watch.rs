//! Follows a collection for ever: list, watch, resume, and list again when history is lost.
//!
//! It never goes back. A server whose revision is lower than one that was seen before has lost
//! writes, and could bring back a deleted pod or a replaced Secret.

use std::marker::PhantomData;

use http::{Method, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::error::Status;
use super::{Client, Error, Path};
use crate::backoff::Backoff;

/// The header in which a server says what revision it is at.
const REVISION: &str = "bulkhead-revision";

/// What a [`Watch`] learns.
pub(crate) enum Change<K> {
    /// The whole collection. Whatever is not in it is gone.
    Listed(Vec<K>),
    Applied(K),
    Deleted(K),
}

/// A watch that mends itself.
pub(crate) struct Watch<K> {
    client: Client,
    collection: Path,
    /// The resource version reached. Without one, the next step is a list.
    version: Option<String>,
    /// The highest revision that has been seen.
    seen: u64,
    stream: Option<Lines>,
    backoff: Backoff,
    retry_at: Option<Instant>,
    kind: PhantomData<fn() -> K>,
}

#[derive(Deserialize)]
struct List<K> {
    metadata: Version,
    items: Option<Vec<K>>,
}

#[derive(Deserialize)]
struct Event<'line> {
    #[serde(rename = "type")]
    kind: &'line str,
    #[serde(borrow)]
    object: &'line RawValue,
}

#[derive(Deserialize)]
struct Versioned {
    metadata: Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    resource_version: String,
}

impl Version {
    fn revision(&self) -> Option<u64> {
        self.resource_version.parse().ok()
    }
}

fn require(found: Option<u64>, seen: u64) -> Result<(), Error> {
    found.filter(|found| *found < seen).map_or(Ok(()), |found| Err(Error::Behind { found, seen }))
}

impl<K: DeserializeOwned> Watch<K> {
    pub(crate) fn new(client: Client, collection: Path) -> Self {
        Self {
            client,
            collection,
            version: None,
            seen: 0,
            stream: None,
            backoff: Backoff::default(),
            retry_at: None,
            kind: PhantomData,
        }
    }

    /// Counts a revision as seen already.
    pub(crate) fn not_before(self, revision: Option<u64>) -> Self {
        Self { seen: revision.unwrap_or(0), ..self }
    }

    /// The next change, or a failure after which the next call tries again, with backoff.
    ///
    /// Dropping the future loses nothing.
    pub(crate) async fn next(&mut self) -> Result<Change<K>, Error> {
        loop {
            if let Some(instant) = self.retry_at {
                tokio::time::sleep_until(instant).await;
                self.retry_at = None;
            }
            match self.step().await {
                Ok(Some(change)) => return Ok(change),
                Ok(None) => {}
                Err(error) => {
                    // Only a server that is away or busy leaves the version good to resume from.
                    let busy = [StatusCode::SERVICE_UNAVAILABLE, StatusCode::TOO_MANY_REQUESTS];
                    if !matches!(error, Error::Unreachable(_))
                        && !busy.into_iter().any(|it| error.is(it))
                    {
                        self.version = None;
                    }
                    self.pause();
                    return Err(error);
                }
            }
        }
    }

    /// Makes the next change a list, read after this call.
    pub(crate) fn restart(&mut self) {
        (self.version, self.stream, self.retry_at) = (None, None, None);
    }

    /// As [`restart`](Self::restart), after a backoff.
    pub(crate) fn restart_later(&mut self) {
        self.version = None;
        self.pause();
    }

    async fn step(&mut self) -> Result<Option<Change<K>>, Error> {
        let Some(version) = &self.version else {
            let list: List<K> = self.client.get(&self.collection).await?;
            require(list.metadata.revision(), self.seen)?;
            self.reach(list.metadata);
            return Ok(Some(Change::Listed(list.items.unwrap_or_default())));
        };
        let Some(stream) = &mut self.stream else {
            let path = self.collection.query("watch", "true").query("allowWatchBookmarks", "true");
            let path = path.query("resourceVersion", version);
            let answer = self.client.in_time(self.client.begin(Method::GET, &path, None)).await?;
            // A server takes a watch from a revision that it has not reached.
            let found =
                answer.headers().get(REVISION).and_then(|it| it.to_str().ok()?.parse().ok());
            require(found.or(Some(0)), self.seen)?;
            let body = answer.into_body();
            self.stream = Some(Lines { body, buffer: Vec::new(), opened: Instant::now() });
            return Ok(None);
        };
        match stream.next().await? {
            Some(line) => self.read(&line),
            None => {
                self.pause();
                Ok(None)
            }
        }
    }

    fn read(&mut self, line: &[u8]) -> Result<Option<Change<K>>, Error> {
        let event: Event = serde_json::from_slice(line)?;
        let object = event.object.get();
        let change = match event.kind {
            "ERROR" => return Err(serde_json::from_str::<Status>(object)?.into()),
            "BOOKMARK" => None,
            "DELETED" => Some(Change::Deleted(serde_json::from_str(object)?)),
            _ => Some(Change::Applied(serde_json::from_str(object)?)),
        };
        self.reach(serde_json::from_str::<Versioned>(object)?.metadata);
        Ok(change)
    }

    fn reach(&mut self, version: Version) {
        self.seen = self.seen.max(version.revision().unwrap_or(0));
        self.version = Some(version.resource_version);
    }

    fn pause(&mut self) {
        if let Some(stream) = self.stream.take() {
            self.backoff.clear_if_it_lasted(stream.opened);
        }
        self.retry_at = Some(Instant::now() + self.backoff.next());
    }
}

/// The body of a watch, one event a line.
struct Lines {
    body: Incoming,
    buffer: Vec<u8>,
    opened: Instant,
}

impl Lines {
    async fn next(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.buffer[searched..].iter().position(|&byte| byte == b'\n') {
                // The line takes the allocation along, so an idle watch holds no buffer.
                let rest = self.buffer.split_off(searched + end + 1);
                return Ok(Some(std::mem::replace(&mut self.buffer, rest)));
            }
            searched = self.buffer.len();
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            if let Some(data) = frame.map_err(Error::unreachable)?.data_ref() {
                self.buffer.extend_from_slice(data);
            }
        }
    }
}
