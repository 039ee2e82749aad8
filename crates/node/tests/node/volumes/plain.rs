use std::fs;
use std::os::unix::fs::MetadataExt;

use node::volumes::plain;
use serde_json::{from_value, json};

#[test]
fn a_host_path_must_be_what_its_type_says() {
    let host = tempfile::tempdir().unwrap();
    for (name, kind, is_right) in [
        ("folder", "Directory", false),
        ("folder", "DirectoryOrCreate", true),
        ("folder", "Directory", true),
        ("folder", "FileOrCreate", false),
        ("file", "File", false),
        ("file", "FileOrCreate", true),
        ("file", "", true),
        ("file", "Socket", false),
        ("file", "Unheard", false),
        ("no/file", "FileOrCreate", false),
        ("folder/../file", "File", false),
    ] {
        let source = from_value(json!({"path": host.path().join(name), "type": kind})).unwrap();
        assert_eq!(plain::host_path(&source).is_ok(), is_right, "{name} as {kind}");
    }
}

#[test]
fn an_empty_dir_is_open_to_any_user_and_keeps_its_files() {
    let root = tempfile::tempdir().unwrap();
    let volume = root.path().join("scratch");
    plain::empty_dir(&volume, &Default::default(), None).unwrap();
    fs::write(volume.join("kept"), "").unwrap();
    plain::empty_dir(&volume, &Default::default(), None).unwrap();
    assert_eq!(volume.metadata().unwrap().mode() & 0o777, 0o777);
    assert!(volume.join("kept").exists());
}
