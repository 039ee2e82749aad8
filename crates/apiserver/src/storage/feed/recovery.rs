//! Catching up when the store has compacted what the feed had yet to read.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use store::{Change, Commit, Error, Range, Revision, Watch};

use crate::storage::{Key, Storage, key};

const PAUSE: Duration = Duration::from_millis(200);

impl Storage {
    /// One commit that stands for all that were missed, and a watch of those that follow it.
    pub(super) async fn recover(&self) -> Result<(Commit, Watch), Error> {
        tracing::warn!("the store has compacted what this server had yet to read; reloading it");
        loop {
            let attempt = async {
                let missed = self.difference().await?;
                let commits = self.store.watch(key::PREFIX.into(), missed.revision).await?;
                Ok((missed, commits))
            };
            match attempt.await {
                Err(Error::Compacted { .. } | Error::Unavailable(_)) => {
                    tokio::time::sleep(PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// What would turn the cache into a new snapshot.
    async fn difference(&self) -> Result<Commit, Error> {
        let mut cached = self.cached_revisions();
        let (mut changes, mut range) = (Vec::new(), Range::prefix(key::PREFIX));
        loop {
            let page = self.store.range(range).await?;
            let entries = page.entries.into_iter();
            let changed = entries.filter(|entry| cached.remove(&entry.key) != Some(entry.modified));
            changes.extend(changed.map(Change::Put));
            let Some(next) = page.next else {
                changes.extend(cached.into_keys().map(Change::Delete));
                return Ok(Commit { revision: page.revision, changes });
            };
            range = next;
        }
    }

    fn cached_revisions(&self) -> HashMap<Bytes, Revision> {
        let world = self.world.read();
        let objects = world.shelves.iter().flat_map(|(name, shelf)| {
            shelf.objects().map(|object| {
                let key = Key { shelf: name.clone(), path: object.path.to_string() };
                (key.stored(), object.revision)
            })
        });
        objects.collect()
    }
}
