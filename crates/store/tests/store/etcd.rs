//! What is particular to the store on etcd.

mod lost_answers;

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use store::etcd::proto::{CompactionRequest, DeleteRangeRequest, PutRequest, prefix_end};
use store::etcd::{Client, Compactor};
use store::{Error, Etcd, Range, Revision, Store, Txn};
use testkit::{isolation, need};

use crate::etcd_client::as_user;
use crate::fixture::{eventually, put};

/// An etcd in which the user `ann` has the keys under `/ann/`.
pub(crate) struct Shared(testkit::etcd::Etcd);

impl Shared {
    pub(crate) fn start() -> Option<Self> {
        isolation::enter()?;
        let mut etcd = testkit::etcd::Etcd::start(Default::default())?;
        etcd.add_tenant("ann", "/ann/");
        etcd.enable_authentication();
        Some(Self(etcd))
    }

    fn client(&self, user: &str) -> Client {
        Client::new(&as_user(&self.0, user)).unwrap()
    }

    pub(crate) async fn open(&self, name: &str) -> Etcd {
        Etcd::open(self.client("ann"), &format!("/ann/{name}")).await.unwrap()
    }
}

#[tokio::test]
async fn what_is_not_its_own_or_cannot_be_written_is_refused_with_a_remedy() {
    let etcd = need!(Shared::start());
    let (ann, root) = (etcd.client("ann"), etcd.client("root"));
    root.call(PutRequest::new("/ann/stock/pods/a", "")).await.unwrap();
    root.call(PutRequest::new("/ann/newer/meta/head", "2:")).await.unwrap();
    for (prefix, words) in [
        ("/bob", "etcdctl role grant-permission ROLE --prefix readwrite /bob/"),
        ("/ann/stock", "are not Bulkhead's"),
        ("/ann/newer", "has format 2"),
    ] {
        let refusal = Etcd::open(ann.clone(), prefix).await.err().unwrap().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }

    let store = etcd.open("sto").await;
    for bytes in [1600 << 10, 3 << 20] {
        let outcome = store.commit(Txn::new().put("a", vec![0; bytes])).await;
        assert!(matches!(outcome, Err(Error::TooLarge(_))), "{outcome:?}");
    }

    let mut watch = store.watch("".into(), put(&store, "a", "").await).await.unwrap();
    let range_end = prefix_end(b"/ann/sto/");
    let wipe = DeleteRangeRequest { key: "/ann/sto/".into(), range_end, prev_kv: false };
    root.call(wipe).await.unwrap();
    assert!(store.barrier().await.unwrap_err().to_string().contains("has gone back"));
    assert!(matches!(watch.next().await, Some(Err(Error::Refused(_)))));
}

#[tokio::test]
async fn a_watch_outlasts_its_member_and_compaction_of_others_but_never_skips_its_own() {
    let mut etcd = need!(Shared::start());
    let (store, root) = (etcd.open("store").await, etcd.client("root"));
    let compact = async || {
        let written = root.call(PutRequest::new("/bob/a", "")).await.unwrap();
        let revision = written.header.unwrap().revision;
        root.call(CompactionRequest { revision, physical: true }).await.unwrap();
    };
    let mut idle = store.watch("".into(), Revision(1)).await.unwrap();
    let mut late = store.watch("".into(), Revision(1)).await.unwrap();
    let first = put(&store, "a", "1").await;
    assert_eq!(idle.try_next().await.unwrap().unwrap().revision, first);

    compact().await;
    assert!(matches!(late.next().await, Some(Err(Error::Compacted { .. }))));
    etcd.0.restart(0);
    // Its first stream meets the compaction, and its second goes on from there.
    let write = async {
        eventually("the watch resumes", async || etcd.0.calls(0, "Watch") >= 2).await;
        put(&store, "a", "2").await
    };
    let (commit, second) = tokio::join!(idle.try_next(), write);
    assert_eq!(commit.unwrap().unwrap().revision, second);
}

#[tokio::test]
async fn of_several_compactors_one_at_a_time_forgets_old_history() {
    let etcd = need!(Shared::start());
    let (store, interval) = (etcd.open("store").await, Duration::from_millis(200));
    let old = put(&store, "a", "1").await;
    put(&store, "a", "2").await;
    let began = std::time::Instant::now();
    for _ in 0..4 {
        tokio::spawn(Compactor::new(&etcd.open("store").await, interval).run());
    }
    let past = Range::prefix("").at(old);
    eventually("history is compacted", async || {
        matches!(store.range(past.clone()).await, Err(Error::Compacted { .. }))
    })
    .await;
    let calls = f64::from(etcd.0.calls(0, "Compact"));
    assert!(calls <= 1.0 + began.elapsed().div_duration_f64(interval), "{calls}");
    assert_eq!(store.range(Range::prefix("")).await.unwrap().entries[0].value, "2");

    let vitals = store.vitals().await;
    assert!(vitals.bytes > Some(0) && vitals.compaction_age.is_none());
    let compacting = etcd.open("store").await;
    tokio::spawn(Compactor::new(&compacting, interval).run());
    let mut last = None;
    eventually("the age starts over", async || {
        let age = compacting.vitals().await.compaction_age;
        std::mem::replace(&mut last, age) > age
    })
    .await;
}
