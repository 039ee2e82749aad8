//! Filling the world from a snapshot of the store, on every core.

use std::sync::Arc;

use futures::{TryStreamExt, stream};
use store::{Entry, Range, Revision};

use super::FeedError;
use crate::storage::{Storage, key};

const PAGES_AT_ONCE: usize = 8;

impl Storage {
    /// Returns the revision of the snapshot.
    pub(super) async fn fill(self: &Arc<Self>) -> Result<Revision, FeedError> {
        let pages = stream::try_unfold(Some(Range::prefix(key::PREFIX)), |range| async {
            let Some(range) = range else { return Ok(None) };
            let page = self.store.range(range).await?;
            for entry in &page.entries {
                self.heed(&entry.key, Some(entry)).await?;
            }
            let storage = Arc::clone(self);
            let shelving = tokio::spawn(async move { storage.shelve(&page.entries) });
            let shelved = async move {
                let outcome = shelving.await.map_err(|_| FeedError::Panicked)?;
                outcome.map(|()| page.revision)
            };
            Ok::<_, FeedError>(Some((shelved, page.next)))
        });
        let revisions = pages.try_buffered(PAGES_AT_ONCE);
        revisions.try_fold(Revision::default(), |_, revision| async move { Ok(revision) }).await
    }

    fn shelve(&self, entries: &[Entry]) -> Result<(), FeedError> {
        entries.iter().try_for_each(|entry| {
            let update = self.decode(entry)?;
            self.world.write().put(&update);
            Ok(())
        })
    }
}
