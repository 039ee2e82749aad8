//! Reading the store's last commits back into history, so that watches resume across a restart.
//!
//! Otherwise every node would list everything again, all at once. Nobody can tell how old those
//! commits are, so of Secrets only the keys are recalled: no replaced value becomes readable again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::try_join_all;
use store::{Commit, Entry, Error, Range, Revision};

use crate::storage::backup::mark;
use crate::storage::codec::SEALED_SHELVES;
use crate::storage::history::Change;
use crate::storage::shelf::Shelf;
use crate::storage::{Key, Object, Storage, key};

/// A watch's version is as old as its last bookmark, which comes each minute. In that time a node
/// renews its Lease six times, and the rest is for what else goes on.
const COMMITS_PER_NODE: u64 = 10;
const FEWEST_COMMITS: u64 = 1000;
/// What these many commits have replaced is asked for together.
const COMMITS_AT_ONCE: usize = 128;

/// A watch of etcd waits out any outage, and the server can start without this.
const PATIENCE: Duration = Duration::from_secs(20);

/// What a key held at some revision.
type Version = Result<Option<Arc<Object>>, Unreadable>;

#[derive(Clone)]
struct Unreadable;

impl Storage {
    /// Moves the horizon back from what has just been loaded. If that fails, it stays.
    pub(super) async fn recall(&self) {
        let (loaded, nodes) = {
            let world = self.world.read();
            (world.revision, world.shelves.get("core/nodes").map_or(0, Shelf::len) as u64)
        };
        let horizon = loaded.0.saturating_sub(FEWEST_COMMITS + COMMITS_PER_NODE * nodes).max(1);
        let attempts = async {
            match self.replay(Revision(horizon), loaded).await {
                // Only at its beginning, before anything has been put into history.
                Err(Error::Compacted { oldest, .. }) if self.world.read().history.end() == 0 => {
                    self.replay(oldest, loaded).await
                }
                outcome => outcome,
            }
        };
        let outcome = tokio::time::timeout(PATIENCE, attempts).await;
        match outcome.unwrap_or_else(|_| Err(Error::Unavailable("it is too slow".into()))) {
            Ok(horizon) => self.world.write().horizon = horizon.min(loaded),
            Err(error) => tracing::debug!("no watch from before the start can resume: {error}"),
        }
    }

    /// Returns the revision from which history is now complete.
    async fn replay(&self, mut horizon: Revision, loaded: Revision) -> Result<Revision, Error> {
        let commits = self.store.watch(key::PREFIX.into(), horizon).await?;
        let mut batches = commits.ready_chunks(COMMITS_AT_ONCE);
        let (mut versions, mut reached) = (HashMap::new(), horizon);
        while reached < loaded {
            let batch = batches.next().await.ok_or(Error::Closed)?;
            let mut batch = batch.into_iter().collect::<Result<Vec<_>, _>>()?;
            let before =
                std::mem::replace(&mut reached, batch.last().map_or(loaded, |it| it.revision));
            batch.retain(|commit| commit.revision <= loaded);
            self.look_back(&batch, before, &mut versions).await?;
            for commit in &batch {
                match self.changes(commit, &mut versions) {
                    Ok(changes) => self.world.write().recall(changes, &self.alarms),
                    Err(Unreadable) => horizon = commit.revision,
                }
            }
        }
        Ok(horizon)
    }

    /// Adds to `versions` what the keys that `commits` are the first to touch held `before`.
    async fn look_back(
        &self,
        commits: &[Commit],
        before: Revision,
        versions: &mut HashMap<Bytes, Version>,
    ) -> Result<(), Error> {
        let mut reads = Vec::new();
        for change in commits.iter().flat_map(|commit| &commit.changes) {
            let key = change.key();
            let is_new = matches!(change, store::Change::Put(entry) if entry.version == 1);
            if !is_sealed(key) && !versions.contains_key(key) {
                versions.insert(key.clone(), Ok(None));
                let range = Range::prefix(key.clone()).at(before).limit(1);
                reads.extend((!is_new).then_some(async move {
                    let entries = self.store.range(range).await?.entries;
                    Ok::<_, Error>(entries.into_iter().find(|entry| entry.key == key))
                }));
            }
        }
        for entry in try_join_all(reads).await?.into_iter().flatten() {
            versions.insert(entry.key.clone(), self.version(&entry));
        }
        Ok(())
    }

    /// Brings `versions` up to date with `commit`, whether or not all of it can be read.
    fn changes(
        &self,
        commit: &Commit,
        versions: &mut HashMap<Bytes, Version>,
    ) -> Result<Vec<(Key, Change)>, Unreadable> {
        let changes = Vec::from_iter(commit.changes.iter().map(|change| {
            let new =
                if let store::Change::Put(entry) = change { self.version(entry) } else { Ok(None) };
            let old = versions.insert(change.key().clone(), new.clone()).unwrap_or(Ok(None));
            // What precedes a restore is another cluster's.
            let key = Key::parse(change.key()).filter(|_| change.key() != mark::KEY.as_bytes());
            let key = key.ok_or(Unreadable)?;
            let change = Change::new(key.shelf.clone(), commit.revision, old?, new?);
            Ok((key, change))
        }));
        changes.into_iter().collect()
    }

    fn version(&self, entry: &Entry) -> Version {
        if is_sealed(&entry.key) {
            return Ok(None);
        }
        let key = Key::parse(&entry.key).ok_or(Unreadable)?;
        let present =
            self.world.read().get(&key).filter(|it| it.revision == entry.modified).cloned();
        let past = || Some(self.decode(entry).ok()?.new?.0);
        present.or_else(past).map(Some).ok_or(Unreadable)
    }
}

fn is_sealed(key: &[u8]) -> bool {
    Key::parse(key).is_some_and(|key| SEALED_SHELVES.contains(&&*key.shelf))
}
