use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use node::volumes::atomic::{self, File, Files};
use testkit::{need, needs};

pub(super) fn files(files: &[(&str, &str)]) -> Files {
    let file = |text: &str| File { contents: text.to_owned().into(), mode: 0o400, owner: None };
    files.iter().map(|(path, text)| (path.into(), file(text))).collect()
}

pub(super) fn write(volume: &Path, files: &Files, group: Option<u32>) -> std::io::Result<()> {
    atomic::write(volume, files, group, &Default::default())
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|each| each.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn an_update_swaps_the_data_link_and_leaves_nothing_of_the_old_files() {
    let volume = tempfile::tempdir().unwrap();
    let volume = volume.path();
    write(volume, &files(&[("old", "1"), ("deep/er/file", "2")]), None).unwrap();
    let before = fs::read_link(volume.join("..data")).unwrap();
    write(volume, &files(&[("new", "3"), ("deep/er/file", "4")]), None).unwrap();

    let after = fs::read_link(volume.join("..data")).unwrap();
    assert_ne!(before, after);
    assert_eq!(names(volume), [after.to_str().unwrap(), "..data", "deep", "new"]);
    assert_eq!(fs::read_link(volume.join("new")).unwrap(), Path::new("..data/new"));
    assert_eq!(fs::read_to_string(volume.join("deep/er/file")).unwrap(), "4");
    assert_eq!(volume.join("new").metadata().unwrap().mode() & 0o777, 0o400);
}

#[test]
fn equal_files_are_left_alone_and_a_lost_key_is_a_change() {
    let volume = tempfile::tempdir().unwrap();
    let link_after = |wanted: &[(&str, &str)]| {
        write(volume.path(), &files(wanted), None).unwrap();
        fs::read_link(volume.path().join("..data")).unwrap()
    };
    let first = link_after(&[("a", "1"), ("b", "2")]);
    assert_eq!(link_after(&[("a", "1"), ("b", "2")]), first);
    assert_ne!(link_after(&[("a", "1")]), first);
}

#[test]
fn a_reader_never_sees_a_half_written_file() {
    let volume = tempfile::tempdir().unwrap();
    let versions = ["a".repeat(1 << 16), "b".repeat(1 << 16)];
    let put = |turn: usize| write(volume.path(), &files(&[("key", &versions[turn % 2])]), None);
    put(0).unwrap();
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                // A look-up can lose the race with the removal of the folder that it has entered.
                if let Ok(text) = fs::read_to_string(volume.path().join("key")) {
                    assert!(versions.contains(&text));
                }
            }
        });
        let written = (1..100).try_for_each(put);
        done.store(true, Ordering::Relaxed);
        written.unwrap();
    });
}

#[test]
fn a_bad_path_is_refused_and_the_files_stay_as_they_were() {
    let root = tempfile::tempdir().unwrap();
    let volume = root.path().join("volume");
    fs::create_dir(&volume).unwrap();
    write(&volume, &files(&[("key", "kept")]), None).unwrap();
    let absolute = root.path().join("out");
    for path in ["../../out", "a/../../../out", absolute.to_str().unwrap(), "..data", "", "key/x"] {
        assert!(write(&volume, &files(&[(path, "x"), ("key", "x")]), None).is_err(), "{path:?}");
        assert_eq!(fs::read_to_string(volume.join("key")).unwrap(), "kept");
        assert_eq!((names(root.path()).len(), names(&volume).len()), (1, 3));
    }
}

#[test]
fn the_fs_group_owns_and_can_read_everything() {
    need!(needs::root());
    let volume = tempfile::tempdir().unwrap();
    write(volume.path(), &files(&[("folder/key", "1")]), Some(2000)).unwrap();
    for (path, mode) in [("", 0o2755), ("folder", 0o2755), ("folder/key", 0o440)] {
        let found = volume.path().join(path).metadata().unwrap();
        assert_eq!((found.gid(), found.mode() & 0o7777), (2000, mode), "{path}");
    }
}
