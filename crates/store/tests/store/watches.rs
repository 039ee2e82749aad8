use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use store::{Error, Options, Revision, Store, Txn};

use crate::fixture::{commit, compacted_to, fresh, put};

#[tokio::test]
async fn a_lagging_watcher_gets_every_commit_whole_and_then_goes_live_again() {
    let (_folder, store) = fresh(Options { watch_buffer: 2, ..Options::default() });
    let mut watch = store.watch("".into(), Revision(1)).await.unwrap();
    // Several pages of the log, so that some page would end inside a commit if it could.
    let pair = || Txn::new().put("b", vec![1; 20_000]).put("a", vec![2; 20_000]);
    join_all((0..100).map(|_| commit(&store, pair()))).await;
    for revision in 2..=101 {
        let commit = watch.try_next().await.unwrap().unwrap();
        let keys: Vec<_> = commit.changes.iter().map(|change| change.key()).collect();
        assert_eq!(commit.revision, Revision(revision));
        assert_eq!(keys, ["b", "a"]);
    }
    let (next, written) = tokio::join!(watch.try_next(), put(&store, "c", ""));
    assert_eq!(next.unwrap().unwrap().revision, written);
}

#[tokio::test(flavor = "multi_thread")]
async fn watchers_that_race_with_writers_see_no_gap() {
    let (_folder, store) = fresh(Options { watch_buffer: 4, ..Options::default() });
    let write = async |key: u8| {
        for _ in 0..50 {
            put(&store, vec![key], "").await;
        }
    };
    let watch = async |_| {
        let watch = store.watch("".into(), Revision(1)).await.unwrap();
        let revisions = watch.take(400).map(|commit| commit.unwrap().revision.0);
        tokio::spawn(revisions.collect::<Vec<_>>()).await.unwrap()
    };
    let (_, seen) = tokio::join!(join_all((0..8).map(write)), join_all((0..3).map(watch)));
    assert_eq!(seen, vec![Vec::from_iter(2..402); 3]);
}

#[tokio::test]
async fn a_watcher_overtaken_by_compaction_ends_with_an_error() {
    let options = Options { watch_buffer: 1, history_revisions: 2, ..Options::default() };
    let (_folder, store) = fresh(options);
    let mut watch = store.watch("".into(), Revision(1)).await.unwrap();
    for _ in 0..10 {
        put(&store, "a", "").await;
    }
    compacted_to(&store, Revision(5)).await;
    let error = watch.next().await.unwrap();
    assert!(matches!(error, Err(Error::Compacted { requested: Revision(1), .. })), "{error:?}");
    assert_eq!(watch.next().await, None);
}

#[tokio::test]
async fn closing_ends_a_watch_after_its_last_commit() {
    let (_folder, store) = fresh(Options::default());
    let watch = store.watch("".into(), Revision(1)).await.unwrap();
    let last = put(&store, "a", "").await;
    store.close().await.unwrap();
    let seen: Vec<_> = watch.map_ok(|commit| commit.revision).collect().await;
    assert_eq!(seen, [Ok(last), Err(Error::Closed)]);
}
