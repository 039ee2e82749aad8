//! What the store holds, and how it changes.

use std::fmt;

use bytes::Bytes;

/// A point in the store's history. An empty store is at 1, and revisions never fall.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Revision(pub u64);

impl Revision {
    pub(crate) const FIRST: Self = Self(1);

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A key with its value, as of some revision.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    /// Any bytes, but not none.
    pub key: Bytes,
    /// Opaque to the store.
    pub value: Bytes,
    /// When the key last came into being.
    pub created: Revision,
    /// When this value was put.
    pub modified: Revision,
    /// How many values the key has had since `created`.
    pub version: u64,
}

/// Leaves the value out, since it may be a secret.
impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("key", &self.key)
            .field("created", &self.created)
            .field("modified", &self.modified)
            .field("version", &self.version)
            .finish_non_exhaustive()
    }
}

/// What a transaction did to one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// The key now has this entry.
    Put(Entry),
    /// This key is gone.
    Delete(Bytes),
}

impl Change {
    /// The key that changed.
    pub fn key(&self) -> &Bytes {
        match self {
            Self::Put(Entry { key, .. }) | Self::Delete(key) => key,
        }
    }
}

/// All that one transaction changed under a watched prefix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    /// The store's revision once the changes were made.
    pub revision: Revision,
    /// In the transaction's order. Empty when the commit only reports progress.
    pub changes: Vec<Change>,
}
