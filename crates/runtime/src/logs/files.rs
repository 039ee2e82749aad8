//! The files of one log: `path`, then `path.1`, `path.2` and so on into the past.
//!
//! Rotation locks their folder, so that a reader never sees them half renamed.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::host::if_present;

pub(crate) fn append(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o640).custom_flags(libc::O_NOFOLLOW).open(path)
}

/// Oldest first.
pub(super) fn open_all(path: &Path) -> io::Result<Vec<File>> {
    let folder = folder(path)?;
    folder.lock_shared()?;
    existing(path).iter().rev().map(File::open).collect()
}

/// Ages every file, keeping `max_files` with the new one that it returns.
pub(super) fn rotate(path: &Path, max_files: u32) -> io::Result<File> {
    let _locked = set_aside(path, max_files)?;
    append(path)
}

/// Ages every file, to leave room for a new one. Readers wait until the result is dropped.
pub(crate) fn set_aside(path: &Path, max_files: u32) -> io::Result<File> {
    let folder = folder(path)?;
    folder.lock()?;
    for (age, file) in existing(path).iter().enumerate().rev() {
        if age + 1 < max_files as usize {
            fs::rename(file, aged(path, age + 1))?;
        } else {
            fs::remove_file(file)?;
        }
    }
    Ok(folder)
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    existing(path).iter().rev().try_for_each(|file| if_present(fs::remove_file(file)).map(drop))
}

/// Newest first.
fn existing(path: &Path) -> Vec<PathBuf> {
    (0..).map(|age| aged(path, age)).take_while(|file| file.exists()).collect()
}

fn aged(path: &Path, age: usize) -> PathBuf {
    if age == 0 { path.to_owned() } else { path.with_added_extension(age.to_string()) }
}

fn folder(path: &Path) -> io::Result<File> {
    File::open(path.parent().ok_or(io::ErrorKind::NotFound)?)
}
