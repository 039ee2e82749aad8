//! The store in etcd's terms: nested transactions, leases, previous values, and upkeep on request.

mod range;
mod txn;

use std::fs::File;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::compaction::Chore;
use super::log::Log;
use super::row::Row;
use super::watch::{Audience, Follower};
use super::writer::{Handle, Request};
use crate::etcd::proto::{Answer, Event, EventType, Operation};
use crate::{Error, Revision};

/// An [`Embedded`](crate::Embedded) store, for those who need more than [`Store`](crate::Store).
#[derive(Clone)]
pub struct Engine(pub(super) Handle);

/// Why the [`Engine`] did not do as asked. Unless the store itself failed, nothing was changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// A put was to keep the value or the lease of a key that does not exist.
    #[error("the key does not exist")]
    NoSuchKey,
    /// It never existed, or it has ended.
    #[error("the lease does not exist")]
    NoSuchLease,
    /// The id is taken.
    #[error("the lease exists already")]
    LeaseExists,
    /// The quota is used up.
    #[error("the store is full")]
    Full,
    /// As for any call on the store.
    #[error(transparent)]
    Store(#[from] Error),
}

/// How large the store is.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// The newest.
    pub revision: Revision,
    /// The size of the database.
    pub file_bytes: u64,
    /// What defragmenting would leave of it.
    pub used_bytes: u64,
}

/// A lease that has not ended.
#[derive(Clone, Debug)]
pub struct LeaseState {
    /// The time that each renewal gives it.
    pub granted: Duration,
    /// The time that it has left.
    pub remaining: Duration,
    /// The keys that end with it, in order.
    pub keys: Vec<Bytes>,
}

impl Engine {
    /// The newest revision that is durable.
    pub fn revision(&self) -> Result<Revision, Error> {
        self.0.newest()
    }

    /// Carries out one request as a transaction. Once `quota` bytes are in use, it may not put.
    pub async fn execute(&self, operation: Operation, quota: u64) -> Result<Answer, Refusal> {
        if !operation.writes() {
            return self.0.read(move |log| txn::execute(log, operation, quota)).await?;
        }
        self.0.write(move |log| txn::execute(log, operation, quota)).await?
    }

    /// Follows every change after a revision that the store has reached.
    pub fn events(&self, after: Revision) -> Events {
        Events(Follower::new(self.0.clone(), Audience::Engine, after))
    }

    /// Starts a lease. It lasts whole seconds, and its id is not 0.
    pub async fn grant(&self, id: i64, time: Duration, quota: u64) -> Result<(), Refusal> {
        let work = move |log: &mut Log| {
            Ok(if !log.is_within(quota)? {
                Err(Refusal::Full)
            } else if log.leases().get(id).is_some() {
                Err(Refusal::LeaseExists)
            } else {
                Ok(log.grant(id, time)?)
            })
        };
        self.0.write(work).await?
    }

    /// Ends a lease, and deletes its keys.
    pub async fn revoke(&self, id: i64) -> Result<Revision, Refusal> {
        let work = move |log: &mut Log| log.leases().get(id).map(|_| log.revoke(id)).transpose();
        self.0.write(work).await?.ok_or(Refusal::NoSuchLease)
    }

    /// Gives a lease its whole time again, unless it has run out, and returns that time.
    pub async fn renew(&self, id: i64) -> Result<Option<Duration>, Error> {
        let work = move |log: &mut Log| {
            let lease = log.leases().get(id).filter(|lease| lease.deadline > Instant::now());
            Ok(lease.inspect(|lease| log.renew(id, *lease)).map(|lease| lease.granted))
        };
        self.0.read(work).await
    }

    /// A lease, after every write that was submitted before, answered or not.
    pub async fn lease(&self, id: i64) -> Result<Option<LeaseState>, Error> {
        let work = move |log: &mut Log| {
            Ok(log.leases().get(id).map(|lease| LeaseState {
                granted: lease.granted,
                remaining: lease.deadline.saturating_duration_since(Instant::now()),
                keys: log.index().leased(id).map(Bytes::copy_from_slice).collect(),
            }))
        };
        self.0.write(work).await
    }

    /// The ids of the leases, the soonest to end first.
    pub async fn leases(&self) -> Result<Vec<i64>, Error> {
        self.0.read(|log| Ok(log.leases().queue().map(|(_, id)| id).collect())).await
    }

    /// Forgets the history before `through`, while writes go on. Returns the newest revision.
    pub async fn compact(&self, through: Revision) -> Result<Revision, Error> {
        self.0.ask(|reply| Request::Chore(Chore::Compact(through), reply)).await
    }

    /// Gives free pages back to the file system, while writes go on. Returns the newest revision.
    pub async fn defragment(&self) -> Result<Revision, Error> {
        self.0.ask(|reply| Request::Chore(Chore::Shrink, reply)).await
    }

    /// How large the store is.
    pub async fn usage(&self) -> Result<Usage, Error> {
        self.0.read(|log| log.usage()).await
    }

    /// A copy of the database, to be read from its start. Other calls wait while it is made.
    pub async fn snapshot(&self) -> Result<File, Error> {
        self.0.ask(Request::Copy).await
    }
}

/// The store's changes, one revision at a time.
pub struct Events(Follower);

impl Events {
    /// The last revision delivered.
    pub fn position(&self) -> Revision {
        self.0.position
    }

    /// What the next revision did to the keys that are `wanted`, with their previous values.
    ///
    /// Nothing is lost if the future is dropped.
    pub async fn next(&mut self, wanted: impl Fn(&[u8]) -> bool) -> Result<Vec<Event>, Error> {
        let record = self.0.next().await?;
        let changes = record.rows.iter().zip(&record.previous).filter(|(row, _)| wanted(&row.key));
        let event = |(row, previous): (&Row, &Option<Row>)| Event {
            kind: if row.value.is_some() { EventType::Put } else { EventType::Delete }.into(),
            kv: Some(row.clone().into_key_value()),
            prev_kv: previous.clone().map(Row::into_key_value),
        };
        Ok(changes.map(event).collect())
    }
}

impl Operation {
    /// Whether any branch of it puts or deletes.
    pub fn writes(&self) -> bool {
        match self {
            Self::Range(_) => false,
            Self::Put(_) | Self::DeleteRange(_) => true,
            Self::Txn(txn) => (txn.success.iter().chain(&txn.failure))
                .any(|step| step.request.as_ref().is_some_and(Self::writes)),
        }
    }
}
