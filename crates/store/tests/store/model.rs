//! Random operations must give the same answers from the store and from a map with a memory.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::{option, test_runner};
use store::{
    Change, Commit, Embedded, Entry, Error, Options, Outcome, Range, Revision, Store, Txn,
};

use crate::fixture::{fresh, snapshot};

const HISTORY: u64 = 6;
const KEYS: &[&[u8]] = &[b"a", b"a\0", b"a/1", b"a/2", b"a\xff", b"b", b"\xff", b"\xff\xff"];
const PREFIXES: &[&[u8]] = &[b"", b"a", b"a/", b"\xff", b"c"];

#[derive(Clone, Debug)]
enum Operation {
    /// Submitted together, so that they tend to share a batch.
    Commit(Vec<Plan>),
    Range(&'static [u8], Index, usize),
    Watch(&'static [u8], Index),
    Reopen,
}

#[derive(Clone, Debug)]
struct Plan {
    /// A key, and how many revisions ago it was seen.
    seen: Vec<(&'static [u8], usize)>,
    writes: BTreeMap<&'static [u8], Option<Vec<u8>>>,
}

fn operation() -> impl Strategy<Value = Operation> {
    let writes = btree_map(select(KEYS), option::of(vec(any::<u8>(), 0..4)), 0..4);
    let plan = (vec((select(KEYS), 0..4usize), 0..3), writes)
        .prop_map(|(seen, writes)| Plan { seen, writes });
    prop_oneof![
        4 => vec(plan, 1..5).prop_map(Operation::Commit),
        3 => (select(PREFIXES), any::<Index>(), 1..4usize)
            .prop_map(|(prefix, at, limit)| Operation::Range(prefix, at, limit)),
        2 => (select(PREFIXES), any::<Index>())
            .prop_map(|(prefix, after)| Operation::Watch(prefix, after)),
        1 => Just(Operation::Reopen),
    ]
}

/// For each revision from 0: the state, and the changes that led to it.
struct Model(Vec<(BTreeMap<Bytes, Entry>, Vec<Change>)>);

impl Model {
    fn newest(&self) -> Revision {
        Revision(self.0.len() as u64 - 1)
    }

    fn modified(&self, key: &[u8], ago: usize) -> Option<Revision> {
        self.0.iter().rev().nth(ago)?.0.get(key).map(|entry| entry.modified)
    }

    fn apply(&mut self, plan: Plan) -> (Txn, Outcome) {
        let (mut txn, mut holds) = (Txn::new(), true);
        for (key, ago) in plan.seen {
            let seen = self.modified(key, ago);
            holds &= seen == self.modified(key, 0);
            txn = match seen {
                Some(revision) => txn.if_modified_at(key, revision),
                None => txn.if_absent(key),
            };
        }
        let modified = Revision(self.newest().0 + 1);
        let (mut state, mut changes) = (self.0.last().unwrap().0.clone(), Vec::new());
        // Backwards, so that the order within a commit is not that of the keys.
        for (key, value) in plan.writes.into_iter().rev() {
            let old = state.remove(key);
            let Some(value) = value else {
                txn = txn.delete(key);
                changes.extend(old.map(|old| Change::Delete(old.key)));
                continue;
            };
            txn = txn.put(key, value.clone());
            let (created, version) =
                old.map_or((modified, 1), |old| (old.created, old.version + 1));
            let entry = Entry { key: key.into(), value: value.into(), created, modified, version };
            state.insert(key.into(), entry.clone());
            changes.push(Change::Put(entry));
        }
        if holds && !changes.is_empty() {
            self.0.push((state, changes));
        }
        (txn, if holds { Outcome::Committed(self.newest()) } else { Outcome::Conflict })
    }

    /// Favours the revisions around the edge of compaction.
    fn pick(&self, index: Index) -> usize {
        self.0.len() - 1 - index.index((self.0.len() - 1).min(3 * HISTORY as usize))
    }

    fn check<T: PartialEq + std::fmt::Debug>(&self, found: Result<T, Error>, expected: T) {
        match found {
            Err(Error::Compacted { requested, oldest }) => {
                assert!(requested < oldest && oldest.0 + HISTORY <= self.newest().0);
            }
            found => assert_eq!(found, Ok(expected)),
        }
    }
}

async fn run(operations: Vec<Operation>) {
    let options = Options { history_revisions: HISTORY, ..Options::default() };
    let (folder, mut store) = fresh(options.clone());
    let mut model = Model(vec![Default::default(); 2]);
    for operation in operations {
        match operation {
            Operation::Commit(plans) => {
                let (txns, expected): (Vec<_>, Vec<_>) =
                    plans.into_iter().map(|plan| model.apply(plan)).unzip();
                let outcomes = join_all(txns.into_iter().map(|txn| store.commit(txn))).await;
                assert_eq!(outcomes, Vec::from_iter(expected.into_iter().map(Ok)));
            }
            Operation::Range(prefix, at, limit) => {
                let at = model.pick(at);
                let range = Range::prefix(prefix).at(Revision(at as u64)).limit(limit);
                let expected = model.0[at].0.values().filter(|entry| entry.key.starts_with(prefix));
                model.check(snapshot(&store, range).await, expected.cloned().collect());
            }
            Operation::Watch(prefix, after) => {
                let after = model.pick(after);
                let commits = (0..).zip(&model.0).skip(after + 1).map(|(revision, (_, all))| {
                    let changes = all.iter().filter(|change| change.key().starts_with(prefix));
                    Commit { revision: Revision(revision), changes: changes.cloned().collect() }
                });
                let expected: Vec<_> = commits.collect();
                let found = match store.watch(prefix.into(), Revision(after as u64)).await {
                    Ok(watch) => watch.take(expected.len()).try_collect().await,
                    Err(error) => Err(error),
                };
                model.check(found, expected);
            }
            Operation::Reopen => {
                drop(store);
                store = Embedded::open(&folder, options.clone()).unwrap();
            }
        }
        assert_eq!(store.barrier().await, Ok(model.newest()));
    }
}

proptest! {
    #![proptest_config(test_runner::Config {
        cases: 48,
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn the_store_agrees_with_a_model(operations in vec(operation(), 1..60)) {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(run(operations));
    }
}
