use std::fs;

use authority::keyring::{Keyring, ReadError, Stored};
use authority::seal::UnsealError;
use authority::{Keeper, KeeperError, Keepers, add_sealing_key};
use testkit::kms::Kms;

use crate::Keys;

async fn keyring() -> (Keys, Keyring) {
    let (keys, authority) = Keys::create();
    let keyring = Keyring::new(&authority, &keys.keepers(&[])).await.unwrap();
    (keys, keyring)
}

async fn reopen(keyring: &Keyring, keepers: &Keepers) -> Result<Keyring, KeeperError> {
    Stored::read(&keyring.to_bytes()).unwrap().open(keepers).await
}

async fn refusal(keyring: &Keyring, keepers: &Keepers) -> String {
    reopen(keyring, keepers).await.err().unwrap().to_string()
}

#[tokio::test]
async fn a_value_opens_under_its_own_key_alone() {
    let (_keys, keyring) = keyring().await;
    for plain in [&b""[..], b"hunter2"] {
        let sealed = keyring.seal(b"secrets/a", plain).unwrap();
        assert!(!sealed.windows(7).any(|window| window == b"hunter2"));
        assert_ne!(sealed, keyring.seal(b"secrets/a", plain).unwrap());
        let opened = keyring.unseal(b"secrets/a", &sealed).unwrap();
        assert_eq!((&opened.expose()[..], &*format!("{opened:?}")), (plain, "Secret(..)"));
        assert_eq!(keyring.unseal(b"secrets/b", &sealed).unwrap_err(), UnsealError::Altered);
    }
}

#[tokio::test]
async fn no_altered_shortened_or_plain_value_opens() {
    let (_keys, keyring) = keyring().await;
    let sealed = keyring.seal(b"key", b"hunter2").unwrap();
    for at in 0..sealed.len() {
        let mut altered = sealed.clone();
        altered[at] ^= 1;
        assert!(keyring.unseal(b"key", &altered).is_err());
        assert!(keyring.unseal(b"key", &sealed[..at]).is_err());
    }
    assert_eq!(keyring.unseal(b"key", &[b' '; 99]).unwrap_err(), UnsealError::Format);
}

#[tokio::test]
async fn the_first_key_seals_and_every_key_unseals() {
    let (keys, old) = keyring().await;
    let both = old.rotated(&keys.keepers(&[])).await.unwrap();
    let both = reopen(&both, &keys.keepers(&[])).await.unwrap();
    let [before, after] = [&old, &both].map(|keyring| keyring.seal(b"key", b"1").unwrap());
    assert_eq!([&before, &after].map(|sealed| both.is_current(sealed)), [false, true]);
    assert_eq!(both.unseal(b"key", &before).unwrap().expose(), b"1");
    assert!(matches!(old.unseal(b"key", &after), Err(UnsealError::UnknownKey(_))));
    let new = both.settled();
    assert!(new.unseal(b"key", &after).is_ok() && new.unseal(b"key", &before).is_err());
}

#[tokio::test]
async fn a_key_that_is_added_to_the_file_wraps_from_the_next_rotation() {
    let (keys, old) = keyring().await;
    let (file, first) = (keys.folder.join("sealing.keys"), keys.read("sealing.keys"));
    let added = add_sealing_key(&file).unwrap();
    let new = reopen(&old, &keys.keepers(&[])).await.unwrap();
    let new = new.rotated(&keys.keepers(&[])).await.unwrap();
    fs::write(&file, first).unwrap();
    assert!(refusal(&new, &keys.keepers(&[])).await.contains(&format!("file key {added}")));
}

#[tokio::test]
async fn a_missing_or_damaged_key_file_is_named_and_left_alone() {
    let (keys, keyring) = keyring().await;
    let file = keys.folder.join("sealing.keys");
    for damaged in crate::folder::damaged(&keys.read("sealing.keys")) {
        fs::write(&file, &damaged).unwrap();
        assert!(refusal(&keyring, &keys.keepers(&[])).await.contains("sealing.keys is damaged"));
        add_sealing_key(&file).unwrap_err();
        assert_eq!(keys.read("sealing.keys"), damaged);
    }
    fs::remove_file(&file).unwrap();
    assert!(refusal(&keyring, &keys.keepers(&[])).await.contains("sealing.keys is missing"));
    assert!(!file.exists());
}

#[test]
fn a_plugin_wraps_only_while_it_is_healthy_and_unwraps_with_its_older_keys() {
    let (keys, authority) = Keys::create();
    let kms = Kms::start(&keys.folder);
    let plugin = keys.keepers(&[&kms.endpoint()]);
    let thread = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    thread.block_on(async {
        let keyring = Keyring::new(&authority, &plugin).await.unwrap();
        assert!(refusal(&keyring, &keys.keepers(&[])).await.contains("under KMS key key-1"));
        let absent = keys.keepers(&[&format!("{}.not", kms.endpoint())]);
        assert!(refusal(&keyring, &absent).await.contains("cannot be reached: No such file"));

        kms.vault().fault = Some("the vault is locked".into());
        let error = keyring.rotated(&plugin).await.err().unwrap();
        assert!(error.to_string().contains(r#"is not healthy: "the vault is locked""#));
        assert!(refusal(&keyring, &plugin).await.contains("the vault is locked"));

        kms.vault().fault = None;
        kms.vault().key_id = "key-2".into();
        let rotated = reopen(&keyring, &plugin).await.unwrap().rotated(&plugin).await.unwrap();
        assert_eq!(rotated.describe()[1]["wrappedBy"], "KMS key key-2");
        kms.vault().held[0].1[0] ^= 1;
        assert!(refusal(&keyring, &plugin).await.contains("under KMS key key-1"));
    });
}

#[tokio::test]
async fn a_newer_or_damaged_keyring_is_told_apart() {
    let stored = String::from_utf8(keyring().await.1.to_bytes()).unwrap();
    let newer = stored.replace(r#""version":1"#, r#""version":2"#);
    assert!(matches!(Stored::read(newer.as_bytes()), Err(ReadError::Newer(2))));
    for damaged in [&stored[1..], "{}", r#"{"version":1,"cluster":"","ca":"","keys":[]}"#] {
        assert!(matches!(Stored::read(damaged.as_bytes()), Err(ReadError::Damaged)));
    }
}

#[test]
fn a_keeper_is_a_file_or_an_absolute_socket() {
    assert_eq!("keys/a".parse(), Ok(Keeper::File("keys/a".into())));
    assert_eq!("unix:///run/a".parse(), Ok(Keeper::Plugin("/run/a".into())));
    for wrong in ["", "unix://run/a", "unix:/run/a", "unix:///@kms", "https://vault.test"] {
        wrong.parse::<Keeper>().unwrap_err();
    }
}

#[test]
fn keys_that_are_added_at_once_are_all_kept() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("sealing.keys");
    add_sealing_key(&file).unwrap();
    std::thread::scope(|threads| {
        for _ in 1..16 {
            threads.spawn(|| add_sealing_key(&file).unwrap());
        }
    });
    assert_eq!(fs::read_to_string(&file).unwrap().matches("-----BEGIN").count(), 16);
}
