//! A watch that goes on through another member when its own is lost.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio::sync::mpsc::Sender;
use tokio::time::sleep;
use tonic::Streaming;

use super::proto::{
    Event, EventType, RangeRequest, WatchAction, WatchCreateRequest, WatchRequest, WatchResponse,
};
use super::{Inner, signed, unsigned};
use crate::{Change, Commit, Error, Revision, Watch};

/// How long a member may withhold a write that is known of. It doubles until one arrives.
const STALL: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(100);

pub(super) async fn start(
    store: Arc<Inner>,
    prefix: Bytes,
    after: Revision,
) -> Result<Watch, Error> {
    let head = store.head().await?;
    if signed(after) > head.read_at {
        return Err(Error::Future { requested: after, newest: head.revision });
    }
    let position = if head.revision <= after { head.read_at } else { signed(after) };
    let watcher =
        Watcher { store, prefix, position, stream: None, ready: VecDeque::new(), stall: STALL };
    let commits = stream::try_unfold(watcher, |mut watcher| async {
        let mut closed = watcher.store.closed.subscribe();
        let commit = tokio::select! {
            commit = watcher.next() => commit?,
            _ = closed.wait_for(|closed| *closed) => return Err(Error::Closed),
        };
        Ok(Some((commit, watcher)))
    });
    Ok(commits.boxed())
}

struct Watcher {
    store: Arc<Inner>,
    prefix: Bytes,
    /// Every change up to this revision of etcd's has been received.
    position: i64,
    stream: Option<(Sender<WatchRequest>, Streaming<WatchResponse>)>,
    ready: VecDeque<Commit>,
    stall: Duration,
}

impl Watcher {
    async fn next(&mut self) -> Result<Commit, Error> {
        loop {
            if let Some(commit) = self.ready.pop_front() {
                return Ok(commit);
            }
            match self.receive().await {
                Err(Error::Unavailable(reason)) => {
                    tracing::debug!("starting the watch of etcd again: {reason}");
                    self.stream = None;
                    sleep(PAUSE).await;
                }
                received => received?,
            }
        }
    }

    async fn receive(&mut self) -> Result<(), Error> {
        let (_, responses) = match &mut self.stream {
            Some(stream) => stream,
            absent => absent.insert(connect(&self.store, self.position).await?),
        };
        let (position, stall) = (unsigned(self.position), self.stall);
        let mut highest = self.store.barrier.highest.subscribe();
        let stalled = async {
            drop(highest.wait_for(|highest| *highest > position).await);
            sleep(stall).await;
        };
        let response = tokio::select! {
            biased;
            response = responses.message() => response,
            () = stalled => {
                self.stall *= 2;
                return Err(Error::Unavailable("the member has fallen behind".into()));
            }
        };
        match response {
            Ok(Some(response)) if response.compact_revision > 0 => {
                self.stream = None;
                self.skip_compacted(unsigned(response.compact_revision)).await
            }
            Ok(Some(response)) if response.canceled => {
                Err(Error::Unavailable(response.cancel_reason))
            }
            Ok(Some(response)) => self.take(response.events),
            Ok(None) => Err(Error::Unavailable("the member ended it".into())),
            Err(status) => Err(Error::Unavailable(status.message().into())),
        }
    }

    /// What was compacted does not matter if it was all other tenants'.
    async fn skip_compacted(&mut self, oldest: Revision) -> Result<(), Error> {
        let (head, requested) = (self.store.head().await?, unsigned(self.position));
        if head.revision > requested {
            return Err(Error::Compacted { requested, oldest });
        }
        self.position = head.read_at;
        Ok(())
    }

    /// etcd sends all the events of a revision in one response.
    fn take(&mut self, events: Vec<Event>) -> Result<(), Error> {
        let (layout, known) = (&self.store.layout, self.position);
        let head = layout.head();
        for event in events {
            let is_put = event.kind() == EventType::Put;
            let Some(found) = event.kv.filter(|found| found.mod_revision > known) else { continue };
            (self.position, self.stall) = (found.mod_revision, STALL);
            let (revision, is_head) = (unsigned(found.mod_revision), found.key == head);
            if is_head && !is_put {
                return Err(Error::Refused(format!("the store under {layout} has been deleted")));
            }
            let entry = layout.entry(found).filter(|entry| entry.key.starts_with(&self.prefix));
            let change = entry
                .map(|entry| if is_put { Change::Put(entry) } else { Change::Delete(entry.key) });
            match self.ready.back_mut().filter(|commit| commit.revision == revision) {
                Some(commit) => commit.changes.extend(change),
                None if is_head || change.is_some() => {
                    self.ready.push_back(Commit { revision, changes: Vec::from_iter(change) });
                }
                None => {}
            }
        }
        Ok(())
    }
}

async fn connect(
    store: &Inner,
    position: i64,
) -> Result<(Sender<WatchRequest>, Streaming<WatchResponse>), Error> {
    // This finds a member that works, and notices a lost right or a store that has gone back.
    store.head().await?;
    let RangeRequest { key, range_end, .. } = store.layout.everything();
    // One revision early: before 3.5.16, a watch that starts at the very revision of a compaction
    // misses its deletions and is not told.
    let create = WatchCreateRequest {
        key,
        range_end,
        start_revision: position.max(1),
        ..Default::default()
    };
    let stream = store.client.stream(WatchRequest::from(WatchAction::Create(create))).await;
    stream.map_err(|failure| store.error(failure))
}
