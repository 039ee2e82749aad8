//! The key folder: files of PEM blocks.

use std::error::Error;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};

use crate::certificate::{self, Ca};
use crate::private_file::{parent, sync_name};
use crate::{Authority, Secret, SecretBytes, keeper, seal, token, write_private};

/// Why the keys could not be made or loaded. No file that was there has been changed.
#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    /// Making keys would overwrite something.
    #[error("cannot make new keys in {0}, which is not empty; move it away to start afresh")]
    Occupied(PathBuf),
    /// A file is gone.
    #[error("{0} is missing; restore it from a backup, since a new key would not fit the cluster")]
    Missing(PathBuf),
    /// A file does not hold what was written to it.
    #[error("{file} is damaged: {reason}; restore it from a backup (nothing was changed)")]
    Damaged {
        /// The file.
        file: PathBuf,
        /// What gave the damage away. It never quotes the file.
        reason: &'static str,
    },
    /// The operating system refused.
    #[error("cannot use the keys at {path}: {cause}; check its permissions and free space")]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

pub(crate) struct KeyFile {
    pub(crate) name: &'static str,
    pub(crate) label: &'static str,
}

const CA_CERTIFICATE: KeyFile = KeyFile { name: "ca.crt", label: "CERTIFICATE" };
const CA_KEY: KeyFile = KeyFile { name: "ca.key", label: "PRIVATE KEY" };
const TOKEN_KEYS: KeyFile = KeyFile { name: "token.keys", label: "PRIVATE KEY" };
pub(crate) const SEALING_KEYS: KeyFile =
    KeyFile { name: "sealing.keys", label: "BULKHEAD SEALING KEY" };

pub(crate) const FILES: [&str; 4] =
    [CA_CERTIFICATE.name, CA_KEY.name, TOKEN_KEYS.name, SEALING_KEYS.name];

/// A folder that cannot be listed counts as occupied, so that opening it explains why.
pub(crate) fn is_occupied(folder: &Path) -> bool {
    match fs::read_dir(folder) {
        Ok(mut entries) => entries.next().is_some(),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

pub(crate) fn create(folder: &Path, with_sealing_key: bool) -> Result<(), FolderError> {
    let files = generate(with_sealing_key).map_err(io::Error::other);
    files.and_then(|files| install(folder, &files)).map_err(|cause| match cause.kind() {
        io::ErrorKind::DirectoryNotEmpty => FolderError::Occupied(folder.into()),
        _ => FolderError::Io { path: folder.into(), cause },
    })
}

fn generate(
    with_sealing_key: bool,
) -> Result<Vec<(KeyFile, SecretBytes)>, Box<dyn Error + Send + Sync>> {
    let ca_key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
    let token_key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
    let mut files = vec![
        (CA_CERTIFICATE, certificate::self_signed_ca(&ca_key)?.into()),
        (CA_KEY, ca_key.serialize_der().into()),
        (TOKEN_KEYS, token_key.serialize_der().into()),
    ];
    if with_sealing_key {
        files.push((SEALING_KEYS, keeper::block_of(&seal::Key::generate()?)));
    }
    Ok(files)
}

fn install(folder: &Path, files: &[(KeyFile, SecretBytes)]) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(parent(folder))?;
    let mut draft = tempfile::Builder::new()
        .prefix(".keys-draft")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent(folder))?;
    for (file, contents) in files {
        let text = Secret::from(to_pem(file.label, contents.expose()));
        write_private(draft.path().join(file.name), text.expose().as_bytes())?;
    }
    // This fails if the folder holds anything, so of two racing creators only one succeeds.
    fs::rename(&draft, folder)?;
    draft.disable_cleanup(true);
    sync_name(folder)
}

pub(crate) fn open(folder: &Path) -> Result<Authority, FolderError> {
    let ca_key = CA_KEY.load(folder, |blocks| {
        KeyPair::try_from(only(blocks)?).map_err(|_| "it is not a valid private key")
    })?;
    Ok(Authority {
        ca: CA_CERTIFICATE.load(folder, |blocks| Ca::new(only(blocks)?, ca_key))?,
        token_keys: TOKEN_KEYS.load(folder, token::Keys::new)?,
        folder: folder.into(),
    })
}

impl KeyFile {
    /// Hands `parse` the contents of the file's blocks, of which there is at least one.
    fn load<T>(
        &self,
        folder: &Path,
        parse: impl FnOnce(&[SecretBytes]) -> Result<T, &'static str>,
    ) -> Result<T, FolderError> {
        self.load_from(folder.join(self.name), parse)
    }

    /// As [`load`](Self::load), for a file of this kind that has any name.
    pub(crate) fn load_from<T>(
        &self,
        file: PathBuf,
        parse: impl FnOnce(&[SecretBytes]) -> Result<T, &'static str>,
    ) -> Result<T, FolderError> {
        let text = Secret::from(read_small(&file).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => FolderError::Missing(file.clone()),
            _ => FolderError::Io { path: file.clone(), cause },
        })?);
        let parsed = self.blocks(text.expose()).and_then(|blocks| parse(&blocks));
        parsed.map_err(|reason| FolderError::Damaged { file, reason })
    }

    fn blocks(&self, text: &[u8]) -> Result<Vec<SecretBytes>, &'static str> {
        let blocks = pem::parse_many(text).unwrap_or_default();
        // The parser passes over a broken block, and a key must not go missing that quietly.
        let boundaries = text.split(|byte| *byte == b'\n').filter(|line| line.contains(&b'-'));
        if blocks.is_empty() || boundaries.count() != 2 * blocks.len() {
            return Err("it does not consist of whole PEM blocks");
        }
        if blocks.iter().any(|block| block.tag() != self.label) {
            return Err("it holds a PEM block of the wrong kind");
        }
        Ok(blocks.into_iter().map(|block| block.into_contents().into()).collect())
    }
}

/// A path that a person gave may lead to anything, and what is cut off here is not whole PEM.
fn read_small(file: &Path) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    File::open(file)?.take(1 << 20).read_to_end(&mut text)?;
    Ok(text)
}

fn only(blocks: &[SecretBytes]) -> Result<&[u8], &'static str> {
    match blocks {
        [block] => Ok(block.expose()),
        _ => Err("it holds more than one PEM block"),
    }
}

pub(crate) fn to_pem(label: &str, contents: &[u8]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&Pem::new(label, contents), config)
}
