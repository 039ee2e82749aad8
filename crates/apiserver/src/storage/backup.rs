//! The whole store in one file, and back.
//!
//! The server streams a snapshot in the [`format`], and a [`restore`] writes it to any store. That
//! leaves a [`mark`], by which no server starts on half a restore, and revisions jump forward.

mod format;
pub(super) mod mark;
mod restore;

use std::collections::BTreeMap;

use authority::Parcel;
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use store::{Range, Revision, Store};

use self::format::Encoder;
pub use self::format::{Backup, FormatError};
pub use self::restore::{Merged, Restore, RestoreError};
use super::{Operation, key};
use crate::error::{ApiError, Result};

/// Every entry of a cluster, at one revision.
pub struct Snapshot {
    /// As the cluster's clients know it.
    pub revision: Revision,
    entries: BTreeMap<Bytes, Bytes>,
    /// Whether it is of a store that a restore was cut short in.
    is_partial: bool,
}

impl Snapshot {
    /// Reads a store that no server is using.
    pub async fn of(store: &dyn Store) -> Result<Self, store::Error> {
        let (mut entries, mut range) = (BTreeMap::new(), Range::prefix(key::PREFIX));
        let revision = loop {
            let page = store.range(range).await?;
            entries.extend(page.entries.into_iter().map(|entry| (entry.key, entry.value)));
            match page.next {
                Some(next) => range = next,
                None => break page.revision,
            }
        };
        let mark = entries.remove(mark::KEY.as_bytes()).map(|bytes| mark::Mark::read(&bytes));
        let revision = Revision(revision.0.saturating_add(mark.map_or(0, |mark| mark.shift)));
        Ok(Self { revision, entries, is_partial: mark.is_some_and(|mark| !mark.finished) })
    }

    /// The objects of one resource, which must not be a sealed one.
    pub fn objects(&self, group: &str, resource: &str) -> Vec<serde_json::Value> {
        let prefix = format!("{}{}/", key::PREFIX, super::Key::shelf_of(group, resource));
        let entries = self.entries.iter().filter(|(key, _)| key.starts_with(prefix.as_bytes()));
        entries.filter_map(|(_, value)| serde_json::from_slice(value).ok()).collect()
    }

    /// How many entries it has.
    pub fn size(&self) -> usize {
        self.entries.len()
    }
}

impl Operation {
    /// The file, a page of the store at a time. It ends with an error if the permit is lost.
    pub(crate) async fn back_up(
        self,
        parcel: &Parcel,
    ) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
        let applied = self.storage.barrier().await?;
        // The file is signed with the keyring that it holds, which may be newer than the barrier.
        let seal = self.storage.codec.sealing.seal();
        let revision = applied.max(seal.revision);
        let mut encoder =
            Encoder::new(revision, seal.keyring.clone(), parcel).map_err(ApiError::internal)?;
        let head = encoder.take();
        let first = Some((self, encoder, Range::prefix(key::PREFIX).at(revision)));
        let pages = stream::try_unfold(first, |state| async move {
            let Some((operation, mut encoder, range)) = state else { return Ok(None) };
            let page = operation.storage.store.range(range).await?;
            operation.confirm()?;
            for entry in page.entries.iter().filter(|entry| entry.key != mark::KEY) {
                encoder.add(&entry.key, &entry.value);
            }
            Ok(Some(match page.next {
                Some(next) => (encoder.take(), Some((operation, encoder, next))),
                None => (encoder.finish().map_err(ApiError::internal)?, None),
            }))
        });
        Ok(stream::iter([Ok(head)]).chain(pages))
    }
}
