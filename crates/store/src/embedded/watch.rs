//! A watch: live while it keeps up, and from the log while it does not.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio::sync::broadcast;

use super::log::{Log, Record};
use super::row::Row;
use super::writer::{Handle, Request};
use crate::{Commit, Error, Revision, Watch};

pub(super) async fn start(writer: Handle, prefix: Bytes, after: Revision) -> Result<Watch, Error> {
    let mut follower = Follower::new(writer, Audience::Store, after);
    follower.ask().await?;
    let commits = stream::try_unfold((follower, prefix), |(mut follower, prefix)| async {
        let record = follower.next().await?;
        let rows = record.rows.iter().filter(|row| row.key.starts_with(&prefix));
        let changes = rows.cloned().map(Row::into_change).collect();
        Ok(Some((Commit { revision: record.revision, changes }, (follower, prefix))))
    });
    Ok(commits.boxed())
}

/// Who is watching.
#[derive(Clone, Copy)]
pub(super) enum Audience {
    Store,
    /// It gets previous values, and may start with the very revision that was compacted.
    Engine,
}

/// Where the records after some revision are to be had.
pub(super) enum Source {
    /// These come first; ask again for the rest.
    Past(std::vec::IntoIter<Record>),
    /// There are none yet, and the very next one will arrive here.
    Live(broadcast::Receiver<Arc<Record>>),
}

/// The reader's side.
pub(super) struct Follower {
    writer: Handle,
    audience: Audience,
    /// The last revision delivered.
    pub(super) position: Revision,
    source: Source,
}

impl Follower {
    pub(super) fn new(writer: Handle, audience: Audience, after: Revision) -> Self {
        Self { writer, audience, position: after, source: Source::Past(Vec::new().into_iter()) }
    }

    /// Nothing is lost if the future is dropped.
    pub(super) async fn next(&mut self) -> Result<Arc<Record>, Error> {
        loop {
            let record = match &mut self.source {
                Source::Past(records) => records.next().map(Arc::new),
                Source::Live(records) => records.recv().await.ok(),
            };
            if let Some(record) = record {
                self.position = record.revision;
                return Ok(record);
            }
            // The page ran out, the channel overflowed or the writer is gone: ask what comes next.
            self.ask().await?;
        }
    }

    async fn ask(&mut self) -> Result<(), Error> {
        // A channel that has overflowed must not be read again, even if this is never answered.
        self.source = Source::Past(Vec::new().into_iter());
        let (audience, after) = (self.audience, self.position);
        self.source = self.writer.ask(|reply| Request::Follow(audience, after, reply)).await?;
        Ok(())
    }
}

/// The writer's side.
pub(super) struct Feeds {
    store: broadcast::Sender<Arc<Record>>,
    /// Previous values cost a read each, so this exists only while it has an audience.
    engine: Option<broadcast::Sender<Arc<Record>>>,
    capacity: usize,
}

impl Feeds {
    pub(super) fn new(capacity: usize) -> Self {
        Self { store: broadcast::Sender::new(capacity), engine: None, capacity }
    }

    pub(super) fn publish(&mut self, log: &Log, record: Record) {
        // Without the channel, followers turn to the log, and meet any error themselves.
        self.engine.take_if(|feed| match log.with_previous(record.clone()) {
            Ok(record) => feed.send(Arc::new(record)).is_err(),
            Err(_) => true,
        });
        let _ = self.store.send(Arc::new(record));
    }

    /// Nothing is committed between the read and the subscription, so there is no gap.
    pub(super) fn follow(
        &mut self,
        log: &Log,
        audience: Audience,
        after: Revision,
    ) -> Result<Source, Error> {
        log.readable(match audience {
            Audience::Engine if after.next() == log.compacted() => log.compacted(),
            _ => after,
        })?;
        let records = log.records_after(after)?;
        Ok(match audience {
            Audience::Store if records.is_empty() => Source::Live(self.store.subscribe()),
            Audience::Store => Source::Past(records.into_iter()),
            Audience::Engine if records.is_empty() => {
                let feed = self.engine.get_or_insert_with(|| broadcast::Sender::new(self.capacity));
                Source::Live(feed.subscribe())
            }
            Audience::Engine => {
                let records = records.into_iter().map(|record| log.with_previous(record));
                Source::Past(records.collect::<Result<Vec<_>, _>>()?.into_iter())
            }
        })
    }
}
