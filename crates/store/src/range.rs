//! Snapshots, read a page at a time.

use bytes::Bytes;

use crate::{Entry, Revision};

/// A request for the entries under a prefix, in the order of their keys.
#[derive(Clone, Debug)]
pub struct Range {
    pub(crate) prefix: Bytes,
    pub(crate) from: Bytes,
    pub(crate) revision: Option<Revision>,
    pub(crate) limit: usize,
}

impl Range {
    /// The keys that start with `prefix`, at the newest revision.
    pub fn prefix(prefix: impl Into<Bytes>) -> Self {
        let prefix = prefix.into();
        Self { from: prefix.clone(), prefix, revision: None, limit: 1000 }
    }

    /// Reads the past instead.
    pub fn at(self, revision: Revision) -> Self {
        Self { revision: Some(revision), ..self }
    }

    /// Caps the entries in a page, though not below one. Large values make pages shorter still.
    pub fn limit(self, entries: usize) -> Self {
        Self { limit: entries.max(1), ..self }
    }
}

/// One part of a snapshot.
#[derive(Debug)]
pub struct Page {
    /// The revision of the whole snapshot: watch from here.
    pub revision: Revision,
    /// In the order of their keys.
    pub entries: Vec<Entry>,
    /// The request for the next page, unless this is the last.
    pub next: Option<Range>,
}
