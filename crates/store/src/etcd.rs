//! The store under one prefix of an etcd cluster, which several servers may share.
//!
//! [`proto`] is etcd's protocol and [`Client`] speaks it. Every [`write`] also puts the `head` key
//! of the [`layout`]. Its revision is thus the store's, and reading it is the [`barrier`]. A
//! [`watch`] reaches that revision by events alone, so nothing depends on progress notifications,
//! which some releases of etcd send too early. One server at a time runs [`compaction`].

mod barrier;
mod client;
mod compaction;
mod layout;
pub mod proto;
mod watch;
mod write;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::RwLock;
use tokio::time::Instant;

use self::barrier::Barrier;
pub use self::client::{Client, ConnectError, Connection, Failure, Password};
pub use self::compaction::Compactor;
use self::layout::Layout;
use self::proto::{Answer, Operation, RangeRequest, ResponseHeader, StatusRequest, TxnRequest};
use crate::{Error, Outcome, Page, Range, Revision, Store, Txn, Vitals, Watch};

/// A [`Store`] in etcd. It needs the right to read and write under its prefix, and no other.
#[derive(Clone)]
pub struct Etcd(Arc<Inner>);

struct Inner {
    client: Client,
    layout: Layout,
    barrier: Barrier,
    /// The highest revision that etcd has reported, other tenants' writes included.
    seen: AtomicI64,
    /// Each write holds it for reading, so that closing can wait for them.
    writing: RwLock<()>,
    closed: tokio::sync::watch::Sender<bool>,
    /// When some server was last known to compact, if this one runs a [`Compactor`].
    compacted_at: tokio::sync::watch::Sender<Option<Instant>>,
}

impl Etcd {
    /// Checks that `prefix` holds a store of a known format, or nothing. It writes nothing.
    pub async fn open(client: Client, prefix: &str) -> Result<Self, Error> {
        let inner = Inner {
            barrier: Barrier::new(&client),
            client,
            layout: Layout::new(prefix),
            seen: AtomicI64::default(),
            writing: RwLock::default(),
            closed: tokio::sync::watch::Sender::default(),
            compacted_at: tokio::sync::watch::Sender::default(),
        };
        let any = RangeRequest { limit: 1, keys_only: true, ..inner.layout.everything() };
        let any = inner.client.call(any).await.map_err(|failure| inner.error(failure))?;
        let is_unused = inner.head().await?.revision == Revision::FIRST;
        if is_unused && any.kvs.iter().any(|found| !inner.layout.is_bookkeeping(&found.key)) {
            return Err(Error::Refused(format!(
                "the keys under {} are not Bulkhead's; choose another prefix (nothing was changed)",
                inner.layout
            )));
        }
        Ok(Self(Arc::new(inner)))
    }
}

#[async_trait]
impl Store for Etcd {
    async fn range(&self, range: Range) -> Result<Page, Error> {
        let inner = &self.0;
        inner.check_open()?;
        let revision = range.revision.map_or(0, |revision| signed(revision).max(1));
        let entries = RangeRequest {
            key: inner.layout.stored(&range.from),
            limit: range.limit.try_into().unwrap_or(i64::MAX),
            ..RangeRequest::prefix(inner.layout.stored(&range.prefix))
        };
        let reads = [entries, RangeRequest::key(inner.layout.head())]
            .map(|read| Operation::Range(RangeRequest { revision, ..read }).into());
        let request = TxnRequest { success: reads.into(), ..TxnRequest::default() };
        let requested = range.revision.unwrap_or_default();
        let response = match inner.client.call_repeatably(request).await {
            // etcd does not say how much more it has compacted.
            Err(failure) if failure.says("has been compacted") => {
                return Err(Error::Compacted { requested, oldest: requested.next() });
            }
            Err(failure) if failure.says("future revision") => {
                return Err(Error::Future { requested, newest: self.barrier().await? });
            }
            response => response.map_err(|failure| inner.error(failure))?,
        };
        let now = inner.note(response.header.as_ref());
        let mut answers = response.responses.into_iter().filter_map(|answer| answer.response);
        let (Some(Answer::Range(found)), Some(Answer::Range(head))) =
            (answers.next(), answers.next())
        else {
            return Err(Error::Refused("it did not answer both reads of a transaction".into()));
        };
        let entries: Vec<_> =
            found.kvs.into_iter().filter_map(|found| inner.layout.entry(found)).collect();
        let next = entries.last().filter(|_| found.more).map(|last| Range {
            from: [&last.key[..], &[0]].concat().into(),
            revision: range.revision.or(Some(unsigned(now))),
            ..range
        });
        Ok(Page { revision: inner.layout.revision_of(head.kvs.first())?, entries, next })
    }

    async fn commit(&self, txn: Txn) -> Result<Outcome, Error> {
        txn.validate()?;
        let _writing = self.0.writing.read().await;
        self.0.check_open()?;
        self.0.commit(&txn).await
    }

    async fn watch(&self, prefix: Bytes, after: Revision) -> Result<Watch, Error> {
        self.0.check_open()?;
        watch::start(Arc::clone(&self.0), prefix, after).await
    }

    async fn barrier(&self) -> Result<Revision, Error> {
        self.0.check_open()?;
        Ok(self.0.head().await?.revision)
    }

    async fn vitals(&self) -> Vitals {
        let status = self.0.client.call(StatusRequest::default()).await.ok();
        Vitals {
            bytes: status.and_then(|status| status.db_size.try_into().ok()),
            compaction_age: self.0.compacted_at.borrow().map(|at| at.elapsed()),
        }
    }

    async fn close(&self) -> Result<(), Error> {
        let _idle = self.0.writing.write().await;
        self.0.closed.send_replace(true);
        Ok(())
    }
}

impl Inner {
    fn check_open(&self) -> Result<(), Error> {
        if *self.closed.borrow() { Err(Error::Closed) } else { Ok(()) }
    }

    /// Remembers the revision at which etcd answered, and returns it.
    fn note(&self, header: Option<&ResponseHeader>) -> i64 {
        let revision = header.map_or(0, |header| header.revision);
        self.seen.fetch_max(revision, Ordering::Relaxed);
        revision
    }

    /// Describes the failure of a call that is known to have changed nothing.
    fn error(&self, failure: Failure) -> Error {
        let says = |words: &[&str]| words.iter().any(|words| failure.says(words));
        let remedy = if says(&["permission denied"]) {
            let prefix = &self.layout;
            format!("; run `etcdctl role grant-permission ROLE --prefix readwrite {prefix}`")
        } else if says(&["user name is empty", "authentication failed"]) {
            "; check the etcd user and its password, or the client certificate".into()
        } else if says(&[NO_SPACE]) {
            "; run `etcdctl compact REVISION`, `etcdctl defrag` and `etcdctl alarm disarm`".into()
        } else {
            String::new()
        };
        match &failure {
            _ if says(&["too large", "larger than max", "too many operations"]) => {
                Error::TooLarge(failure.to_string())
            }
            Failure::Refused(_) if !says(&["too many requests"]) => {
                Error::Refused(format!("{failure}{remedy}"))
            }
            _ => Error::Unavailable(failure.to_string()),
        }
    }
}

/// What etcd says once it has reached its quota.
const NO_SPACE: &str = "database space exceeded";

fn signed(revision: Revision) -> i64 {
    revision.0.try_into().unwrap_or(i64::MAX)
}

fn unsigned(revision: i64) -> Revision {
    Revision(revision.try_into().unwrap_or_default())
}
