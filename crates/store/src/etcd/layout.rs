//! Which keys the store keeps under its prefix.
//!
//! ```text
//! data + KEY                 each entry
//! meta/head                  "FORMAT:ID" of the last transaction
//! meta/fence                 put to void the transactions that are still on their way
//! meta/compaction            the revision that the last compaction aimed at
//! meta/compaction-failure    why it failed, if it did
//! ```

use std::fmt;

use bytes::Bytes;

use super::proto::{KeyValue, RangeRequest};
use super::unsigned;
use crate::{Entry, Error, Revision};

const FORMAT: &str = "1";

/// A prefix, which ends in a slash so that it covers no neighbour's keys.
pub(super) struct Layout(String);

impl Layout {
    pub(super) fn new(prefix: &str) -> Self {
        Self(format!("{}/", prefix.strip_suffix('/').unwrap_or(prefix)))
    }

    pub(super) fn everything(&self) -> RangeRequest {
        RangeRequest::prefix(self.0.clone())
    }

    pub(super) fn head(&self) -> Bytes {
        self.meta("head")
    }

    pub(super) fn meta(&self, name: &str) -> Bytes {
        format!("{self}meta/{name}").into()
    }

    pub(super) fn is_bookkeeping(&self, stored: &[u8]) -> bool {
        stored.starts_with(&self.meta(""))
    }

    /// Where etcd keeps `key`.
    pub(super) fn stored(&self, key: &[u8]) -> Bytes {
        [self.0.as_bytes(), b"data", key].concat().into()
    }

    /// The entry that etcd keeps there, if it is one.
    pub(super) fn entry(&self, found: KeyValue) -> Option<Entry> {
        let key = found.key.strip_prefix(self.0.as_bytes())?.strip_prefix(b"data")?;
        Some(Entry {
            key: found.key.slice_ref(key),
            value: found.value,
            created: unsigned(found.create_revision),
            modified: unsigned(found.mod_revision),
            version: found.version.unsigned_abs(),
        })
    }

    /// A value for the head that no other transaction has.
    pub(super) fn new_receipt() -> Bytes {
        format!("{FORMAT}:{}", uuid::Uuid::new_v4().simple()).into()
    }

    /// The store's revision, given its head.
    pub(super) fn revision_of(&self, head: Option<&KeyValue>) -> Result<Revision, Error> {
        let Some(head) = head else { return Ok(Revision::FIRST) };
        let format = head.value.split(|byte| *byte == b':').next().unwrap_or_default();
        if format != FORMAT.as_bytes() {
            return Err(Error::Refused(format!(
                "the store under {self} has format {}, and this release of Bulkhead reads \
                 {FORMAT}; run a newer release",
                format.escape_ascii()
            )));
        }
        Ok(unsigned(head.mod_revision))
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
