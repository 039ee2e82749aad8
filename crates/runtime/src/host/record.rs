//! Files and folders that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::if_present;
use super::tree::remove_tree;

/// Replaces a JSON record.
pub(crate) fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(&serde_json::to_vec(value)?)?;
    draft.as_file().sync_data()?;
    draft.persist(path)?;
    File::open(folder)?.sync_all()
}

/// Reads a JSON record, if there is one.
pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let damaged = |error| io::Error::other(format!("{} is damaged: {error}", path.display()));
    let bytes = if_present(fs::read(path))?;
    bytes.map(|bytes| serde_json::from_slice(&bytes).map_err(damaged)).transpose()
}

/// A folder that is being filled. It is removed unless it is published.
pub(crate) struct Draft(PathBuf);

impl Draft {
    pub(crate) fn new(parent: &Path) -> io::Result<Self> {
        Ok(Self(tempfile::tempdir_in(parent)?.keep()))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// Gives the finished folder its name. If an equal one got there first, that one stays.
    pub(crate) fn publish(self, path: &Path) -> io::Result<()> {
        match fs::rename(&self.0, path) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
            result => result,
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // What stays is cleared away at the next start.
        let _ = remove_tree(&self.0);
    }
}
