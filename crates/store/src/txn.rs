//! Transactions: what must still be true, and what to write if it is.

use std::collections::HashSet;

use bytes::Bytes;

use crate::{Error, Revision};

/// Far above any object, and far below what would make the storage fail a whole batch.
const MAX_BYTES: usize = 32 << 20;

/// Writes that happen together, at one revision, if every comparison holds.
#[derive(Clone, Default)]
#[must_use]
pub struct Txn {
    pub(crate) comparisons: Vec<Comparison>,
    pub(crate) writes: Vec<Write>,
}

#[derive(Clone)]
pub(crate) struct Comparison {
    pub(crate) key: Bytes,
    /// `None` expects the key to be absent.
    pub(crate) modified: Option<Revision>,
}

#[derive(Clone)]
pub(crate) struct Write {
    pub(crate) key: Bytes,
    /// `None` deletes the key.
    pub(crate) value: Option<Bytes>,
}

/// How a transaction ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Outcome {
    /// It is durable at this revision, which need not be a new one if nothing changed.
    Committed(Revision),
    /// A comparison failed, and nothing was written. The barrier covers the write that got there
    /// first.
    Conflict,
}

impl Txn {
    /// A transaction that expects nothing and writes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Expects `key` not to exist.
    pub fn if_absent(mut self, key: impl Into<Bytes>) -> Self {
        self.comparisons.push(Comparison { key: key.into(), modified: None });
        self
    }

    /// Expects `key` to exist, with the value that was put at `revision`.
    pub fn if_modified_at(mut self, key: impl Into<Bytes>, revision: Revision) -> Self {
        self.comparisons.push(Comparison { key: key.into(), modified: Some(revision) });
        self
    }

    /// Sets `key` to `value`. A transaction may write each key once.
    pub fn put(mut self, key: impl Into<Bytes>, value: impl Into<Bytes>) -> Self {
        self.writes.push(Write { key: key.into(), value: Some(value.into()) });
        self
    }

    /// Removes `key`, if it exists.
    pub fn delete(mut self, key: impl Into<Bytes>) -> Self {
        self.writes.push(Write { key: key.into(), value: None });
        self
    }

    /// The bytes of all its keys and values.
    pub fn size(&self) -> usize {
        let compared = self.comparisons.iter().map(|comparison| comparison.key.len());
        let written = self
            .writes
            .iter()
            .map(|write| write.key.len() + write.value.as_ref().map_or(0, Bytes::len));
        compared.chain(written).sum()
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        if self.size() > MAX_BYTES {
            return Err(Error::Invalid(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
        }
        let mut seen = HashSet::new();
        for Write { key, .. } in &self.writes {
            if key.is_empty() {
                return Err(Error::Invalid("it writes an empty key".into()));
            }
            if !seen.insert(key) {
                return Err(Error::Invalid(format!("it writes {} twice", key.escape_ascii())));
            }
        }
        Ok(())
    }
}
