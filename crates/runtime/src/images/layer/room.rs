//! How much of the disk one layer may take. A small archive can unpack to any size.

use std::io;
use std::path::{Path, PathBuf};

/// What a file, link or folder counts for besides its contents, so that their number is capped too.
const ENTRY_BYTES: u64 = 4096;

pub(crate) struct Room {
    left: u64,
    /// Why there is no more.
    refusal: String,
    last_path: PathBuf,
}

impl Room {
    /// At most `max_bytes`, and never the last tenth of the space that is free.
    pub(crate) fn in_folder(folder: &Path, max_bytes: u64) -> io::Result<Self> {
        let disk = rustix::fs::statvfs(folder)?;
        let spare = disk.f_bavail.saturating_mul(disk.f_frsize) / 10 * 9;
        let refusal = if spare < max_bytes {
            format!("it takes more than the {spare} bytes that the node's disk can spare")
        } else {
            format!("it takes more than the {max_bytes} bytes that this node allows a layer")
        };
        Ok(Self { left: spare.min(max_bytes), refusal, last_path: PathBuf::new() })
    }

    pub(crate) fn take(&mut self, bytes: u64) -> io::Result<()> {
        let left = self.left.checked_sub(bytes);
        self.left = left.ok_or_else(|| io::Error::other(self.refusal.clone()))?;
        Ok(())
    }

    /// The folders on its way count too, unless the entry before it was in them.
    pub(super) fn take_entry(&mut self, path: &Path, size: u64) -> io::Result<()> {
        let known = path.iter().zip(&self.last_path).take_while(|(new, old)| new == old).count();
        let made = (path.iter().count() - known).max(1) as u64;
        path.clone_into(&mut self.last_path);
        self.take(size.saturating_add(made * ENTRY_BYTES))
    }
}
