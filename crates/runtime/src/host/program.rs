//! Private copies of programs, for shims and for the image that holds the running binary.

use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::boot_id;
use super::layout::Layout;
use super::mount::Detached;
use crate::images::Digest;

/// An executable file.
pub(crate) struct Program {
    file: File,
    identity: Digest,
}

impl Program {
    /// Leads to this process's program even after an upgrade has replaced the file.
    pub(crate) const RUNNING: &str = "/proc/self/exe";

    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let about = file.metadata()?;
        let version = (about.dev(), about.ino(), about.len(), about.mtime(), about.mtime_nsec());
        // No copy is used after a reboot, so none has to be synced.
        let identity = Digest::of(format!("{version:?} {}", boot_id()?));
        Ok(Self { file, identity })
    }

    /// Changes with the file, without the cost of reading it.
    pub(crate) fn identity(&self) -> &Digest {
        &self.identity
    }

    /// The path of its copy in the data folder, which has no debugging information.
    pub(crate) fn install(&self, layout: &Layout) -> io::Result<PathBuf> {
        let path = layout.programs().join(self.identity.hex());
        if !path.exists() {
            let mut draft = NamedTempFile::new_in(layout.incoming())?;
            let length = loaded_length(&self.file).unwrap_or(u64::MAX);
            io::copy(&mut (&self.file).take(length), draft.as_file_mut())?;
            draft.as_file().set_permissions(Permissions::from_mode(0o555))?;
            match draft.into_temp_path().persist_noclobber(&path) {
                Err(refusal) if refusal.error.kind() == io::ErrorKind::AlreadyExists => {}
                result => result?,
            }
        }
        Ok(path)
    }
}

/// Opens a file through a read-only mount that is attached nowhere, so nothing can remount it.
///
/// A container can reach the program that started it by `/proc/self/exe`, and must not be able to
/// write to it. Unlike a sealed copy in memory, this shares its pages with the file.
pub(crate) fn seal(path: &Path) -> io::Result<File> {
    let mount = Detached::copy_of(path)?;
    mount.change(libc::MOUNT_ATTR_RDONLY, libc::MOUNT_ATTR_NOEXEC, None)?;
    mount.open()
}

/// Where the last segment of a 64-bit little-endian ELF file ends. Symbols come after it.
fn loaded_length(file: &File) -> Option<u64> {
    let number = |offset, size| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes[..size], offset).ok().map(|()| u64::from_le_bytes(bytes))
    };
    if number(0, 6)? != u64::from_le_bytes(*b"\x7fELF\x02\x01\0\0") {
        return None;
    }
    let (table, entry_size, entries) = (number(32, 8)?, number(54, 2)?, number(56, 2)?);
    (0..entries).map(|index| table + index * entry_size).try_fold(0, |end: u64, entry| {
        let (offset, size) = (number(entry + 8, 8)?, number(entry + 32, 8)?);
        Some(end.max(offset + size))
    })
}
