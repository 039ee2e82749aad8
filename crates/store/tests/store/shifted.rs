use std::sync::Arc;

use futures::StreamExt;
use store::{Change, Error, Options, Outcome, Range, Revision, Shifted, Store, Txn};

use crate::fixture::{fresh, put};

#[tokio::test]
async fn every_revision_is_shifted_on_its_way_in_and_out() {
    let (_folder, inner) = fresh(Options::default());
    put(&inner, "a", "1").await;
    put(&inner, "b", "1").await;
    let store = Shifted::new(Arc::new(inner), 100);
    assert_eq!(store.barrier().await, Ok(Revision(103)));
    let page = store.range(Range::prefix("").limit(1)).await.unwrap();
    assert_eq!((page.revision, page.entries[0].modified), (Revision(103), Revision(102)));

    let mut watch = store.watch("".into(), page.revision).await.unwrap();
    let write = |seen| store.commit(Txn::new().if_modified_at("b", Revision(seen)).put("b", "2"));
    assert_eq!(write(3).await, Ok(Outcome::Conflict));
    assert_eq!(write(103).await, Ok(Outcome::Committed(Revision(104))));
    let commit = watch.next().await.unwrap().unwrap();
    let [Change::Put(entry)] = commit.changes.as_slice() else { panic!("{commit:?}") };
    assert_eq!([commit.revision, entry.modified, entry.created], [104, 104, 103].map(Revision));

    assert_eq!(store.range(page.next.unwrap()).await.unwrap().entries[0].value, "1");
    let at = async |revision| store.range(Range::prefix("").at(Revision(revision))).await.err();
    assert!(matches!(at(3).await, Some(Error::Compacted { .. })));
    assert_eq!(
        at(105).await,
        Some(Error::Future { requested: Revision(105), newest: Revision(104) })
    );
}
