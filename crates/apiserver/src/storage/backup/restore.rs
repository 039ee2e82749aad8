//! Writing a backup to a store that no server is using.

use authority::keyring::{ReadError, Stored};
use authority::{KeeperError, Keepers, Parcel};
use bytes::Bytes;
use jiff::Timestamp;
use store::{Outcome, Revision, Store, Txn};

use super::format::Encoder;
use super::mark::{self, Mark};
use super::{Backup, Snapshot};
use crate::enrolment::outlives_restore;
use crate::peers;
use crate::storage::Key;
use crate::storage::sealing::KEYRING;

/// A clock that says less, in microseconds, has never been set: this is in 2020.
const EARLIEST_CLOCK: u64 = 1_600_000_000_000_000;
/// How far revisions jump where the clock is of no use.
const BLIND_JUMP: u64 = 1_000_000_000;

/// etcd takes 128 operations and 1.5 MiB in a transaction, unless it is told otherwise.
const BATCH_WRITES: usize = 100;
const BATCH_BYTES: usize = 1 << 20;

/// An authentic backup, and what has been learnt since it was taken.
pub struct Restore {
    pub taken: Timestamp,
    /// The cluster's key folder.
    pub parcel: Parcel,
    pub snapshot: Snapshot,
    keyring: Stored,
    /// The highest revision that any client is known to have seen.
    highest: Revision,
}

/// What another state of the cluster had to add.
pub struct Merged {
    pub revocations: usize,
    /// Whether that state is whole and follows the backup, so that it knows all up to its own time.
    pub is_later: bool,
}

/// Why a backup was not restored.
#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error(transparent)]
    Keeper(#[from] KeeperError),
    #[error(transparent)]
    Keyring(#[from] ReadError),
    #[error("the backup has been altered since the server signed it; use another copy")]
    Altered,
    #[error(
        "etcd holds another cluster or another program's data under this prefix; choose an empty --etcd-prefix"
    )]
    Occupied,
    #[error("cannot write {key}: {cause}")]
    Write { key: String, cause: store::Error },
    #[error("another restore has begun on the same store")]
    Overtaken,
}

impl Backup {
    /// The sealing keys that a restore takes, in words.
    pub fn sealing_keys(&self) -> Vec<String> {
        self.snapshot.keyring().iter().flat_map(Stored::sealing_keys).collect()
    }

    /// Proves the backup authentic, and that a server with these `keepers` could open its Secrets.
    pub async fn unlock(self, keepers: &Keepers) -> Result<Restore, RestoreError> {
        let keyring = self.snapshot.keyring()?;
        let parcel =
            self.authenticate(&keyring.open(keepers).await?).ok_or(RestoreError::Altered)?;
        let Self { taken, mut snapshot, .. } = self;
        snapshot.entries.retain(|key, _| !is_servers_lease(key));
        Ok(Restore { taken, parcel, highest: snapshot.revision, snapshot, keyring })
    }
}

/// Such a Lease tells of a process, and not of the cluster.
fn is_servers_lease(key: &[u8]) -> bool {
    let leases = Key::shelf_of("coordination.k8s.io", "leases");
    key.starts_with(&Key::new(&leases, "kube-system", peers::NAME_PREFIX).stored())
}

impl Snapshot {
    /// Whether a server is using the shared store that this is of.
    pub fn has_running_server(&self) -> bool {
        let leases = self.entries.iter().filter(|(key, _)| is_servers_lease(key));
        leases.filter_map(|(_, it)| serde_json::from_slice(it).ok()).any(|it| peers::is_live(&it))
    }

    fn keyring(&self) -> Result<Stored, ReadError> {
        Stored::read(self.entries.get(KEYRING.as_bytes()).ok_or(ReadError::Damaged)?)
    }
}

impl Restore {
    /// Whether a server with these `keepers` would start on it.
    pub async fn opens_with(&self, keepers: &Keepers) -> bool {
        self.keyring.open(keepers).await.is_ok()
    }

    /// Takes over the revocations that `other` has, unless it is another cluster.
    pub fn merge(&mut self, other: &Snapshot) -> Option<Merged> {
        self.highest = self.highest.max(other.revision);
        let is_own = other.keyring().is_ok_and(|keyring| keyring.has_cluster_of(&self.keyring));
        if !is_own && !other.is_partial {
            return None;
        }
        let (before, entries) = (self.snapshot.entries.len(), &mut self.snapshot.entries);
        for (key, value) in other.entries.iter().filter(|(key, _)| outlives_restore(key)) {
            entries.entry(key.clone()).or_insert_with(|| value.clone());
        }
        let is_later = !other.is_partial && other.revision >= self.snapshot.revision;
        Some(Merged { revocations: entries.len() - before, is_later })
    }

    /// A backup of what is about to be overwritten, unless that is nothing, or half a restore.
    pub async fn preserve(
        &self,
        replaced: &Snapshot,
        keepers: &Keepers,
    ) -> Result<Option<Bytes>, RestoreError> {
        if replaced.entries.is_empty() || replaced.is_partial {
            return Ok(None);
        }
        let keyring = replaced.keyring().ok().filter(|it| it.has_authority_of(&self.keyring));
        let keyring = keyring.ok_or(RestoreError::Occupied)?.open(keepers).await?;
        let encode = || {
            let mut encoder = Encoder::new(replaced.revision, keyring, &self.parcel)?;
            replaced.entries.iter().for_each(|(key, value)| encoder.add(key, value));
            encoder.finish()
        };
        Ok(Some(encode().map_err(KeeperError::from)?))
    }

    /// Makes `store`, which now holds `replaced`, hold the backup. Returns its new revision.
    ///
    /// No revocation is ever deleted on the way, so a second attempt finds all that the first did.
    pub async fn write(
        &self,
        store: &dyn Store,
        replaced: &Snapshot,
    ) -> Result<Revision, RestoreError> {
        let now = Timestamp::now().as_microsecond().try_into().unwrap_or(0);
        let own = store.barrier().await.map_err(|cause| unwritten(mark::KEY.as_bytes(), cause))?;
        let shift = landing(self.highest.max(replaced.revision), now).saturating_sub(own.0);
        let begin = Txn::new().put(mark::KEY, Mark::encode(shift, false));
        let begun = commit(store, begin, mark::KEY.as_bytes()).await?;
        let held = || Txn::new().if_modified_at(mark::KEY, begun);

        let entries = &self.snapshot.entries;
        let gone = replaced.entries.keys().filter(|key| !entries.contains_key(*key));
        let puts = entries.iter().map(|(key, value)| (key, Some(value)));
        let writes = Vec::from_iter(puts.chain(gone.map(|key| (key, None))));
        let mut rest = writes.as_slice();
        while let Some((first, _)) = rest.first() {
            let sizes = rest.iter().take(BATCH_WRITES).scan(0, |total, (key, value)| {
                *total += key.len() + value.map_or(0, Bytes::len);
                Some(*total)
            });
            let count = sizes.take_while(|total| *total <= BATCH_BYTES).count().max(1);
            let txn = rest[..count].iter().fold(held(), |txn, &(key, value)| match value {
                Some(value) => txn.put(key.clone(), value.clone()),
                None => txn.delete(key.clone()),
            });
            commit(store, txn, first).await?;
            rest = &rest[count..];
        }
        let end = held().put(mark::KEY, Mark::encode(shift, true));
        Ok(Revision(commit(store, end, mark::KEY.as_bytes()).await?.0.saturating_add(shift)))
    }
}

/// Where revisions jump to. No cluster writes a million times a second, so the time in microseconds
/// is past every revision that was used, also by a store that is lost and was itself restored.
fn landing(highest: Revision, now: u64) -> u64 {
    if now > highest.0.max(EARLIEST_CLOCK) { now } else { highest.0.saturating_add(BLIND_JUMP) }
}

fn unwritten(key: &[u8], cause: store::Error) -> RestoreError {
    RestoreError::Write { key: key.escape_ascii().to_string(), cause }
}

async fn commit(store: &dyn Store, txn: Txn, first_key: &[u8]) -> Result<Revision, RestoreError> {
    match store.commit(txn).await {
        Ok(Outcome::Committed(revision)) => Ok(revision),
        Ok(Outcome::Conflict) => Err(RestoreError::Overtaken),
        Err(cause) => Err(unwritten(first_key, cause)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn revisions_jump_forward_whatever_the_clock_says() {
        let now = EARLIEST_CLOCK + 5;
        assert_eq!(landing(Revision(7), now), now);
        assert_eq!(landing(Revision(7), 8), 7 + BLIND_JUMP);
        assert_eq!(landing(Revision(now), now - 1), now + BLIND_JUMP);
    }
}
