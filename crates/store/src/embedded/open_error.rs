//! Why a store is refused.

use std::io;
use std::path::{Path, PathBuf};

/// The store was not opened, and nothing that it holds was changed.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// Another process has the folder.
    #[error("the store in {folder} is in use by another process; stop it, or use another folder")]
    InUse {
        /// The store's folder.
        folder: PathBuf,
    },
    /// A later release wrote the file.
    #[error(
        "{file} has format version {found}, and this release of Bulkhead reads up to {supported}; \
         run a newer release (the file was left untouched)"
    )]
    Newer {
        /// The database.
        file: PathBuf,
        /// Its format version.
        found: u32,
        /// The newest that this build knows.
        supported: u32,
    },
    /// The file is in an earlier format, and could not be brought to the present one.
    #[error(
        "cannot migrate {file} from format {from} to {to}: {cause}; make room for three \
         more of it, or go back to the earlier release (no data was lost)"
    )]
    Migration {
        /// The database.
        file: PathBuf,
        /// Its format version.
        from: u32,
        /// This build's.
        to: u32,
        /// What went wrong.
        cause: io::Error,
    },
    /// The file is some other program's database.
    #[error("{file} is not a Bulkhead store; move it away, or use another folder")]
    Foreign {
        /// The database.
        file: PathBuf,
    },
    /// The file does not hold what was written to it.
    #[error(
        "{file} is damaged: {reason}; restore its whole folder from a backup \
         (nothing was changed)"
    )]
    Damaged {
        /// The database.
        file: PathBuf,
        /// What gave the damage away.
        reason: String,
    },
    /// The operating system refused.
    #[error("cannot open the store at {path}: {cause}; check its permissions and free space")]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

impl OpenError {
    pub(super) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }

    pub(super) fn damaged(file: &Path, reason: impl Into<String>) -> Self {
        Self::Damaged { file: file.into(), reason: reason.into() }
    }
}
