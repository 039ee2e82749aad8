//! What a later release wrote is refused, and left as it is. `folder` and `backup` try the store's
//! file and the backup's.

use std::fs;
use std::path::Path;
use std::process::Command;

use store::{Embedded, Range, Store, Txn};
use testkit::process::{Process, Signal};
use testkit::{isolation, need};

use super::{
    GATE_FLAGS, GUARD_LISTEN, STILL, archive_of_this_release, block_on, guard, unpack, up,
};
use crate::BULKHEAD;
use crate::fixtures::{assert_says, files_on_disk};
use crate::joining::{join, machine};

#[track_caller]
fn assert_refused(command: &mut Command, folder: &Path) {
    let before = files_on_disk(folder);
    let finished = Process::spawn(command).finish();
    assert_eq!(finished.code, Some(2), "{}", finished.stderr);
    assert_says(&finished.stderr, &["format version 99", "run a newer"]);
    let after = files_on_disk(folder);
    assert_eq!(Vec::from_iter(after.keys()), Vec::from_iter(before.keys()));
    assert!(after == before, "{folder:?} was changed");
}

fn edit(store: &Path, key: &'static str, change: impl FnOnce(&[u8]) -> Vec<u8>) {
    let store = Embedded::open(store, store::Options::default()).unwrap();
    let found = block_on(store.range(Range::prefix(key).limit(1))).unwrap().entries;
    _ = block_on(store.commit(Txn::new().put(key, change(&found[0].value)))).unwrap();
}

#[test]
fn a_newer_keyring_or_mark_of_a_restore_stops_the_server() {
    need!(isolation::enter());
    for key in ["/registry/bulkhead/cluster/keyring", "/registry/bulkhead/cluster/restore"] {
        let mut cluster = unpack(&archive_of_this_release());
        // The archive leaves out the audit log, which any folder in use has.
        up(&mut cluster, STILL);
        cluster.stop(Signal::TERM);
        edit(&cluster.data_dir().join("store"), key, |_| br#"{"version":99}"#.to_vec());
        assert_refused(cluster.command().args(STILL), &cluster.data_dir());
    }
}

#[test]
fn newer_users_and_roles_stop_the_gate() {
    need!(isolation::enter());
    let cluster = unpack(&archive_of_this_release());
    let folder = cluster.scratch().join("a gate");
    fs::create_dir(&folder).unwrap();
    fs::rename(cluster.scratch().join("gate"), folder.join("store")).unwrap();
    // In protobuf the last value of a field counts, and the version is field 1.
    edit(&folder.join("store"), "\0", |document| [document, &[1 << 3, 99]].concat());
    let mut serve = Command::new(BULKHEAD);
    assert_refused(serve.args(["store", "serve"]).args(GATE_FLAGS).current_dir(&folder), &folder);
}

#[test]
fn a_newer_folder_stops_the_agent() {
    need!(isolation::enter());
    let (cluster, edge) = (unpack(&archive_of_this_release()), machine());
    fs::rename(cluster.scratch().join("edge"), edge.data_dir()).unwrap();
    let format = edge.data_dir().join("node/format");
    assert_eq!(fs::read_to_string(&format).unwrap(), "1\n");
    fs::write(format, "99\n").unwrap();
    assert_refused(&mut join(&edge, &[]), &edge.data_dir());
}

#[test]
fn a_newer_folder_stops_the_guard() {
    let cluster = unpack(&archive_of_this_release());
    let folder = cluster.scratch().join("guard");
    assert_says(&fs::read_to_string(folder.join("guard.yaml")).unwrap(), &["version: 1"]);
    fs::write(folder.join("guard.yaml"), "version: 99\nunheardOf: true\n").unwrap();
    for arguments in [&["run"][..], &["init", "--listen", GUARD_LISTEN]] {
        assert_refused(&mut guard(&cluster, arguments), &folder);
    }
}
