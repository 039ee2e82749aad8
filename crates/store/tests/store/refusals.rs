//! A store that cannot be trusted is refused, and left as evidence.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use store::{Embedded, Error, OpenError, Options, Range, Store};
use tempfile::TempDir;

use crate::fixture::{everything, files, find, fresh, open, put, snapshot};

/// A store that was closed, and a copy of it as a crash would have left it, with its last writes
/// in the write-ahead log alone.
async fn closed_and_crashed() -> [TempDir; 2] {
    let (closed, store) = fresh(Options::default());
    for n in 0..40 {
        put(&store, format!("key{n:02}"), format!("value{n:02}").repeat(300)).await;
    }
    drop(store);
    let store = open(&closed);
    for n in 0..3 {
        put(&store, format!("late{n}"), "in the log").await;
    }
    let crashed = copy(closed.path());
    [closed, crashed]
}

fn copy(folder: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    for (name, bytes) in files(folder) {
        fs::write(copy.path().join(name), bytes).unwrap();
    }
    copy
}

#[track_caller]
fn refusal(folder: &TempDir) -> OpenError {
    let before = files(folder);
    let error = Embedded::open(folder, Options::default()).err().expect("it was opened");
    assert!(files(folder) == before, "the folder changed, after: {error}");
    assert!(Embedded::exists(folder));
    error
}

/// Harms one file in a copy of `folder`, and expects that to be noticed.
#[track_caller]
fn assert_noticed(folder: &TempDir, name: &str, harm: impl FnOnce(&mut Vec<u8>)) {
    let folder = copy(folder.path());
    let path = folder.path().join(name);
    let mut bytes = fs::read(&path).unwrap();
    harm(&mut bytes);
    fs::write(path, bytes).unwrap();
    let error = refusal(&folder);
    assert!(matches!(error, OpenError::Damaged { .. }), "{error}");
}

#[tokio::test]
async fn sound_stores_open_however_they_ended() {
    for folder in closed_and_crashed().await {
        assert_eq!(everything(&open(&folder)).await.len(), 43);
    }
}

#[tokio::test]
async fn a_truncated_or_overwritten_file_is_refused() {
    for folder in &closed_and_crashed().await {
        for length in [0, 50, 100, 8192, 50_000] {
            assert_noticed(folder, "store.db", |bytes| bytes.truncate(length));
        }
        assert_noticed(folder, "store.db", |bytes| bytes.fill(b'x'));
        assert_noticed(folder, "store.db", |bytes| bytes[100..].fill(0));
        assert_noticed(folder, "store.db", |bytes| {
            let value = find(bytes, b"value07").unwrap();
            bytes[value] ^= 1;
        });
    }
}

#[tokio::test]
async fn no_flipped_bit_changes_what_is_served() {
    let [folder, _] = closed_and_crashed().await;
    let expected = everything(&open(&folder)).await;
    let length = files(&folder)["store.db"].len();
    // Pages keep their headers at the start and their rows at the end.
    let spots = [0, 4, 9, 8160, 8180, 8191];
    for offset in (0..length).step_by(8192).flat_map(|page| spots.map(|spot| page + spot)) {
        let folder = copy(folder.path());
        let mut bytes = files(&folder).remove("store.db").unwrap();
        bytes[offset] ^= 2;
        fs::write(folder.path().join("store.db"), &bytes).unwrap();
        match Embedded::open(&folder, Options::default()) {
            Ok(store) => assert_eq!(everything(&store).await, expected, "at {offset}"),
            Err(_) => assert!(files(&folder)["store.db"] == bytes, "at {offset}"),
        }
    }
}

#[tokio::test]
async fn losing_acknowledged_writes_from_the_write_ahead_log_is_noticed() {
    let [_, crashed] = closed_and_crashed().await;
    assert_noticed(&crashed, "store.db-wal", |bytes| bytes.truncate(bytes.len() - 1));
    assert_noticed(&crashed, "store.db-wal", |bytes| bytes[1000] ^= 1);
    assert_noticed(&crashed, "store.db-wal", Vec::clear);
    fs::remove_file(crashed.path().join("store.db-wal")).unwrap();
    assert!(refusal(&crashed).to_string().contains("ends at revision 41, but 44 was acknowledged"));

    // The documented way to accept the loss.
    fs::remove_file(crashed.path().join("acknowledged")).unwrap();
    assert_eq!(everything(&open(&crashed)).await.len(), 40);
}

#[tokio::test]
async fn a_missing_file_is_not_replaced_by_an_empty_store() {
    for folder in closed_and_crashed().await {
        fs::remove_file(folder.path().join("store.db")).unwrap();
        assert!(refusal(&folder).to_string().contains("store.db is damaged: it is missing"));
    }
}

#[tokio::test]
async fn a_newer_format_is_refused_even_if_only_the_write_ahead_log_says_so() {
    for (folder, in_log) in closed_and_crashed().await.iter().zip([false, true]) {
        let db = Connection::open(folder.path().join("store.db")).unwrap();
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, in_log).unwrap();
        db.pragma_update(None, "user_version", 2).unwrap();
        drop(db);
        assert!(matches!(refusal(folder), OpenError::Newer { found: 2, supported: 1, .. }));
    }
}

#[test]
fn another_programs_database_is_refused() {
    let folder = TempDir::new().unwrap();
    let db = Connection::open(folder.path().join("store.db")).unwrap();
    db.execute_batch("CREATE TABLE recipes (name)").unwrap();
    drop(db);
    assert!(matches!(refusal(&folder), OpenError::Foreign { .. }));
}

#[tokio::test]
async fn damage_to_an_open_store_is_reported_rather_than_served() {
    let (folder, store) = fresh(Options::default());
    put(&store, "a", "precious".repeat(10_000)).await;
    // More than SQLite caches, so that the first value has to come from the disk again.
    put(&store, "b", vec![0; 3 << 20]).await;
    drop(store);
    let store = open(&folder);
    let offset = find(&files(&folder)["store.db"], &b"precious".repeat(1000)).unwrap();
    let file = File::options().write(true).open(folder.path().join("store.db")).unwrap();
    file.write_all_at(b"spurious", offset as u64).unwrap();
    let read = snapshot(&store, Range::prefix("a")).await;
    assert_eq!(read, Err(Error::Damaged("a at revision 2 fails its checksum".into())));
    assert!(store.barrier().await.is_ok());
}

#[tokio::test]
async fn an_interrupted_creation_is_simply_done_again() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("draft.db"), "SQLite for").unwrap();
    assert!(!Embedded::exists(&folder));
    put(&open(&folder), "a", "1").await;
    assert_eq!(Vec::from_iter(files(&folder).into_keys()), ["acknowledged", "store.db"]);
}

#[tokio::test]
async fn only_the_owner_can_read_the_store() {
    let parent = TempDir::new().unwrap();
    let folder = parent.path().join("new/store");
    let store = open(&folder);
    put(&store, "a", "1").await;
    let mode = |name: &str| fs::metadata(folder.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode("."), 0o700);
    assert_eq!(Vec::from_iter(files(&folder).keys().map(|name| mode(name))), [0o600; 3]);
}

#[test]
fn a_path_that_cannot_be_a_folder_is_named_in_the_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = Embedded::open(file.path().join("store"), Options::default()).err().unwrap();
    assert!(error.to_string().contains(file.path().to_str().unwrap()), "{error}");
}
