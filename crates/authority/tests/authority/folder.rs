use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread;

use authority::{Authority, FolderError, write_private};
use tempfile::TempDir;

use crate::Keys;

const FILES: [&str; 3] = ["ca.crt", "ca.key", "token.keys"];

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn keys_are_private_and_the_same_when_opened_again() {
    let (keys, authority) = Keys::create();
    assert_eq!(mode(&keys.folder), 0o700);
    assert_eq!(FILES.map(|name| mode(&keys.folder.join(name))), [0o600; 3]);
    assert_eq!(mode(&keys.folder.join("sealing.keys")), 0o600);
    assert_eq!(Authority::open(&keys.folder).unwrap().ca_pem(), authority.ca_pem());
    assert_eq!(format!("{authority:?}"), "Authority { .. }");
}

#[test]
fn of_racing_creators_one_wins_and_the_others_leave_nothing() {
    let parent = TempDir::new().unwrap();
    let folder = parent.path().join("keys");
    fs::create_dir(&folder).unwrap();
    assert!(!Authority::exists(&folder));
    let results = thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| Authority::create(&folder))).map(|t| t.join().unwrap())
    });
    let refused = results.iter().filter(|result| matches!(result, Err(FolderError::Occupied(_))));
    assert_eq!(refused.count(), 3);
    let winner = results.iter().flatten().next().unwrap();
    assert_eq!(Authority::open(&folder).unwrap().ca_pem(), winner.ca_pem());
    assert_eq!(fs::read_dir(&parent).unwrap().count(), 1);
}

#[test]
fn a_missing_file_is_named_and_never_made_anew() {
    for name in FILES {
        let (keys, _) = Keys::create();
        let path = keys.folder.join(name);
        fs::remove_file(&path).unwrap();
        assert!(Authority::exists(&keys.folder));
        assert!(matches!(Authority::open(&keys.folder), Err(FolderError::Missing(p)) if p == path));
        assert!(matches!(Authority::create(&keys.folder), Err(FolderError::Occupied(_))));
        assert!(!path.exists());
    }
}

pub(crate) fn damaged(sound: &[u8]) -> [Vec<u8>; 5] {
    let half = &sound[..sound.len() / 2];
    let mut altered = sound.to_vec();
    let spot = (half.len()..).find(|at| sound[*at].is_ascii_alphanumeric()).unwrap();
    altered[spot] = if sound[spot] == b'A' { b'B' } else { b'A' };
    [vec![], vec![0xff; 99], half.into(), [sound, half].concat(), altered]
}

#[test]
fn a_damaged_file_is_named_and_left_alone() {
    for name in FILES {
        let (keys, _) = Keys::create();
        let (path, sound) = (keys.folder.join(name), keys.read(name));
        for damaged in damaged(&sound) {
            fs::write(&path, &damaged).unwrap();
            let error = Authority::open(&keys.folder).unwrap_err();
            assert!(
                matches!(&error, FolderError::Damaged { file, .. } if *file == path),
                "{error}"
            );
            assert_eq!(keys.read(name), damaged);
        }
    }
}

#[test]
fn another_clusters_ca_certificate_is_refused() {
    let ((ours, _), (theirs, _)) = (Keys::create(), Keys::create());
    fs::write(ours.folder.join("ca.crt"), theirs.read("ca.crt")).unwrap();
    assert!(Authority::open(&ours.folder).unwrap_err().to_string().contains("does not belong"));
}

#[test]
fn a_private_file_replaces_a_readable_one() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("admin.kubeconfig");
    fs::write(&path, "old and longer").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    write_private(&path, b"new").unwrap();
    assert_eq!((fs::read(&path).unwrap(), mode(&path)), (b"new".into(), 0o600));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}
