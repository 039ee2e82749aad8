//! A store that a test can stop in the middle of something.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures::StreamExt;
use store::{Error, Outcome, Page, Range, Revision, Store, Txn, Watch};
use tokio::sync::{Mutex, Notify};

/// Its commits wait while `gate` is held, and fail once `commits` have been used up.
pub(crate) struct Rationed {
    inner: Arc<dyn Store>,
    pub(crate) commits: AtomicUsize,
    /// Once these have been used up, a new watch never hears anything.
    pub(crate) watches: AtomicUsize,
    pub(crate) gate: Mutex<()>,
    /// Told of each commit or watch that has to wait.
    pub(crate) waiting: Notify,
}

impl Rationed {
    pub(crate) fn new(inner: &Arc<dyn Store>, commits: usize) -> Arc<Self> {
        let (inner, commits) = (Arc::clone(inner), commits.into());
        let watches = AtomicUsize::new(usize::MAX);
        Arc::new(Self { inner, commits, watches, gate: Mutex::default(), waiting: Notify::new() })
    }
}

#[async_trait::async_trait]
impl Store for Rationed {
    async fn range(&self, range: Range) -> Result<Page, Error> {
        self.inner.range(range).await
    }

    async fn commit(&self, txn: Txn) -> Result<Outcome, Error> {
        if self.gate.try_lock().is_err() {
            self.waiting.notify_one();
            drop(self.gate.lock().await);
        }
        let left =
            self.commits.try_update(Ordering::SeqCst, Ordering::SeqCst, |n| n.checked_sub(1));
        left.map_err(|_| Error::Storage("no space left".into()))?;
        self.inner.commit(txn).await
    }

    async fn watch(&self, prefix: Bytes, after: Revision) -> Result<Watch, Error> {
        let left =
            self.watches.try_update(Ordering::SeqCst, Ordering::SeqCst, |n| n.checked_sub(1));
        if left.is_err() {
            self.waiting.notify_one();
            return Ok(futures::stream::pending().boxed());
        }
        self.inner.watch(prefix, after).await
    }

    async fn barrier(&self) -> Result<Revision, Error> {
        self.inner.barrier().await
    }

    async fn close(&self) -> Result<(), Error> {
        self.inner.close().await
    }
}
