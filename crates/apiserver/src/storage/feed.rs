//! The one ordered feed from the store. The store sees this one watch, however many clients watch.

mod load;
mod recall;
mod recovery;

use std::sync::Arc;

use futures::StreamExt;
use store::{Change, Entry};

use super::alarms::Topic;
use super::backup::mark;
use super::sealing::{KEYRING, SealingError};
use super::world::Update;
use super::{Key, Storage, key};

/// Why the server can no longer follow its store. None of these passes by itself.
#[derive(Debug, thiserror::Error)]
pub enum FeedError {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error("cannot read {key} from the store: {reason}")]
    Unreadable { key: String, reason: String },
    #[error(transparent)]
    Sealing(#[from] SealingError),
    #[error(
        "a restore into the store has not finished; wait for it, or run `bulkhead restore` again"
    )]
    RestoreUnfinished,
    #[error("the store is being restored from a backup; start the server again once that is done")]
    Restored,
    #[error("the server's feed from its store hit a bug")]
    Panicked,
}

pub(crate) struct Feed {
    storage: Arc<Storage>,
    commits: store::Watch,
}

impl Feed {
    pub(super) async fn load(storage: Arc<Storage>) -> Result<Self, FeedError> {
        let revision = storage.fill().await?;
        {
            let mut world = storage.world.write();
            (world.horizon, world.revision) = (revision, revision);
        }
        storage.applied.send_replace(revision);
        let commits = storage.store.watch(key::PREFIX.into(), revision).await?;
        storage.recall().await;
        Ok(Self { storage, commits })
    }

    /// Applies commits for as long as it can.
    pub(crate) async fn run(mut self) -> FeedError {
        loop {
            if let Err(error) = self.step().await {
                return error;
            }
            // Watchers get their turn before a burst can push their events out of history.
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn step(&mut self) -> Result<(), FeedError> {
        let (commit, has_gap) = match self.commits.next().await {
            Some(Err(store::Error::Compacted { .. })) => {
                let missed;
                (missed, self.commits) = self.storage.recover().await?;
                (missed, true)
            }
            commit => (commit.unwrap_or(Err(store::Error::Closed))?, false),
        };
        let storage = &self.storage;
        for change in &commit.changes {
            let entry = if let Change::Put(entry) = change { Some(entry) } else { None };
            storage.heed(change.key(), entry).await?;
        }
        let decode = |change: &Change| match change {
            Change::Put(entry) => storage.decode(entry),
            Change::Delete(key) => Ok(Update { key: parse(key)?, new: None }),
        };
        let updates = commit.changes.iter().map(decode).collect::<Result<Vec<_>, _>>()?;
        let mut world = storage.world.write();
        world.advance(commit.revision, &updates, &storage.alarms);
        if has_gap {
            // What came and went meanwhile is in no history, so every watch must start again.
            world.horizon = commit.revision;
            storage.alarms.ring(Topic::Rights, world.history.end());
        }
        drop(world);
        storage.applied.send_replace(commit.revision);
        Ok(())
    }
}

impl Storage {
    /// Acts on the keys that say how to read the others.
    async fn heed(&self, key: &[u8], entry: Option<&Entry>) -> Result<(), FeedError> {
        if key == KEYRING.as_bytes() {
            self.codec.sealing.follow(entry.ok_or(SealingError::Absent)?).await?;
        }
        let is_restored =
            key == mark::KEY.as_bytes() && entry.map(|it| &it.value) != self.restored.as_ref();
        if is_restored { Err(FeedError::Restored) } else { Ok(()) }
    }

    fn decode(&self, entry: &Entry) -> Result<Update, FeedError> {
        let key = parse(&entry.key)?;
        let models = self.world.read().shelves.get(&key.shelf).map(|it| it.models_for(&key.path));
        let decoded = self.codec.decode(&key, entry, models.unwrap_or_default());
        let (object, document) = decoded.map_err(|reason| unreadable(&entry.key, reason))?;
        Ok(Update { key, new: Some((Arc::new(object), document)) })
    }
}

fn parse(key: &[u8]) -> Result<Key, FeedError> {
    Key::parse(key).ok_or_else(|| unreadable(key, "it is not an object's key".to_owned()))
}

fn unreadable(key: &[u8], reason: String) -> FeedError {
    FeedError::Unreadable { key: key.escape_ascii().to_string(), reason }
}
