//! Encryption of stored values, with AES-256-GCM.
//!
//! A sealed value is a format tag, a key id, a nonce, and the ciphertext with its tag. The storage
//! key is associated data, so a value that is copied to another key does not open there.

use std::fmt;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::digest::{SHA256, digest};

use crate::secret::random;
use crate::{NoRandomness, Secret, SecretBytes};

const FORMAT: &[u8; 4] = b"BHS\x01";

/// Why a stored value did not open.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnsealError {
    /// It lacks the format tag, or is too short.
    #[error("the value is not sealed in a format that this release knows")]
    Format,
    /// Its key is not among those that were tried.
    #[error(
        "the value is sealed with key {0}, which the cluster's keyring lacks; \
         restore the store from a backup"
    )]
    UnknownKey(KeyId),
    /// It does not authenticate.
    #[error("the value was altered, or moved from another key; restore the store from a backup")]
    Altered,
}

/// The start of a key's SHA-256. It tells nothing of the key, and doubles as its checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyId(pub(crate) [u8; 8]);

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", u64::from_be_bytes(self.0))
    }
}

#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) id: KeyId,
    pub(crate) bytes: SecretBytes,
    cipher: LessSafeKey,
}

impl Key {
    pub(crate) fn generate() -> Result<Self, NoRandomness> {
        Ok(Self::new(Secret::from(random::<32>()?).expose()).expect("that is a key's length"))
    }

    /// Nothing unless `bytes` has a key's length.
    pub(crate) fn new(bytes: &[u8]) -> Option<Self> {
        let cipher = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, bytes).ok()?);
        let id = KeyId(digest(&SHA256, bytes).as_ref().as_chunks().0[0]);
        Some(Self { id, bytes: bytes.to_vec().into(), cipher })
    }

    pub(crate) fn seal(&self, storage_key: &[u8], plain: &[u8]) -> Result<Vec<u8>, NoRandomness> {
        let nonce = random::<NONCE_LEN>()?;
        let mut sealed = [FORMAT, &self.id.0[..], &nonce, plain].concat();
        let start = sealed.len() - plain.len();
        let (nonce, aad) = (Nonce::assume_unique_for_key(nonce), self.associated(storage_key));
        let tag = self
            .cipher
            .seal_in_place_separate_tag(nonce, aad, &mut sealed[start..])
            .expect("a value is shorter than the cipher's limit of 64 GiB");
        sealed.extend_from_slice(tag.as_ref());
        Ok(sealed)
    }

    /// Whether `sealed` names this key.
    pub(crate) fn sealed(&self, sealed: &[u8]) -> bool {
        sealed.strip_prefix(FORMAT).is_some_and(|rest| rest.starts_with(&self.id.0))
    }

    fn associated(&self, storage_key: &[u8]) -> Aad<Vec<u8>> {
        Aad::from([FORMAT, &self.id.0[..], storage_key].concat())
    }
}

/// Decrypts a value that was found under `storage_key`, with whichever of `keys` it names.
pub(crate) fn unseal(
    keys: &[Key],
    storage_key: &[u8],
    sealed: &[u8],
) -> Result<SecretBytes, UnsealError> {
    let rest = sealed.strip_prefix(FORMAT).ok_or(UnsealError::Format)?;
    let (id, rest) = rest.split_first_chunk().ok_or(UnsealError::Format)?;
    let (nonce, ciphertext) = rest.split_first_chunk().ok_or(UnsealError::Format)?;
    let key = keys.iter().find(|key| key.id.0 == *id).ok_or(UnsealError::UnknownKey(KeyId(*id)))?;
    let (nonce, aad) = (Nonce::assume_unique_for_key(*nonce), key.associated(storage_key));
    let mut plain = ciphertext.to_vec();
    let opened = key.cipher.open_in_place(nonce, aad, &mut plain);
    let length = opened.map_err(|_| UnsealError::Altered)?.len();
    plain.truncate(length);
    Ok(plain.into())
}
