//! Sealing keys in a file of PEM blocks.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{KeeperError, Kind, Wrapped};
use crate::folder::{SEALING_KEYS, to_pem};
use crate::seal::{self, Key, KeyId};
use crate::{FolderError, Secret, SecretBytes, write_private};

/// It stands where a stored value has its storage key, and no storage key is like it.
const PURPOSE: &[u8] = b"data key";

/// Puts a new key before those in the file, which is made if there is none.
pub fn add_sealing_key(path: &Path) -> Result<KeyId, KeeperError> {
    let failed = |cause| KeeperError::File(FolderError::Io { path: path.into(), cause });
    let _turn = lock(path).map_err(failed)?;
    let older = match read(path) {
        // A link to nowhere is a key that is not mounted, rather than one that never was.
        Err(KeeperError::Missing(_)) if !path.is_symlink() => Vec::new(),
        older => older?,
    };
    let new = Key::generate()?;
    let blocks = [&new].into_iter().chain(&older).map(block_of);
    let text = blocks.map(|block| to_pem(SEALING_KEYS.label, block.expose()));
    let text = Secret::from(String::from_iter(text));
    let (target, owner) = (path.canonicalize().unwrap_or(path.into()), fs::metadata(path).ok());
    // The server must go on reading a file that root has added to.
    let give_back = |()| owner.map_or(Ok(()), |it| chown(&target, Some(it.uid()), None));
    let written = write_private(&target, text.expose().as_bytes()).and_then(give_back);
    written.map_err(failed)?;
    Ok(new.id)
}

/// Waits for others who add to the file, or one would write over another's key.
fn lock(path: &Path) -> io::Result<Option<File>> {
    loop {
        // Reading says what is wrong with a file that does not open.
        let Ok(file) = File::open(path) else { return Ok(None) };
        file.lock()?;
        // The last holder may have put a new file in its place.
        if file.metadata()?.ino() == fs::metadata(path)?.ino() {
            return Ok(Some(file));
        }
    }
}

/// A key as it is kept: after its id.
pub(crate) fn block_of(key: &Key) -> SecretBytes {
    [&key.id.0[..], key.bytes.expose()].concat().into()
}

/// There is at least one.
pub(super) fn read(path: &Path) -> Result<Vec<Key>, KeeperError> {
    let key = |block: &SecretBytes| {
        let (id, bytes) = block.expose().split_first_chunk()?;
        Key::new(bytes).filter(|key| key.id.0 == *id)
    };
    let keys = SEALING_KEYS.load_from(path.into(), |blocks| {
        blocks.iter().map(key).collect::<Option<_>>().ok_or("a key does not match its id")
    });
    keys.map_err(|error| match error {
        FolderError::Missing(path) => KeeperError::Missing(path),
        error => KeeperError::File(error),
    })
}

pub(super) fn wrap(path: &Path, data_key: &[u8]) -> Result<Wrapped, KeeperError> {
    let key = &read(path)?[0];
    Ok(Wrapped {
        keeper: Kind::File,
        key_id: key.id.to_string(),
        ciphertext: BASE64_STANDARD.encode(key.seal(PURPOSE, data_key)?),
        annotations: BTreeMap::new(),
    })
}

pub(super) fn unwrap(path: &Path, wrapped: &Wrapped) -> Result<Option<SecretBytes>, KeeperError> {
    let sealed = BASE64_STANDARD.decode(&wrapped.ciphertext).unwrap_or_default();
    Ok(seal::unseal(&read(path)?, PURPOSE, &sealed).ok())
}
