//! Watches, as streams of JSON events.

use std::future;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{HeaderName, Response};
use objects::field_error::ErrorKind;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::read::{list_options, reach, resource_version, selectors};
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::metrics::Counted;
use crate::reply::{self, Body, JSON, Presenter};
use crate::server::Shared;
use crate::storage::{Event, Start, Watch};
use crate::webhooks::conversion;

/// Says how far the server is. It takes a watch from a revision that it has not reached, and an
/// agent would otherwise need a second request to tell that writes have been lost.
const REVISION: HeaderName = HeaderName::from_static("bulkhead-revision");
const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);

pub(super) async fn watch(call: Call, presenter: Presenter) -> Result<Response<Body>> {
    let revision = call.storage().revision();
    let mut response = open(call, presenter).await?;
    response.headers_mut().insert(REVISION, revision.0.into());
    Ok(response)
}

async fn open(call: Call, presenter: Presenter) -> Result<Response<Body>> {
    let labels = selectors(&call)?;
    let start = start(&call).await?;
    let timeout = call
        .query
        .parsed::<i64>("timeoutSeconds")?
        .and_then(|seconds| u64::try_from(seconds).ok())
        .filter(|&seconds| seconds > 0);
    let wants_bookmarks = call.query.flag("allowWatchBookmarks");
    let marks_end_of_state = wants_bookmarks && call.query.flag("sendInitialEvents");
    let watch = match call.access.watch(labels, start) {
        Ok(watch) => watch,
        // Clients expect an expired version as the stream's one event, not as its status.
        Err(error) => return Ok(reply::whole(http::StatusCode::OK, JSON, failure(&error))),
    };
    let sender = Box::new(Sender {
        server: Arc::clone(&call.server),
        _counted: Counted::among(&call.server.metrics.watches),
        watch,
        presenter,
        phase: Phase::State { marks_end: marks_end_of_state },
        deadline: timeout
            .and_then(|seconds| Instant::now().checked_add(Duration::from_secs(seconds))),
        next_bookmark: wants_bookmarks.then(|| Instant::now() + BOOKMARK_INTERVAL),
    });
    let chunks =
        stream::unfold(sender, |mut sender| async { Some((Ok(sender.next().await?), sender)) });
    Ok(reply::streamed(JSON, chunks.take_until(call.server.stopping.clone().cancelled_owned())))
}

async fn start(call: &Call) -> Result<Start> {
    let sends_state = call.query.optional_flag("sendInitialEvents");
    let refuse = |kind, message| Err(list_options(kind, "resourceVersionMatch", message));
    match (sends_state, call.query.text("resourceVersionMatch")) {
        (None, "") | (Some(_), "NotOlderThan") => {}
        (None, _) => {
            return refuse(ErrorKind::Forbidden, "a watch takes it only with sendInitialEvents");
        }
        (Some(_), _) => {
            return refuse(ErrorKind::Forbidden, "sendInitialEvents needs NotOlderThan");
        }
    }
    Ok(match (sends_state, resource_version(call)?) {
        (Some(true), Some(revision)) => reach(call, revision).await.map(|()| Start::WithState)?,
        (Some(true) | None, None) => Start::WithState,
        (Some(false), None) => Start::Now,
        (Some(false) | None, Some(revision)) => Start::After(revision),
    })
}

#[derive(Clone, Copy)]
enum Phase {
    /// Sending the objects that existed at the start.
    State {
        marks_end: bool,
    },
    Changes,
    Ended,
}

struct Sender {
    server: Arc<Shared>,
    _counted: Counted,
    watch: Watch,
    presenter: Presenter,
    phase: Phase,
    deadline: Option<Instant>,
    next_bookmark: Option<Instant>,
}

impl Sender {
    /// The next bytes to send. It runs only when the connection can take them.
    async fn next(&mut self) -> Option<Bytes> {
        loop {
            // Boxed, so that the many watches that only wait keep no room for this work.
            let chunk = match self.phase {
                Phase::State { marks_end } => Box::pin(self.state(marks_end)).await,
                Phase::Changes => Box::pin(self.changes()).await,
                Phase::Ended => return None,
            };
            match chunk {
                Ok(chunk) if !chunk.is_empty() => return Some(chunk.into()),
                Ok(_) => {}
                // After an error a client lists again. After a plain end it resumes, maybe elsewhere.
                Err(error)
                    if error.code == http::StatusCode::SERVICE_UNAVAILABLE
                        && matches!(self.phase, Phase::Changes) =>
                {
                    return None;
                }
                Err(error) => {
                    self.phase = Phase::Ended;
                    return Some(failure(&error).into());
                }
            }
            if matches!(self.phase, Phase::Changes) {
                self.idle().await;
            }
        }
    }

    async fn state(&mut self, marks_end: bool) -> Result<Vec<u8>> {
        let events = self.watch.next_state()?;
        self.watch.note_sent(&events).await?;
        let mut chunk = self.encode(&events).await?;
        if events.is_empty() {
            self.phase = Phase::Changes;
            if marks_end {
                self.bookmark(&mut chunk, true);
            }
        }
        Ok(chunk)
    }

    async fn changes(&mut self) -> Result<Vec<u8>> {
        let events = self.watch.next_changes()?;
        self.watch.note_sent(&events).await?;
        let (mut chunk, now) = (self.encode(&events).await?, Instant::now());
        let is_outdated = events.is_empty() && self.watch.is_outdated();
        let is_over = is_outdated || self.deadline.is_some_and(|deadline| deadline <= now);
        if self.next_bookmark.is_some_and(|due| due <= now || is_over) {
            self.next_bookmark = Some(now + BOOKMARK_INTERVAL);
            self.bookmark(&mut chunk, false);
        }
        if is_over {
            self.phase = Phase::Ended;
        }
        Ok(chunk)
    }

    async fn idle(&self) {
        let timer = async {
            match self.deadline.into_iter().chain(self.next_bookmark).min() {
                Some(soonest) => sleep_until(soonest).await,
                None => future::pending().await,
            }
        };
        tokio::select! {
            () = self.watch.woken() => {}
            () = timer => {}
        }
    }

    async fn encode(&self, events: &[Event]) -> Result<Vec<u8>> {
        let (mut chunk, access) = (Vec::new(), self.watch.access());
        if conversion::read::is_needed(access, &self.presenter) {
            for (name, it) in conversion::read::events(&self.server, access, events).await? {
                frame(&mut chunk, name, &self.presenter.stored(it.json(), it.revision));
            }
            return Ok(chunk);
        }
        for event in events {
            let json = match event {
                Event::Deleted(old, _) => self.presenter.stored(event.json(), old.revision),
                _ => self.presenter.cached(event.object()),
            };
            frame(&mut chunk, event.name(), &json);
        }
        Ok(chunk)
    }

    fn bookmark(&self, chunk: &mut Vec<u8>, ends_state: bool) {
        let mut metadata = json!({"resourceVersion": self.watch.reached().to_string()});
        if ends_state {
            metadata["annotations"] = json!({"k8s.io/initial-events-end": "true"});
        }
        frame(chunk, "BOOKMARK", &reply::encode(&self.presenter.bookmark(&metadata)));
    }
}

fn failure(error: &ApiError) -> Vec<u8> {
    let mut chunk = Vec::new();
    frame(&mut chunk, "ERROR", &reply::encode(&error.status()));
    chunk
}

fn frame(chunk: &mut Vec<u8>, event: &str, object: &[u8]) {
    for part in [br#"{"type":""#, event.as_bytes(), br#"","object":"#, object, b"}\n"] {
        chunk.extend_from_slice(part);
    }
}
