//! The backup file: a magic line, a version, records, and a checksum. `docs/formats.md` has the bytes.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::mem;

use authority::keyring::Keyring;
use authority::{NoRandomness, Parcel};
use bytes::{Buf, BufMut, Bytes};
use jiff::Timestamp;
use ring::digest::{Context, SHA256, SHA256_OUTPUT_LEN, digest};
use serde::{Deserialize, Serialize};
use store::Revision;

use super::Snapshot;
use crate::reply;

const MAGIC: &[u8; 16] = b"bulkhead backup\n";
const VERSION: u32 = 1;

/// The records that are no entries. They are sealed under these names, which no storage key has.
const HEADER: &[u8] = b"header";
const KEYS: &[u8] = b"keys";
const SIGNATURE: &[u8] = b"signature";

/// A backup whose checksum holds. Whether it is authentic takes the sealing key to tell.
pub struct Backup {
    pub taken: Timestamp,
    pub snapshot: Snapshot,
    /// The key folder, sealed.
    keys: Bytes,
    /// The digest of all that comes before the signature, which holds the same, sealed.
    digest: Vec<u8>,
    signature: Bytes,
}

/// Why a file cannot be restored. The words follow the file's name.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error("is not a Bulkhead backup")]
    Foreign,
    #[error("has format version {0}, and this release reads {VERSION}: it takes a newer one")]
    Newer(u32),
    #[error("is damaged or cut short: {0}")]
    Damaged(&'static str),
}

#[derive(Serialize, Deserialize)]
struct Header {
    revision: u64,
    taken: Timestamp,
    release: String,
}

impl Backup {
    /// Whether a file starts as a backup does, of any version.
    pub fn is_start_of_one(mut file: impl Read) -> io::Result<bool> {
        let mut start = Vec::new();
        file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut start)?;
        Ok(start == MAGIC)
    }

    /// Reads and checks a whole file.
    pub fn read(mut file: impl Read) -> Result<Self, FormatError> {
        if !Self::is_start_of_one(&mut file)? {
            return Err(FormatError::Foreign);
        }
        let mut bytes = MAGIC.to_vec();
        file.read_to_end(&mut bytes)?;
        let mut body = Bytes::from(bytes);
        let version = body.slice(MAGIC.len()..).try_get_u32().unwrap_or(VERSION);
        if version > VERSION {
            return Err(FormatError::Newer(version));
        }
        let checksum = body.split_off(body.len().saturating_sub(SHA256_OUTPUT_LEN));
        if digest(&SHA256, &body).as_ref() != checksum {
            return Err(FormatError::Damaged("its checksum does not match"));
        }
        Self::parse(&body).ok_or(FormatError::Damaged("its records are not a backup's"))
    }

    fn parse(body: &Bytes) -> Option<Self> {
        let mut rest = body.clone();
        take(&mut rest, MAGIC.len() + size_of_val(&VERSION))?;
        let mut named = |name| record(&mut rest).filter(|(key, _)| key == name).map(|it| it.1);
        let header: Header = serde_json::from_slice(&named(HEADER)?).ok()?;
        let (keys, mut entries) = (named(KEYS)?, BTreeMap::new());
        let (signed, signature) = loop {
            let signed = &body[..body.len() - rest.len()];
            match record(&mut rest)? {
                (key, value) if key == SIGNATURE => break (signed, value),
                (key, value) => drop(entries.insert(key, value)),
            }
        };
        let snapshot = Snapshot { revision: Revision(header.revision), entries, is_partial: false };
        let digest = digest(&SHA256, signed).as_ref().to_vec();
        rest.is_empty().then_some(Self { taken: header.taken, snapshot, keys, digest, signature })
    }

    /// The key folder, provided that whoever wrote the file had `keyring`, and nobody changed it.
    pub(super) fn authenticate(&self, keyring: &Keyring) -> Option<Parcel> {
        let signed = keyring.unseal(SIGNATURE, &self.signature).ok()?;
        (*signed.expose() == self.digest).then_some(())?;
        Parcel::read(&keyring.unseal(KEYS, &self.keys).ok()?)
    }
}

fn record(rest: &mut Bytes) -> Option<(Bytes, Bytes)> {
    let mut field = || {
        let length = rest.try_get_u32().ok()?;
        take(rest, length as usize)
    };
    Some((field()?, field()?))
}

fn take(rest: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= rest.len()).then(|| rest.split_to(length))
}

/// Writes a backup in pieces.
pub(super) struct Encoder {
    keyring: Keyring,
    digest: Context,
    pending: Vec<u8>,
}

impl Encoder {
    /// `keyring` must be the one among the entries.
    pub(super) fn new(
        revision: Revision,
        keyring: Keyring,
        parcel: &Parcel,
    ) -> Result<Self, NoRandomness> {
        let keys = keyring.seal(KEYS, parcel.to_bytes().expose())?;
        let pending = [&MAGIC[..], &VERSION.to_be_bytes()].concat();
        let mut encoder = Self { keyring, digest: Context::new(&SHA256), pending };
        let release = env!("CARGO_PKG_VERSION").to_owned();
        let header = Header { revision: revision.0, taken: Timestamp::now(), release };
        encoder.add(HEADER, &reply::encode(&header));
        encoder.add(KEYS, &keys);
        Ok(encoder)
    }

    pub(super) fn add(&mut self, key: &[u8], value: &[u8]) {
        for field in [key, value] {
            self.pending.put_u32(field.len().try_into().expect("no store holds a value of 4 GiB"));
            self.pending.put_slice(field);
        }
    }

    /// What has been added since the last piece.
    pub(super) fn take(&mut self) -> Bytes {
        self.digest.update(&self.pending);
        mem::take(&mut self.pending).into()
    }

    /// The last piece.
    pub(super) fn finish(mut self) -> Result<Bytes, NoRandomness> {
        let entries = self.take();
        let signature = self.keyring.seal(SIGNATURE, self.digest.clone().finish().as_ref())?;
        self.add(SIGNATURE, &signature);
        let signature = self.take();
        Ok([&entries, &signature, self.digest.finish().as_ref()].concat().into())
    }
}
