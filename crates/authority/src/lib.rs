//! The keys that sign certificates and tokens and seal Secrets. Internal to Bulkhead.
//!
//! An [`Authority`] is a folder of keys, loaded. No key leaves it, but in the [`Parcel`] that a
//! backup seals. [`certificate`] issues and reads X.509 certificates, [`token`] signs and verifies
//! service account tokens, and an [`invitation`] lets one node join.
//!
//! A [`keyring`] holds the data keys that [`seal`] stored values. It is stored with them, wrapped by
//! a sealing key that a [`Keeper`] has. `docs/formats.md` describes the files.

pub mod certificate;
mod digest;
mod folder;
pub mod invitation;
mod keeper;
pub mod keyring;
mod parcel;
mod private_file;
pub mod seal;
mod secret;
pub mod token;

use std::fmt;
use std::path::{Path, PathBuf};

pub use certificate::{Credential, Peer, Subject};
pub use digest::digest;
pub use folder::FolderError;
pub use keeper::{Keeper, KeeperError, Keepers, add_sealing_key};
pub use parcel::Parcel;
pub use private_file::write_private;
pub use secret::{NoRandomness, Secret, SecretBytes};

/// A cluster's signing keys. Each job has its own, so they can be rotated apart.
pub struct Authority {
    ca: certificate::Ca,
    token_keys: token::Keys,
    folder: PathBuf,
}

impl Authority {
    /// Makes new keys in `folder`, which must be absent or empty. It gets all of them or none.
    pub fn create(folder: impl AsRef<Path>) -> Result<Self, FolderError> {
        folder::create(folder.as_ref(), true)?;
        Self::open(folder)
    }

    /// As [`create`](Self::create), for a cluster whose sealing key is kept elsewhere.
    pub fn create_without_sealing_key(folder: impl AsRef<Path>) -> Result<Self, FolderError> {
        folder::create(folder.as_ref(), false)?;
        Self::open(folder)
    }

    /// Those that are `given`, or with none the sealing key in this authority's folder.
    pub fn keepers(&self, given: Vec<Keeper>) -> Keepers {
        Keepers::new(given, &self.folder)
    }

    /// Loads the keys in `folder`. It never writes, so a lost key is never silently replaced.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, FolderError> {
        folder::open(folder.as_ref())
    }

    /// Whether `folder` holds anything, and is therefore to be opened rather than created.
    pub fn exists(folder: impl AsRef<Path>) -> bool {
        folder::is_occupied(folder.as_ref())
    }
}

impl fmt::Debug for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Authority").finish_non_exhaustive()
    }
}
