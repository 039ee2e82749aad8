//! The keyring that seals Secrets, as the store has it.
//!
//! Each sealed write commits only while the keyring is the one that sealed it. So once a new keyring
//! is stored, no server, however far behind, can write under an older key.

use std::sync::Arc;
use std::time::Duration;

use authority::keyring::{Keyring, ReadError, Stored};
use authority::{Authority, KeeperError, Keepers};
use parking_lot::Mutex;
use store::{Entry, Range, Revision, Store, Txn};
use tokio::sync::watch;

use super::{FeedError, key};
use crate::error::{ApiError, Result};

/// It sorts before every sealed shelf, so a snapshot gives the keyring before what it opens.
pub(super) const KEYRING: &str = "/registry/bulkhead/cluster/keyring";

/// A running server sits out a plugin's restart, but does not serve a stale cache for long.
const PLUGIN_ATTEMPTS: u32 = 5;
const PLUGIN_PAUSE: Duration = Duration::from_secs(1);

/// Why the keyring is of no use to this server.
#[derive(Debug, thiserror::Error)]
pub enum SealingError {
    #[error(transparent)]
    Keeper(#[from] KeeperError),
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    #[error(
        "the store holds a cluster whose certificate authority is not the one in this server's \
         key folder; use that cluster's keys, or another store (nothing was changed)"
    )]
    OtherCluster,
    #[error(
        "the store holds data but no keyring, so it is damaged or not Bulkhead's; restore it \
         from a backup, or use another store (nothing was changed)"
    )]
    Absent,
}

pub(super) struct Sealing {
    pub(super) keepers: Keepers,
    pub(super) current: watch::Sender<Arc<Seal>>,
    /// Why this server's last attempt to finish a rotation failed, until one succeeds.
    pub(super) setback: Mutex<Option<String>>,
}

/// One version of the keyring.
pub(super) struct Seal {
    pub(super) keyring: Keyring,
    pub(super) revision: Revision,
}

impl Sealing {
    /// Opens the store's keyring. One is made only in a store that is empty.
    pub(super) async fn load(
        store: &dyn Store,
        authority: &Authority,
        keepers: Keepers,
    ) -> Result<Self, FeedError> {
        let entry = loop {
            // In this order, another server's first writes cannot be seen without its keyring.
            let is_empty = first(store, key::PREFIX).await?.is_none();
            match first(store, KEYRING).await? {
                Some(entry) => break entry,
                None if !is_empty => return Err(SealingError::Absent.into()),
                None => {}
            }
            let keyring = Keyring::new(authority, &keepers).await.map_err(SealingError::from)?;
            // If another server's is stored first, that is the one to open.
            _ = store
                .commit(Txn::new().if_absent(KEYRING).put(KEYRING, keyring.to_bytes()))
                .await?;
        };
        if !Stored::read(&entry.value).map_err(SealingError::from)?.belongs_to(authority) {
            return Err(SealingError::OtherCluster.into());
        }
        let current = watch::Sender::new(Seal::open(&entry, &keepers).await?);
        Ok(Self { keepers, current, setback: Mutex::default() })
    }

    pub(super) fn seal(&self) -> Arc<Seal> {
        Arc::clone(&self.current.borrow())
    }

    /// Takes up the keyring in `entry`, if it is a new one.
    pub(super) async fn follow(&self, entry: &Entry) -> Result<(), SealingError> {
        let mut attempts = 1;
        while entry.modified != self.seal().revision {
            match Seal::open(entry, &self.keepers).await {
                Err(SealingError::Keeper(error @ KeeperError::Plugin { .. }))
                    if attempts < PLUGIN_ATTEMPTS =>
                {
                    tracing::warn!("cannot open the new keyring yet: {error}");
                    tokio::time::sleep(PLUGIN_PAUSE).await;
                    attempts += 1;
                }
                opened => drop(self.current.send_replace(opened?)),
            }
        }
        Ok(())
    }
}

impl Seal {
    async fn open(entry: &Entry, keepers: &Keepers) -> Result<Arc<Self>, SealingError> {
        let keyring = Stored::read(&entry.value)?.open(keepers).await?;
        Ok(Arc::new(Self { keyring, revision: entry.modified }))
    }

    /// Makes `txn` commit only while this is the keyring.
    pub(super) fn hold(&self, txn: Txn) -> Txn {
        txn.if_modified_at(KEYRING, self.revision)
    }

    pub(super) fn put(&self, txn: Txn, key: bytes::Bytes, plain: &[u8]) -> Result<Txn> {
        let sealed = self.keyring.seal(&key, plain).map_err(ApiError::internal)?;
        Ok(self.hold(txn).put(key, sealed))
    }
}

/// The first entry whose key starts with `prefix`.
pub(super) async fn first(
    store: &dyn Store,
    prefix: &'static str,
) -> Result<Option<Entry>, store::Error> {
    Ok(store.range(Range::prefix(prefix).limit(1)).await?.entries.pop())
}

#[cfg(test)]
mod tests {
    use super::super::codec::SEALED_SHELVES;
    use super::*;

    #[test]
    fn the_keyring_sorts_before_all_that_it_seals() {
        for shelf in SEALED_SHELVES {
            assert!(KEYRING < format!("{}{shelf}/", key::PREFIX).as_str(), "{shelf}");
        }
    }
}
