//! No release has needed a step yet, so these bring their own.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use super::*;
use crate::{Embedded, Options, Range, Store, Txn};

const ADD_TABLE: Step = |db| db.execute_batch("CREATE TABLE trail (step TEXT) STRICT");
const ADD_ROW: Step = |db| db.execute_batch("INSERT INTO trail VALUES ('done')");
const FAIL: Step = |db| db.execute_batch("DELETE FROM log; SELECT * FROM absent");
const GARBLE: Step = |db| db.execute_batch("UPDATE log SET value = x'00'");
const LOSE_WRITES: Step = |db| db.execute_batch("DELETE FROM log");

const KEYS: [&str; 2] = ["early", "late"];

/// The present steps, and then those of a later release.
fn and_then(more: &[Step]) -> Vec<Step> {
    [STEPS, more].concat()
}

fn copy_of(format: u32) -> String {
    format!("format-{format}.db")
}

/// A store that was closed, and one that crashed with `late` in its write-ahead log alone.
async fn closed_and_crashed() -> [TempDir; 2] {
    let [closed, crashed] = [(); 2].map(|()| TempDir::new().unwrap());
    for key in KEYS {
        let store = Embedded::open(&closed, Options::default()).unwrap();
        _ = store.commit(Txn::new().put(key, key)).await.unwrap();
        for (name, bytes) in files(&closed) {
            fs::write(crashed.path().join(name), bytes).unwrap();
        }
    }
    assert!(!files(&crashed)["store.db-wal"].is_empty());
    [closed, crashed]
}

fn files(folder: &TempDir) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let read =
        |it: fs::DirEntry| (it.file_name().into_string().unwrap(), fs::read(it.path()).unwrap());
    entries.map(read).collect()
}

fn open(folder: &TempDir, steps: &[Step]) -> Result<Embedded, OpenError> {
    Embedded::open_through(folder.path(), Options::default(), steps)
}

async fn assert_whole(store: Embedded) {
    let entries = store.range(Range::prefix("")).await.unwrap().entries;
    let found = Vec::from_iter(entries.iter().map(|it| (&*it.key, &*it.value)));
    assert_eq!(found, KEYS.map(|key| (key.as_bytes(), key.as_bytes())));
}

fn trail(folder: &TempDir) -> u32 {
    let db = Connection::open(folder.path().join("store.db")).unwrap();
    db.query_one("SELECT count(*) FROM trail", [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn steps_run_in_order_and_once_each() {
    for folder in closed_and_crashed().await {
        let two = and_then(&[ADD_TABLE, ADD_ROW]);
        for _first_time_and_again in 0..2 {
            assert_whole(open(&folder, &two).unwrap()).await;
            assert_eq!(trail(&folder), 1);
        }
        assert_whole(open(&folder, &and_then(&[ADD_TABLE, ADD_ROW, ADD_ROW])).unwrap()).await;
        assert_eq!(trail(&folder), 2);
        let [first, second] = [last_format(STEPS), last_format(&two)].map(copy_of);
        let names = Vec::from_iter(files(&folder).into_keys());
        assert_eq!(names, ["acknowledged", &first, &second, "store.db"]);
    }
}

#[tokio::test]
async fn the_earlier_release_refuses_the_migrated_store_and_opens_the_copy() {
    for folder in closed_and_crashed().await {
        let later = open(&folder, &and_then(&[ADD_TABLE])).unwrap();
        _ = later.commit(Txn::new().put("since", "lost")).await.unwrap();
        drop(later);
        assert!(matches!(open(&folder, STEPS), Err(OpenError::Newer { .. })));

        // The way back, as docs/upgrade.md gives it.
        let (back, copy) =
            (TempDir::new().unwrap(), folder.path().join(copy_of(last_format(STEPS))));
        assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        fs::copy(copy, back.path().join("store.db")).unwrap();
        assert_whole(open(&back, STEPS).unwrap()).await;
    }
}

#[tokio::test]
async fn a_step_that_fails_or_harms_the_data_leaves_the_original_as_it_was() {
    for (step, why) in
        [(FAIL, "no such table"), (GARBLE, "checksum"), (LOSE_WRITES, "was acknowledged")]
    {
        for folder in closed_and_crashed().await {
            let before = files(&folder);
            let error = open(&folder, &and_then(&[ADD_TABLE, step])).err().unwrap();
            assert!(matches!(error, OpenError::Migration { .. }), "{error}");
            assert!(error.to_string().contains(why), "{error}");
            let mut after = files(&folder);
            after.remove(&copy_of(last_format(STEPS))).unwrap();
            assert!(after == before, "{why}: {:?}", after.keys());
            assert_whole(open(&folder, STEPS).unwrap()).await;
        }
    }
}

#[tokio::test]
async fn no_step_runs_unless_the_copy_has_been_made() {
    let [folder, _] = closed_and_crashed().await;
    fs::create_dir(folder.path().join(copy_of(last_format(STEPS)))).unwrap();
    let error = open(&folder, &and_then(&[|_| panic!("a step ran")])).err().unwrap();
    assert!(matches!(error, OpenError::Migration { .. }), "{error}");
    assert_whole(open(&folder, STEPS).unwrap()).await;
}

#[tokio::test]
async fn a_migration_that_a_crash_cut_short_is_done_again() {
    let cut_short: Step = |db| ADD_TABLE(db).map(|()| panic!("the process dies"));
    for folder in closed_and_crashed().await {
        std::panic::catch_unwind(|| open(&folder, &and_then(&[cut_short])).is_ok()).unwrap_err();
        assert!(files(&folder).contains_key("draft.db"));
        assert_whole(open(&folder, &and_then(&[ADD_TABLE, ADD_ROW])).unwrap()).await;
        assert_eq!(trail(&folder), 1);
    }
}

#[tokio::test]
async fn a_store_in_the_present_format_is_not_copied() {
    let [folder, _] = closed_and_crashed().await;
    assert_whole(open(&folder, STEPS).unwrap()).await;
    assert_eq!(Vec::from_iter(files(&folder).into_keys()), ["acknowledged", "store.db"]);
}
