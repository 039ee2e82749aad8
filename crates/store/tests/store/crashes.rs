//! Real processes that are killed, run out of space or cannot sync.

use std::collections::{BTreeMap, HashSet};
use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use futures::future::join_all;
use futures::{FutureExt, StreamExt};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use store::{Embedded, Error, OpenError, Options, Revision, Store, Txn};
use tempfile::TempDir;

use crate::child::{self, Child};
use crate::fixture::{commit, everything, open, put};

/// Each transaction adds a key that stays, and overwrites two that must always agree.
async fn write_until_killed(folder: PathBuf) {
    let options = Options { history_age: Duration::from_millis(5), ..Options::default() };
    let store = Embedded::open(folder, options).unwrap();
    let start = store.barrier().await.unwrap();
    let write = async |writer| {
        for n in 0.. {
            let name = format!("{start}-{writer}-{n}");
            let value = name.repeat(300);
            let txn = Txn::new().put("left", value.clone()).put(name, "").put("right", value);
            child::report(commit(&store, txn).await.0);
        }
    };
    join_all((0..4).map(write)).await;
}

#[tokio::test]
async fn acknowledged_writes_survive_kill_9() {
    if let Some(folder) = child::folder() {
        return write_until_killed(folder).await;
    }
    let folder = TempDir::new().unwrap();
    let mut acknowledged = HashSet::new();
    for round in 0..12 {
        let mut child = Child::start(folder.path());
        let mut reports = child.reports();
        let awaited: Vec<_> = reports.by_ref().take(1 + round * 13).collect();
        assert!(!awaited.is_empty(), "the child did not write");
        child.kill();
        for revision in awaited.into_iter().chain(reports) {
            assert!(acknowledged.insert(revision), "revision {revision} was given out twice");
        }
        // Every other child has to recover from the last one's crash itself.
        if round % 2 == 1 {
            let entries = everything(&open(&folder)).await;
            let stored = HashSet::from_iter(entries.iter().map(|entry| entry.modified.0));
            assert!(acknowledged.is_subset(&stored), "a write was lost in round {round}");
            let [.., left, right] = &entries[..] else { panic!("too few entries") };
            assert_eq!((left.modified, &left.value), (right.modified, &right.value));
        }
    }
}

#[test]
fn a_second_process_is_refused_until_the_first_is_killed() {
    if let Some(folder) = child::folder() {
        let _store = open(folder);
        // It outlives this process, until the parent closes our standard input.
        let mut grandchild = Command::new("cat").stdout(Stdio::null()).spawn().unwrap();
        child::report(grandchild.id().into());
        grandchild.wait().unwrap();
        return;
    }
    let folder = TempDir::new().unwrap();
    let mut child = Child::start(folder.path());
    let _keeps_grandchild_alive = child.input();
    let grandchild = child.reports().next().unwrap();
    let second = Embedded::open(&folder, Options::default());
    assert!(matches!(second, Err(OpenError::InUse { .. })));
    child.kill();
    open(&folder);
    assert!(PathBuf::from(format!("/proc/{grandchild}/fd/0")).read_link().is_ok());
}

/// Every write fails, and nobody hears of one.
async fn assert_writes_fail(store: &Embedded) {
    let before = store.barrier().await.unwrap();
    let mut watch = store.watch("".into(), before).await.unwrap();
    let doomed = |n: u8| store.commit(Txn::new().put(vec![b'x', n], vec![n; 100_000]));
    for outcome in join_all((0..20).map(doomed)).await {
        assert!(matches!(outcome, Err(Error::Storage(_))), "{outcome:?}");
    }
    assert_eq!(store.barrier().await, Ok(before));
    assert_eq!(everything(store).await.len(), 1);
    assert_eq!(watch.next().now_or_never(), None);
}

#[tokio::test]
async fn a_full_disk_fails_writes_until_there_is_room_again() {
    if let Some(folder) = child::folder() {
        let store = open(folder);
        put(&store, "before", "1").await;
        let roomy = getrlimit(Resource::Fsize);
        setrlimit(Resource::Fsize, Rlimit { current: Some(90_000), ..roomy }).unwrap();
        assert_writes_fail(&store).await;
        setrlimit(Resource::Fsize, roomy).unwrap();
        return child::report(put(&store, "after", "2").await.0);
    }
    let folder = TempDir::new().unwrap();
    assert_eq!(Child::start(folder.path()).finish(), 3);
    let entries = everything(&open(&folder)).await;
    assert_eq!(Vec::from_iter(entries.iter().map(|entry| &entry.key)), ["after", "before"]);
}

fn break_sync() -> Result<(), seccompiler::Error> {
    let calls = BTreeMap::from([(libc::SYS_fsync, vec![]), (libc::SYS_fdatasync, vec![])]);
    let fail = SeccompAction::Errno(libc::EIO.cast_unsigned());
    let filter =
        SeccompFilter::new(calls, SeccompAction::Allow, fail, env::consts::ARCH.try_into()?);
    seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter?)?)
}

#[tokio::test]
async fn a_write_that_cannot_be_synced_is_not_acknowledged() {
    if let Some(folder) = child::folder() {
        let store = open(folder);
        let before = put(&store, "before", "1").await;
        break_sync().unwrap();
        assert_writes_fail(&store).await;
        return child::report(before.0);
    }
    let folder = TempDir::new().unwrap();
    let acknowledged = Revision(Child::start(folder.path()).finish());
    assert_eq!(everything(&open(&folder)).await[0].modified, acknowledged);
}
