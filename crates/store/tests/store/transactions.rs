use store::{Error, Options, Range, Store, Txn};

use crate::fixture::{everything, fresh, open, put};

#[tokio::test]
async fn large_values_shorten_pages() {
    let (_folder, store) = fresh(Options::default());
    for key in ["a", "b", "c"] {
        put(&store, key, vec![7; 1_500_000]).await;
    }
    assert_eq!(store.range(Range::prefix("")).await.unwrap().entries.len(), 1);
    assert_eq!(everything(&store).await.len(), 3);
}

#[tokio::test]
async fn closing_finishes_submitted_writes_and_frees_the_folder() {
    let (folder, store) = fresh(Options::default());
    let (written, closed) = tokio::join!(biased; put(&store, "a", "1"), store.close());
    assert_eq!(closed, Ok(()));
    assert_eq!(store.commit(Txn::new().put("b", "2")).await, Err(Error::Closed));
    assert_eq!(store.barrier().await, Err(Error::Closed));
    assert_eq!(store.close().await, Ok(()));
    assert!(!folder.path().join("store.db-wal").exists());
    assert_eq!(open(&folder).barrier().await, Ok(written));
}

#[tokio::test]
async fn entries_do_not_print_their_values() {
    let (_folder, store) = fresh(Options::default());
    put(&store, "name", "hunter2").await;
    let printed = format!("{:?}", everything(&store).await);
    assert!(printed.contains("name") && !printed.contains("hunter2"), "{printed}");
}
