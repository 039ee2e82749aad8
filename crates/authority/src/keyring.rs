//! The data keys, which seal stored values and are stored beside them, wrapped by a sealing key.
//!
//! Every server of a cluster thus learns of a new data key from the store, in order with the values.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::keeper::Wrapped;
use crate::seal::{self, Key, UnsealError};
use crate::{Authority, KeeperError, Keepers, NoRandomness, SecretBytes};

const VERSION: u32 = 1;

/// The data keys, unwrapped. The first seals, and all of them unseal.
#[derive(Clone)]
pub struct Keyring {
    stored: Stored,
    /// In the order of the stored ones. There is at least one.
    keys: Vec<Key>,
}

/// A keyring as it is stored, of which no key can be used yet.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stored {
    version: u32,
    /// Random, so it tells apart even two clusters that were started from one key folder.
    cluster: String,
    /// The digest of the cluster's root certificate.
    ca: String,
    keys: Vec<Slot>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Slot {
    id: String,
    created: Timestamp,
    wrapped: Wrapped,
}

/// Why stored bytes are no keyring.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// A later release wrote them.
    #[error(
        "the keyring has format version {0}, and this release reads {VERSION}; run a newer one"
    )]
    Newer(u64),
    /// They are not what was written.
    #[error("the keyring is damaged; restore the cluster from a backup")]
    Damaged,
}

impl Stored {
    /// Reads what [`Keyring::to_bytes`] wrote.
    pub fn read(bytes: &[u8]) -> Result<Self, ReadError> {
        let document: Value = serde_json::from_slice(bytes).or(Err(ReadError::Damaged))?;
        if let Some(newer) = document["version"].as_u64().filter(|found| *found > VERSION.into()) {
            return Err(ReadError::Newer(newer));
        }
        let stored = serde_json::from_value::<Self>(document).ok();
        stored.filter(|stored| !stored.keys.is_empty()).ok_or(ReadError::Damaged)
    }

    /// Whether it was made with this authority's root certificate.
    pub fn belongs_to(&self, authority: &Authority) -> bool {
        self.ca == fingerprint(authority)
    }

    /// Whether both were made with one root certificate.
    pub fn has_authority_of(&self, other: &Self) -> bool {
        self.ca == other.ca
    }

    /// Whether both are one cluster's, at whatever times.
    pub fn has_cluster_of(&self, other: &Self) -> bool {
        self.cluster == other.cluster
    }

    /// The sealing keys that it takes to open it, in words.
    pub fn sealing_keys(&self) -> BTreeSet<String> {
        self.keys.iter().map(|slot| slot.wrapped.to_string()).collect()
    }

    /// Unwraps every key.
    pub async fn open(&self, keepers: &Keepers) -> Result<Keyring, KeeperError> {
        let mut keys = Vec::new();
        for slot in &self.keys {
            keys.push(keepers.unwrap(&slot.wrapped, &slot.id).await?);
        }
        Ok(Keyring { stored: self.clone(), keys })
    }
}

impl Keyring {
    /// The first keyring of a new cluster.
    pub async fn new(authority: &Authority, keepers: &Keepers) -> Result<Self, KeeperError> {
        let (cluster, ca) = (uuid::Uuid::new_v4().to_string(), fingerprint(authority));
        let stored = Stored { version: VERSION, cluster, ca, keys: Vec::new() };
        Self { stored, keys: Vec::new() }.rotated(keepers).await
    }

    /// With a new key to seal. All are wrapped anew, so an earlier sealing key is needed no more.
    pub async fn rotated(&self, keepers: &Keepers) -> Result<Self, KeeperError> {
        let keys = [&[Key::generate()?][..], &self.keys].concat();
        let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
        let dates = [now].into_iter().chain(self.stored.keys.iter().map(|slot| slot.created));
        let mut slots = Vec::new();
        for (key, created) in keys.iter().zip(Vec::from_iter(dates)) {
            slots.push(Slot { id: key.id.to_string(), created, wrapped: keepers.wrap(key).await? });
        }
        Ok(Self { stored: Stored { keys: slots, ..self.stored.clone() }, keys })
    }

    /// Whether it has older keys, which some values may still need.
    pub fn is_rotating(&self) -> bool {
        self.keys.len() > 1
    }

    /// Without its older keys.
    #[must_use]
    pub fn settled(mut self) -> Self {
        self.keys.truncate(1);
        self.stored.keys.truncate(1);
        self
    }

    /// The form to store, which holds no usable key.
    pub fn to_bytes(&self) -> Vec<u8> {
        json!(self.stored).to_string().into()
    }

    /// Each key's id, its age, and the name of the sealing key that wraps it.
    pub fn describe(&self) -> Value {
        let describe = |Slot { id, created, wrapped }: &Slot| json!({"id": id, "created": created, "wrappedBy": wrapped.to_string()});
        self.stored.keys.iter().map(describe).collect()
    }

    /// Encrypts a value that is to be stored under `storage_key`.
    pub fn seal(&self, storage_key: &[u8], plain: &[u8]) -> Result<Vec<u8>, NoRandomness> {
        self.keys[0].seal(storage_key, plain)
    }

    /// Decrypts a value that was found under `storage_key`.
    pub fn unseal(&self, storage_key: &[u8], sealed: &[u8]) -> Result<SecretBytes, UnsealError> {
        seal::unseal(&self.keys, storage_key, sealed)
    }

    /// Whether a value is sealed with the newest key.
    pub fn is_current(&self, sealed: &[u8]) -> bool {
        self.keys[0].sealed(sealed)
    }
}

/// Of the certificate itself, since copying its file may change the line endings.
fn fingerprint(authority: &Authority) -> String {
    let certificate = pem::parse(authority.ca_pem()).expect("the authority has parsed it");
    BASE64_STANDARD.encode(digest(&SHA256, certificate.contents()))
}
