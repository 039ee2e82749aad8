//! The sealing key, which wraps the data keys: in a [`file`], or behind a KMS [`plugin`].
//!
//! A keeper is asked anew each time, so its key can be replaced while the server runs.

mod file;
mod plugin;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use self::file::add_sealing_key;
pub(crate) use self::file::block_of;
use self::plugin::Plugin;
use crate::folder::SEALING_KEYS;
use crate::seal::Key;
use crate::{FolderError, NoRandomness, SecretBytes};

/// Where a sealing key is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Keeper {
    /// A file of keys. The first wraps, and all of them unwrap.
    File(PathBuf),
    /// The Unix socket of a Kubernetes KMS v2 plugin.
    Plugin(String),
}

/// The keepers that a server has. The first wraps, and all of them unwrap.
#[derive(Clone, Debug)]
pub struct Keepers(Vec<Keeper>);

/// Why a sealing key was of no use. Nothing has been written.
#[derive(Debug, thiserror::Error)]
pub enum KeeperError {
    /// A file of keys is not there.
    #[error(
        "the sealing key {0} is missing; put it back, or say where it is kept with --sealing-key \
         (nothing was changed)"
    )]
    Missing(PathBuf),
    /// A file of keys cannot be used.
    #[error(transparent)]
    File(FolderError),
    /// A plugin cannot be reached, refuses, or breaks the protocol. This may pass.
    #[error("the KMS plugin at unix://{socket} {problem}; see to the plugin, then try again")]
    Plugin {
        /// Its socket.
        socket: String,
        /// What it did.
        problem: String,
    },
    /// No keeper has the key that is needed.
    #[error(
        "the Secrets are sealed under {needed}, which is not in {tried}; \
         say where it is kept with --sealing-key (nothing was changed)"
    )]
    Wrong {
        /// The sealing key, in words.
        needed: String,
        /// The keepers, in words.
        tried: String,
    },
    /// The system gave no random bytes.
    #[error(transparent)]
    Randomness(#[from] NoRandomness),
}

/// A data key, as only its keeper can read it. Bytes are in base64.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Wrapped {
    keeper: Kind,
    key_id: String,
    ciphertext: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    File,
    Kms,
}

impl Keepers {
    /// Those that are `given`, or with none the file in the key `folder`.
    pub fn new(given: Vec<Keeper>, folder: &Path) -> Self {
        let usual = || vec![Keeper::File(folder.join(SEALING_KEYS.name))];
        Self(if given.is_empty() { usual() } else { given })
    }

    /// Wraps `key`, and proves that it comes back, since every Secret will depend on that.
    pub(crate) async fn wrap(&self, key: &Key) -> Result<Wrapped, KeeperError> {
        let wrapped = match &self.0[0] {
            Keeper::File(path) => file::wrap(path, key.bytes.expose())?,
            Keeper::Plugin(socket) => {
                Plugin::connect(socket).await?.wrap(key.bytes.expose()).await?
            }
        };
        Self(self.0[..1].to_vec()).unwrap(&wrapped, &key.id.to_string()).await?;
        Ok(wrapped)
    }

    /// The data key that has this id.
    pub(crate) async fn unwrap(&self, wrapped: &Wrapped, id: &str) -> Result<Key, KeeperError> {
        let mut failure = None;
        for keeper in &self.0 {
            let key = keeper.unwrap(wrapped).await.map(|bytes| Key::new(bytes?.expose()));
            match key {
                Ok(Some(key)) if key.id.to_string() == id => return Ok(key),
                Ok(_) => {}
                Err(error) => failure = Some(error),
            }
        }
        let tried = Vec::from_iter(self.0.iter().map(Keeper::to_string)).join(" or ");
        Err(failure.unwrap_or(KeeperError::Wrong { needed: wrapped.to_string(), tried }))
    }
}

impl Keeper {
    /// Checks that the file holds keys, or that the plugin is healthy.
    pub async fn check(&self) -> Result<(), KeeperError> {
        match self {
            Self::File(path) => file::read(path).map(drop),
            Self::Plugin(socket) => Plugin::connect(socket).await?.check().await.map(drop),
        }
    }

    /// Nothing if it does not have the key.
    async fn unwrap(&self, wrapped: &Wrapped) -> Result<Option<SecretBytes>, KeeperError> {
        match (self, wrapped.keeper) {
            (Self::File(path), Kind::File) => file::unwrap(path, wrapped),
            (Self::Plugin(socket), Kind::Kms) => {
                Plugin::connect(socket).await?.unwrap(wrapped).await.map(Some)
            }
            _ => Ok(None),
        }
    }
}

impl FromStr for Keeper {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_prefix("unix://") {
            // Any process in the machine's network can take such a name, and so be sent the keys.
            Some(socket) if socket.starts_with("/@") => {
                Err("an abstract socket has no permissions: have the plugin listen on a path")
            }
            Some(socket) if socket.starts_with('/') => Ok(Self::Plugin(socket.to_owned())),
            _ if text.is_empty() || text.starts_with("unix:") || text.contains("://") => {
                Err("give a file, or a KMS plugin's socket as unix:///run/kms.sock")
            }
            _ => Ok(Self::File(text.into())),
        }
    }
}

impl fmt::Display for Keeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Plugin(socket) => write!(f, "unix://{socket}"),
        }
    }
}

/// Names the sealing key.
impl fmt::Display for Wrapped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.keeper {
            Kind::File => write!(f, "file key {}", self.key_id),
            Kind::Kms => write!(f, "KMS key {}", self.key_id),
        }
    }
}
