//! What changed shortly before the server started, so that watches of all else can resume.
//!
//! Otherwise a restart makes every node list everything again. Only the keys of the store's recent
//! commits are looked at: their events are not served, and a watch that needs one gets 410.

use std::collections::HashMap;
use std::time::Duration;

use futures::StreamExt;
use store::{Error, Range, Revision};

use crate::storage::shelf::Part;
use crate::storage::{Key, Storage, key};

/// A watch's version is as old as its last bookmark. Until the next one, a cluster at rest makes a
/// commit for about every fifth object, which are mostly renewed leases.
const OBJECTS_PER_COMMIT: u64 = 3;
const FEWEST_COMMITS: u64 = 1000;

/// How many changes are read again to see whether they show in an excerpt.
const MOST_COMPARED: usize = 5000;

/// A watch of etcd waits out any outage, and the server can start without this.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
struct Recent {
    /// For each shelf, the oldest revision from which nothing is missed.
    quiet_since: HashMap<String, Revision>,
    /// The changes to shelves that have an excerpt, in order.
    excerpted: HashMap<String, Vec<(Revision, Key)>>,
}

impl Storage {
    /// Moves the horizon back from what has just been loaded. If that fails, it stays.
    pub(super) async fn recall(&self) {
        let (loaded, objects) = {
            let world = self.world.read();
            (world.revision, world.shelves.values().map(|shelf| shelf.len() as u64).sum::<u64>())
        };
        let commits = FEWEST_COMMITS.max(objects / OBJECTS_PER_COMMIT);
        let horizon = Revision(loaded.0.saturating_sub(commits).max(1));
        let attempts = async {
            match self.recall_between(horizon, loaded).await {
                Err(Error::Compacted { oldest, .. }) => self.recall_between(oldest, loaded).await,
                outcome => outcome,
            }
        };
        let outcome = tokio::time::timeout(PATIENCE, attempts).await;
        let outcome = outcome.unwrap_or_else(|_| Err(Error::Unavailable("it is too slow".into())));
        if let Err(error) = outcome {
            tracing::debug!("no watch from before the start can resume: {error}");
        }
    }

    async fn recall_between(&self, horizon: Revision, loaded: Revision) -> Result<(), Error> {
        if horizon >= loaded {
            return Ok(());
        }
        let Recent { quiet_since, excerpted } = self.recent(horizon, loaded).await?;
        let mut marks = Vec::from_iter(quiet_since.into_iter().map(|it| (Part::Whole, it)));
        for (shelf, changes) in excerpted {
            let last = self.last_in_excerpt(&changes).await?;
            marks.extend(last.map(|last| (Part::Excerpt, (shelf, last))));
        }
        let mut world = self.world.write();
        for (part, (shelf, revision)) in marks {
            world.shelves.entry(shelf).or_default().marks_mut(part).forgotten = revision;
        }
        world.horizon = horizon;
        Ok(())
    }

    async fn recent(&self, horizon: Revision, loaded: Revision) -> Result<Recent, Error> {
        let mut commits = self.store.watch(key::PREFIX.into(), horizon).await?;
        let (mut recent, mut reached) = (Recent::default(), horizon);
        while reached < loaded {
            let commit = commits.next().await.unwrap_or(Err(Error::Closed))?;
            reached = commit.revision;
            let keys = commit.changes.iter().filter_map(|change| Key::parse(change.key()));
            let keys = Vec::from_iter(keys.filter(|_| reached <= loaded));
            for key in &keys {
                // A client may have been cut off among the events of one commit.
                let is_shared = keys.iter().any(|other| other.shelf == key.shelf && other != key);
                let since = Revision(reached.0 + u64::from(is_shared)).min(loaded);
                recent.quiet_since.insert(key.shelf.clone(), since);
                if self.codec.has_excerpt(&key.shelf) {
                    let changes = recent.excerpted.entry(key.shelf.clone()).or_default();
                    changes.push((reached, key.clone()));
                }
            }
        }
        Ok(recent)
    }

    /// The newest of `changes` before which an excerpt was not, or may not have been, as it is now.
    async fn last_in_excerpt(
        &self,
        changes: &[(Revision, Key)],
    ) -> Result<Option<Revision>, Error> {
        for (compared, (revision, key)) in changes.iter().rev().enumerate() {
            if compared == MOST_COMPARED || !self.showed_as_now(key, *revision).await? {
                return Ok(Some(*revision));
            }
        }
        Ok(None)
    }

    async fn showed_as_now(&self, key: &Key, change: Revision) -> Result<bool, Error> {
        let before = Range::prefix(key.stored()).at(Revision(change.0 - 1)).limit(1);
        let entry = self.store.range(before).await?.entries.pop();
        let entry = entry.filter(|entry| entry.key == key.stored());
        let then = entry.and_then(|entry| self.codec.decode(key, &entry).ok());
        let now = self.world.read().get(key).cloned();
        Ok(then.zip(now).is_some_and(|((then, _), now)| then.has_excerpt_of(&now)))
    }
}
