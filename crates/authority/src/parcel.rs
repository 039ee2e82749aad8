//! The key folder in one value, so that a backup is enough to replace a lost machine.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use crate::folder::{self, FILES, SEALING_KEYS};
use crate::{Authority, FolderError, Secret, SecretBytes, write_private};

/// The files of a key folder, by name. It is as secret as they are.
#[derive(Clone)]
pub struct Parcel(BTreeMap<&'static str, Secret<String>>);

impl Authority {
    /// Reads the folder as it is now. That fails if the files are no longer this authority's.
    pub fn parcel(&self) -> Result<Parcel, FolderError> {
        if folder::open(&self.folder)?.ca_pem() != self.ca_pem() {
            let reason = "it has been replaced since the server started";
            return Err(FolderError::Damaged { file: self.folder.clone(), reason });
        }
        let mut files = BTreeMap::new();
        for name in FILES {
            let path = self.folder.join(name);
            match fs::read_to_string(&path) {
                Ok(text) => drop(files.insert(name, text.into())),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(FolderError::Io { path, cause }),
            }
        }
        Ok(Parcel(files))
    }
}

impl Parcel {
    /// A JSON object of the files' texts.
    pub fn to_bytes(&self) -> SecretBytes {
        let files = BTreeMap::from_iter(self.0.iter().map(|(name, text)| (name, text.expose())));
        serde_json::to_vec(&files).expect("its keys are strings").into()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote. No name in it chooses a path.
    pub fn read(bytes: &SecretBytes) -> Option<Self> {
        let mut files: BTreeMap<String, String> = serde_json::from_slice(bytes.expose()).ok()?;
        let known = FILES.into_iter().filter_map(|name| Some((name, files.remove(name)?.into())));
        Some(Self(known.collect()))
    }

    /// Without the sealing key, for a folder that has the right one already.
    #[must_use]
    pub fn without_sealing_key(mut self) -> Self {
        self.0.remove(SEALING_KEYS.name);
        self
    }

    /// Writes the files into `folder`. Any that it has with other contents are copied to `aside`.
    pub fn unpack(&self, folder: &Path, aside: &Path) -> Result<(), FolderError> {
        let put = |folder: &Path, name, contents: &[u8]| {
            let path = folder.join(name);
            let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
            let written = made.and_then(|()| write_private(&path, contents));
            written.map_err(|cause| FolderError::Io { path, cause })
        };
        for (&name, text) in &self.0 {
            let (path, contents) = (folder.join(name), text.expose().as_bytes());
            match fs::read(&path).map(Secret::from) {
                Ok(old) if old.expose() == contents => continue,
                Ok(old) => put(aside, name, old.expose())?,
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(FolderError::Io { path, cause }),
            }
            put(folder, name, contents)?;
        }
        Ok(())
    }
}
