//! Revisions that jump forward, on a store whose own cannot.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;

use crate::{Change, Commit, Entry, Error, Outcome, Page, Range, Revision, Store, Txn, Watch};

/// Another store, with a constant added to every revision.
///
/// A restored cluster must not repeat the revisions that its clients have seen, and nobody can move
/// the counter of an etcd that is shared and running.
pub struct Shifted {
    inner: Arc<dyn Store>,
    by: Shift,
}

#[derive(Clone, Copy)]
struct Shift(u64);

impl Shifted {
    /// `inner`, whose revision 1 is now `by + 1`.
    pub fn new(inner: Arc<dyn Store>, by: u64) -> Self {
        Self { inner, by: Shift(by) }
    }
}

impl Shift {
    fn up(self, revision: Revision) -> Revision {
        Revision(revision.0.saturating_add(self.0))
    }

    /// A revision from before the jump is history that the store has never had.
    fn down(self, requested: Revision) -> Result<Revision, Error> {
        let inner = requested.0.checked_sub(self.0).filter(|inner| *inner > 0);
        inner.map(Revision).ok_or(Error::Compacted { requested, oldest: self.up(Revision::FIRST) })
    }

    fn entry(self, entry: &mut Entry) {
        (entry.created, entry.modified) = (self.up(entry.created), self.up(entry.modified));
    }

    fn commit(self, mut commit: Commit) -> Commit {
        for change in &mut commit.changes {
            if let Change::Put(entry) = change {
                self.entry(entry);
            }
        }
        Commit { revision: self.up(commit.revision), ..commit }
    }

    fn error(self, error: Error) -> Error {
        match error {
            Error::Compacted { requested, oldest } => {
                Error::Compacted { requested: self.up(requested), oldest: self.up(oldest) }
            }
            Error::Future { requested, newest } => {
                Error::Future { requested: self.up(requested), newest: self.up(newest) }
            }
            error => error,
        }
    }
}

#[async_trait]
impl Store for Shifted {
    async fn range(&self, range: Range) -> Result<Page, Error> {
        let by = self.by;
        let revision = range.revision.map(|revision| by.down(revision)).transpose()?;
        let page = self.inner.range(Range { revision, ..range }).await;
        let Page { revision, mut entries, next } = page.map_err(|error| by.error(error))?;
        entries.iter_mut().for_each(|entry| by.entry(entry));
        let revision = by.up(revision);
        Ok(Page { revision, entries, next: next.map(|next| next.at(revision)) })
    }

    async fn commit(&self, mut txn: Txn) -> Result<Outcome, Error> {
        for modified in txn.comparisons.iter_mut().filter_map(|it| it.modified.as_mut()) {
            let Ok(inner) = self.by.down(*modified) else { return Ok(Outcome::Conflict) };
            *modified = inner;
        }
        Ok(match self.inner.commit(txn).await? {
            Outcome::Committed(revision) => Outcome::Committed(self.by.up(revision)),
            Outcome::Conflict => Outcome::Conflict,
        })
    }

    async fn watch(&self, prefix: Bytes, after: Revision) -> Result<Watch, Error> {
        let by = self.by;
        let watch = self.inner.watch(prefix, by.down(after)?).await.map_err(|it| by.error(it))?;
        Ok(watch.map(move |next| next.map(|it| by.commit(it)).map_err(|it| by.error(it))).boxed())
    }

    async fn barrier(&self) -> Result<Revision, Error> {
        Ok(self.by.up(self.inner.barrier().await?))
    }

    async fn vitals(&self) -> crate::Vitals {
        self.inner.vitals().await
    }

    async fn close(&self) -> Result<(), Error> {
        self.inner.close().await
    }
}
