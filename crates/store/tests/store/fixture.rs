//! Short ways to set a store up and look into it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use bytes::Bytes;
use store::{Embedded, Entry, Error, Options, Outcome, Range, Revision, Store, Txn};
use tempfile::TempDir;

/// A new store. The folder comes first so that, once destructured, it is dropped last.
pub(crate) fn fresh(options: Options) -> (TempDir, Embedded) {
    let folder = TempDir::new().unwrap();
    let store = Embedded::open(&folder, options).unwrap();
    (folder, store)
}

pub(crate) fn open(folder: impl AsRef<Path>) -> Embedded {
    Embedded::open(folder, Options::default()).unwrap()
}

pub(crate) async fn commit(store: &dyn Store, txn: Txn) -> Revision {
    match store.commit(txn).await.unwrap() {
        Outcome::Committed(revision) => revision,
        Outcome::Conflict => panic!("an unexpected conflict"),
    }
}

pub(crate) async fn put(
    store: &dyn Store,
    key: impl Into<Bytes>,
    value: impl Into<Bytes>,
) -> Revision {
    commit(store, Txn::new().put(key, value)).await
}

/// All the pages of a range.
pub(crate) async fn snapshot(store: &dyn Store, range: Range) -> Result<Vec<Entry>, Error> {
    let (mut entries, mut next) = (Vec::new(), Some(range));
    while let Some(range) = next {
        let page = store.range(range).await?;
        entries.extend(page.entries);
        next = page.next;
    }
    Ok(entries)
}

pub(crate) async fn everything(store: &dyn Store) -> Vec<Entry> {
    snapshot(store, Range::prefix("")).await.unwrap()
}

/// The name and contents of each file in a folder.
pub(crate) fn files(folder: impl AsRef<Path>) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries
        .map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap()))
        .collect()
}

pub(crate) fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    haystack.windows(needle.len()).position(|window| window == needle)
}

pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds().await {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Waits until the history before `revision` is gone.
pub(crate) async fn compacted_to(store: &dyn Store, revision: Revision) {
    let before = Range::prefix("none").at(Revision(revision.0 - 1));
    eventually("history is compacted", async || {
        matches!(store.range(before.clone()).await, Err(Error::Compacted { .. }))
    })
    .await;
}
