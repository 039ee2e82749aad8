//! Turns a layer's archive into a folder that overlayfs can stack.

mod compression;
mod room;
mod tree;

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use super::digest::{Digest, Verifier};
pub(super) use room::Room;
use tree::Tree;
pub(crate) use tree::is_opaque;

/// The most that may stand between two files. The tar reader holds it all in memory.
const HEADER_LIMIT: u64 = 1 << 20;

/// Fills the empty `folder`, which may be used only if this succeeds.
pub(super) fn unpack(
    blob: File,
    diff_id: &Digest,
    folder: &Path,
    mut room: Room,
) -> io::Result<()> {
    let allowance = Cell::new(HEADER_LIMIT);
    let mut archive = tar::Archive::new(Metered {
        source: compression::decompress(BufReader::with_capacity(64 << 10, blob))?,
        verifier: diff_id.verifier(),
        allowance: &allowance,
    });
    let tree = Tree::open(folder)?;
    for entry in archive.entries()? {
        let mut entry = entry?;
        room.take_entry(&entry.path()?, entry.size())?;
        allowance.set(entry.size().saturating_add(HEADER_LIMIT));
        tree.add(&mut entry).map_err(|error| {
            let path = entry.path_bytes();
            io::Error::new(error.kind(), format!("{:?}: {error}", String::from_utf8_lossy(&path)))
        })?;
        io::copy(&mut entry, &mut io::sink())?;
        allowance.set(HEADER_LIMIT);
    }
    // The padding after the last entry counts towards the digest.
    let mut rest = archive.into_inner();
    io::copy(&mut rest, &mut io::sink())?;
    rest.verifier.finish().map_err(io::Error::other)
}

/// Hashes the archive as it is read, and ends it when it overdraws its allowance.
struct Metered<'a> {
    source: Box<dyn Read>,
    verifier: Verifier,
    allowance: &'a Cell<u64>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.verifier.update(&buffer[..count]);
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header is larger than 1 MiB"))?);
        Ok(count)
    }
}
