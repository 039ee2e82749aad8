use std::time::Duration;

use futures::future::join_all;
use store::{Embedded, Error, Options, Range, Revision, Store, Txn};

use crate::fixture::{commit, compacted_to, eventually, everything, files, find, fresh, open, put};

fn forgetful() -> Options {
    Options { history_age: Duration::from_millis(20), ..Options::default() }
}

#[tokio::test]
async fn recent_history_is_kept_and_old_history_goes_without_another_write() {
    let (folder, store) = fresh(Options::default());
    let first = put(&store, "a", "1").await;
    let second = put(&store, "a", "2").await;
    assert_eq!(store.range(Range::prefix("").at(first)).await.unwrap().entries[0].value, "1");
    let before = everything(&store).await;
    drop(store);

    let store = Embedded::open(&folder, forgetful()).unwrap();
    compacted_to(&store, second).await;
    assert_eq!(everything(&store).await, before);
    let refusal = store.watch("".into(), first).await.err();
    assert_eq!(refusal, Some(Error::Compacted { requested: first, oldest: second }));
    assert!(store.watch("".into(), second).await.is_ok());
}

#[tokio::test]
async fn deleted_values_leave_the_disk_and_the_files_shrink() {
    let (folder, store) = fresh(forgetful());
    let size = || files(&folder).values().map(Vec::len).sum::<usize>();
    let keys = || (0..1500).map(|n| format!("key{n}"));
    put(&store, "kept", "lasting").await;
    join_all(keys().map(|key| put(&store, key, "fleeting".repeat(500)))).await;
    assert!(size() > 6_000_000);

    join_all(keys().map(|key| commit(&store, Txn::new().delete(key)))).await;
    compacted_to(&store, store.barrier().await.unwrap()).await;
    eventually("the files shrink", async || size() < 100_000).await;
    let on_disk = |text: &[u8]| files(&folder).values().any(|bytes| find(bytes, text).is_some());
    assert!(on_disk(b"lasting") && !on_disk(b"fleeting"));
}

#[tokio::test]
async fn revisions_do_not_fall_when_nothing_is_left() {
    let (folder, store) = fresh(forgetful());
    put(&store, "a", "1").await;
    let last = commit(&store, Txn::new().delete("a")).await;
    compacted_to(&store, last).await;
    drop(store);
    assert_eq!(put(&open(&folder), "a", "2").await, Revision(last.0 + 1));
}

#[tokio::test]
async fn a_burst_of_overwrites_does_not_grow_the_file() {
    let (folder, store) = fresh(Options { history_revisions: 50, ..Options::default() });
    for _ in 0..60 {
        join_all((0..50).map(|_| put(&store, "a", vec![1; 2000]))).await;
    }
    let recent = Revision(store.barrier().await.unwrap().0 - 50);
    assert!(store.range(Range::prefix("").at(recent)).await.is_ok());
    drop(store);
    assert!(files(&folder)["store.db"].len() < 1_000_000);
}
