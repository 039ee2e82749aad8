//! What a restore leaves in the store.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use store::{Shifted, Store};

use crate::reply;
use crate::storage::FeedError;
use crate::storage::sealing::first;

/// It describes the store and not the cluster, so no backup holds it.
pub(crate) const KEY: &str = "/registry/bulkhead/cluster/restore";

const VERSION: u32 = 1;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Mark {
    version: u32,
    /// Until it is, the store holds a mixture that must not be served.
    pub(super) finished: bool,
    /// What is added to the store's own revisions.
    pub(super) shift: u64,
}

impl Mark {
    pub(super) fn encode(shift: u64, finished: bool) -> Vec<u8> {
        reply::encode(&Self { version: VERSION, finished, shift })
    }

    /// One that cannot be understood counts as unfinished.
    pub(super) fn read(bytes: &[u8]) -> Self {
        let mark = serde_json::from_slice::<Self>(bytes).ok();
        mark.filter(|mark| mark.version == VERSION).unwrap_or_default()
    }
}

/// The store with the revisions that clients are to see, and the mark that says so, if any.
pub(crate) async fn honour(
    store: Arc<dyn Store>,
) -> Result<(Arc<dyn Store>, Option<Bytes>), FeedError> {
    let Some(entry) = first(&*store, KEY).await? else { return Ok((store, None)) };
    // Taken for unfinished, it would have the operator restore over a sound store.
    let document = serde_json::from_slice::<Value>(&entry.value).unwrap_or_default();
    if let Some(found) = document["version"].as_u64().filter(|found| *found > VERSION.into()) {
        let reason = format!(
            "it has format version {found}, and this release reads {VERSION}; run a newer release"
        );
        return Err(FeedError::Unreadable { key: KEY.into(), reason });
    }
    match Mark::read(&entry.value) {
        Mark { finished: true, shift, .. } => {
            Ok((Arc::new(Shifted::new(store, shift)), Some(entry.value)))
        }
        _ => Err(FeedError::RestoreUnfinished),
    }
}
