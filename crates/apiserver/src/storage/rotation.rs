//! Replacing the data key while the cluster runs.
//!
//! A rotation is two writes of the keyring: one adds a key, and one drops the others once nothing
//! needs them. In between, any server re-seals values. The store holds all the state, so a crash at
//! any point leaves every value readable and the work to be taken up again.

use std::sync::Arc;

use futures::future::try_join_all;
use http::StatusCode;
use serde_json::{Value, json};
use store::{Entry, Outcome, Range, Txn};

use super::codec::SEALED_SHELVES;
use super::sealing::{KEYRING, Seal};
use super::{Operation, Storage, key};
use crate::error::{ApiError, Result};

/// How many values are re-sealed at once, and so can share one sync. Other writes get in between.
const BATCH: usize = 32;

impl Operation {
    /// The data keys, without their bytes.
    pub(crate) fn describe_keys(&self) -> Value {
        let sealing = &self.storage.codec.sealing;
        let keyring = &sealing.seal().keyring;
        let mut state = json!({"keys": keyring.describe(), "rotating": keyring.is_rotating()});
        if let Some(setback) = sealing.setback.lock().as_deref().filter(|_| keyring.is_rotating()) {
            state["setback"] = setback.into();
        }
        state
    }

    /// Stores a new data key, which every write from then on uses.
    pub(crate) async fn begin_rotation(&self) -> Result<()> {
        let sealing = &self.storage.codec.sealing;
        loop {
            let seal = sealing.seal();
            let rotated = seal.keyring.rotated(&sealing.keepers).await;
            let rotated =
                rotated.map_err(|it| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, it))?;
            // A plugin chose how long that took.
            self.confirm()?;
            sealing.setback.lock().take();
            let txn = seal.hold(Txn::new()).put(KEYRING, rotated.to_bytes());
            if self.storage.settle(txn).await?.is_some() {
                return Ok(());
            }
        }
    }
}

impl Storage {
    /// Finishes each rotation, whichever server began it and whenever.
    pub(crate) async fn finish_rotations(&self) -> Result<()> {
        let sealing = &self.codec.sealing;
        let mut seals = sealing.current.subscribe();
        loop {
            let begun = seals.wait_for(|seal| seal.keyring.is_rotating()).await;
            let seal = begun.map(|seal| Arc::clone(&seal)).map_err(ApiError::internal)?;
            let finished = self.finish(&seal).await;
            *sealing.setback.lock() = finished.as_ref().err().map(ApiError::to_string);
            finished?;
        }
    }

    /// If the keyring changes meanwhile, every write here is a conflict, and so is the last.
    async fn finish(&self, seal: &Seal) -> Result<()> {
        let is_superseded = || self.codec.sealing.seal().revision != seal.revision;
        for shelf in SEALED_SHELVES {
            let whole = Range::prefix(format!("{}{shelf}/", key::PREFIX)).limit(BATCH);
            let mut next = Some(whole.clone());
            while let Some(range) = next.take().filter(|_| !is_superseded()) {
                match self.store.range(range).await {
                    // A new snapshot has less left to do.
                    Err(store::Error::Compacted { .. }) => next = Some(whole.clone()),
                    Err(error) => return Err(error.into()),
                    Ok(page) => {
                        try_join_all(page.entries.iter().map(|it| self.reseal(seal, it))).await?;
                        next = page.next;
                    }
                }
            }
        }
        let settled = seal.keyring.clone().settled().to_bytes();
        self.settle(seal.hold(Txn::new()).put(KEYRING, settled)).await.map(drop)
    }

    /// A conflict needs no second try: whoever wrote first had to use the new key.
    async fn reseal(&self, seal: &Seal, entry: &Entry) -> Result<()> {
        if seal.keyring.is_current(&entry.value) {
            return Ok(());
        }
        let Ok(plain) = seal.keyring.unseal(&entry.key, &entry.value) else {
            // The feed has opened every value, so this one is under the key of a later rotation.
            return self.barrier().await.map(drop);
        };
        let txn = Txn::new().if_modified_at(entry.key.clone(), entry.modified);
        let (Outcome::Committed(_) | Outcome::Conflict) =
            self.store.commit(seal.put(txn, entry.key.clone(), plain.expose())?).await?;
        Ok(())
    }
}
