//! One suite for every [`Store`]. Each check gets an empty one.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use store::{Change, Commit, Entry, Error, Options, Outcome, Range, Revision, Store, Txn};
use testkit::need;

use crate::etcd::Shared;
use crate::fixture::{commit, everything, fresh, put, snapshot};

macro_rules! suite {
    ($($check:ident),* $(,)?) => {
        mod embedded {
            use super::*;

            $(#[tokio::test]
            async fn $check() {
                let (_folder, store) = fresh(Options::default());
                super::$check(&store).await;
            })*
        }

        #[tokio::test]
        async fn etcd_passes_every_check_as_a_confined_user() {
            let etcd = need!(Shared::start());
            $($check(&etcd.open(stringify!($check)).await).await;)*
        }
    };
}

suite!(
    one_of_many_racing_creators_wins,
    malformed_transactions_are_refused_and_spare_their_neighbours,
    later_pages_of_a_snapshot_ignore_later_writes,
    future_revisions_are_refused,
    a_watch_reaches_the_barrier_when_only_other_keys_change,
    closing_ends_watches_and_refuses_calls,
    random_transactions_agree_with_a_map,
);

async fn one_of_many_racing_creators_wins(store: &dyn Store) {
    let create = |n: u32| store.commit(Txn::new().if_absent("key").put("key", n.to_string()));
    let outcomes = join_all((0..600).map(create)).await;
    let count = |outcome| outcomes.iter().filter(|found| **found == Ok(outcome)).count();
    let won = Outcome::Committed(store.barrier().await.unwrap());
    assert_eq!((count(won), count(Outcome::Conflict)), (1, 599));
}

async fn malformed_transactions_are_refused_and_spare_their_neighbours(store: &dyn Store) {
    let txns = [
        Txn::new().put("a", "1").delete("a"),
        Txn::new().put("", "1"),
        Txn::new().put("huge", vec![0; 33 << 20]),
        Txn::new().put("good", ""),
    ];
    let outcomes = join_all(txns.map(|txn| store.commit(txn))).await;
    assert!(outcomes[..3].iter().all(|outcome| matches!(outcome, Err(Error::Invalid(_)))));
    assert_eq!(outcomes[3], store.barrier().await.map(Outcome::Committed));
    assert_eq!(everything(store).await.len(), 1);
}

async fn later_pages_of_a_snapshot_ignore_later_writes(store: &dyn Store) {
    let written = commit(store, Txn::new().put("a", "old").put("b", "old").put("c", "old")).await;
    let before = everything(store).await;
    let first = store.range(Range::prefix("").limit(1)).await.unwrap();
    commit(store, Txn::new().put("b", "new").delete("c").put("d", "new")).await;
    assert_eq!((first.revision, &first.entries[..]), (written, &before[..1]));
    assert_eq!(snapshot(store, first.next.unwrap()).await.unwrap(), before[1..]);
}

async fn future_revisions_are_refused(store: &dyn Store) {
    let requested = Revision(u64::MAX);
    let expected = Some(Error::Future { requested, newest: Revision(1) });
    assert_eq!(store.range(Range::prefix("").at(requested)).await.err(), expected);
    assert_eq!(store.watch("".into(), requested).await.err(), expected);
}

async fn a_watch_reaches_the_barrier_when_only_other_keys_change(store: &dyn Store) {
    let mut watch = store.watch("mine/".into(), Revision(1)).await.unwrap();
    put(store, "theirs/a", "").await;
    let revision = store.barrier().await.unwrap();
    assert_eq!(watch.next().await, Some(Ok(Commit { revision, changes: Vec::new() })));
}

async fn closing_ends_watches_and_refuses_calls(store: &dyn Store) {
    let watch = store.watch("".into(), Revision(1)).await.unwrap();
    assert_eq!([store.close().await, store.close().await], [Ok(()), Ok(())]);
    assert_eq!(watch.collect::<Vec<_>>().await, [Err(Error::Closed)]);
    assert_eq!(store.commit(Txn::new().put("a", "")).await, Err(Error::Closed));
    assert_eq!(store.barrier().await, Err(Error::Closed));
}

async fn random_transactions_agree_with_a_map(store: &dyn Store) {
    const KEYS: &[&[u8]] = &[b"a", b"a\0", b"a/1", b"a\xff", b"b", b"\xff", b"\xff\xff"];
    let writes = btree_map(select(KEYS), proptest::option::of(vec(any::<u8>(), 0..4)), 0..4);
    let plans = vec((vec((select(KEYS), 0..3usize), 0..3), writes), 120);
    let plans = plans.new_tree(&mut TestRunner::default()).unwrap().current();

    let mut states = vec![(Revision(1), BTreeMap::<Bytes, Entry>::new())];
    let mut commits = Vec::new();
    for (seen, writes) in plans {
        let modified = |key, ago| Some(states.iter().rev().nth(ago)?.1.get::<[u8]>(key)?.modified);
        let holds = seen.iter().all(|&(key, ago)| modified(key, ago) == modified(key, 0));
        let txn = seen.iter().fold(Txn::new(), |txn, &(key, ago)| match modified(key, ago) {
            Some(revision) => txn.if_modified_at(key, revision),
            None => txn.if_absent(key),
        });
        let txn = writes.iter().rev().fold(txn, |txn, (&key, value)| match value.clone() {
            Some(value) => txn.put(key, value),
            None => txn.delete(key),
        });
        let outcome = store.commit(txn).await.unwrap();
        assert_eq!(outcome != Outcome::Conflict, holds, "{seen:?} {states:?}");
        let Outcome::Committed(revision) = outcome else { continue };
        assert_eq!(store.barrier().await, Ok(revision));

        let (before, mut state) = states.last().unwrap().clone();
        let apply = |(key, value): (&'static [u8], Option<Vec<u8>>)| {
            let old = state.remove(key);
            let Some(value) = value else { return old.map(|old| Change::Delete(old.key)) };
            let (created, version) = old.map_or((revision, 1), |it| (it.created, it.version + 1));
            let (key, value) = (Bytes::from(key), value.into());
            let entry = Entry { key: key.clone(), value, created, modified: revision, version };
            state.insert(key, entry.clone());
            Some(Change::Put(entry))
        };
        let changes: Vec<_> = writes.into_iter().rev().filter_map(apply).collect();
        assert!(revision > before || revision == before && changes.is_empty());
        if revision > before {
            states.push((revision, state));
            commits.push(Commit { revision, changes });
        }
    }

    let watch = store.watch("".into(), Revision(1)).await.unwrap();
    assert_eq!(watch.take(commits.len()).try_collect::<Vec<_>>().await.unwrap(), commits);
    let prefixes = [&b""[..], b"a", b"a/", b"\xff"].into_iter().cycle();
    for ((revision, state), prefix) in states.into_iter().zip(prefixes) {
        let expected = state.into_values().filter(|entry| entry.key.starts_with(prefix));
        let found = snapshot(store, Range::prefix(prefix).at(revision).limit(3)).await;
        assert_eq!(found, Ok(expected.collect()));
    }
}
