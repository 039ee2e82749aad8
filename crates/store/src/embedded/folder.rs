//! The store's folder: its lock, the names in it, and the mark of what was acknowledged.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Seek};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{self, Path, PathBuf};

use super::OpenError;
use crate::Revision;

const DATABASE: &str = "store.db";
const WAL: &str = "store.db-wal";
const MARK: &str = "acknowledged";
const DRAFT: &str = "draft.db";
const DRAFT_WAL: &str = "draft.db-wal";

/// Any one of these files shows that there was a store, so that a lost one is never replaced by an
/// empty one.
pub(super) fn holds_store(folder: &Path) -> bool {
    [DATABASE, WAL, MARK].iter().any(|name| folder.join(name).symlink_metadata().is_ok())
}

/// A folder that no other process can lock while this value lives.
pub(super) struct Folder {
    path: PathBuf,
    /// The kernel drops the lock with the process, and the descriptor closes on exec.
    handle: File,
}

impl Folder {
    pub(super) fn lock(path: &Path) -> Result<Self, OpenError> {
        let failed = OpenError::io(path);
        // SQLite would take a relative path that starts with "file:" for a URI.
        let path = path::absolute(path).map_err(&failed)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&path).map_err(&failed)?;
        let handle = File::open(&path).map_err(&failed)?;
        match handle.try_lock() {
            Ok(()) => Ok(Self { path, handle }),
            Err(TryLockError::WouldBlock) => Err(OpenError::InUse { folder: path }),
            Err(TryLockError::Error(error)) => Err(failed(error)),
        }
    }

    pub(super) fn holds_store(&self) -> bool {
        holds_store(&self.path)
    }

    pub(super) fn database(&self) -> PathBuf {
        self.path.join(DATABASE)
    }

    pub(super) fn has_wal(&self) -> bool {
        self.path.join(WAL).exists()
    }

    /// Has `fill` write a database under another name, which it takes only once it is whole.
    pub(super) fn install(&self, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        self.install_as(&self.database(), fill)
    }

    /// Copies the database, which is in this `format`, to a synced file of its own. `fold` takes
    /// the copy's write-ahead log into it.
    pub(super) fn keep_copy(
        &self,
        format: u32,
        fold: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<PathBuf> {
        let kept = self.path.join(format!("format-{format}.db"));
        self.install_as(&kept, |draft| {
            let copy = |from, to: &Path| {
                io::copy(&mut File::open(self.path.join(from))?, &mut open_private(to)?)
            };
            copy(DATABASE, draft)?;
            if self.has_wal() {
                copy(WAL, &self.path.join(DRAFT_WAL))?;
            }
            fold(draft)
        })?;
        Ok(kept)
    }

    fn install_as(
        &self,
        name: &Path,
        fill: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<()> {
        self.handle.set_permissions(Permissions::from_mode(0o700))?;
        self.discard_draft()?;
        let draft = self.path.join(DRAFT);
        // SQLite gives the write-ahead log the mode of the database.
        let file = open_private(&draft)?;
        let named =
            fill(&draft).and_then(|()| file.sync_all()).and_then(|()| fs::rename(draft, name));
        // A draft that has filled the disk must not keep the earlier release from running.
        named.inspect_err(|_| drop(self.discard_draft()))?;
        self.sync()?;
        self.path.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())
    }

    fn discard_draft(&self) -> io::Result<()> {
        for leftover in [DRAFT, DRAFT_WAL] {
            match fs::remove_file(self.path.join(leftover)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Makes the folder's names as they are now outlast a loss of power.
    pub(super) fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    /// A copy of the database that has no name, and so goes when it is closed.
    pub(super) fn copy_database(&self) -> io::Result<File> {
        let path = self.path.join(DRAFT);
        let mut copy = open_private(&path)?;
        fs::remove_file(path)?;
        copy.set_len(0)?;
        io::copy(&mut File::open(self.database())?, &mut copy)?;
        copy.rewind()?;
        Ok(copy)
    }

    /// The revision in the [`Mark`], if there is a legible one.
    pub(super) fn acknowledged(&self) -> Option<Revision> {
        let bytes = fs::read(self.path.join(MARK)).ok()?;
        let revision = Revision(u64::from_be_bytes(*bytes.first_chunk()?));
        bytes.starts_with(&Mark::encode(revision)).then_some(revision)
    }

    pub(super) fn open_mark(&self) -> Result<Mark, OpenError> {
        let path = self.path.join(MARK);
        open_private(&path).map(Mark).map_err(OpenError::io(&path))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // A child between fork and exec shares the descriptor, so closing it may not be enough.
        let _ = self.handle.unlock();
    }
}

/// A revision that the database is known to have reached.
///
/// SQLite takes a write-ahead log that is cut short, corrupt or missing for one that was never
/// finished, and silently goes back in time. The mark exposes that. It is written after each sync
/// and never synced itself, so it may trail the database but cannot lead it.
pub(super) struct Mark(File);

impl Mark {
    pub(super) fn advance(&self, revision: Revision) {
        if let Err(error) = self.0.write_all_at(&Self::encode(revision), 0) {
            tracing::warn!(%error, "the store cannot record its last acknowledged revision");
        }
    }

    fn encode(revision: Revision) -> Vec<u8> {
        let revision = revision.0.to_be_bytes();
        [&revision[..], &crc32fast::hash(&revision).to_be_bytes()].concat()
    }
}

fn open_private(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}
