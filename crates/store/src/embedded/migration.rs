//! Bringing a database in an earlier format up to the present one.
//!
//! The original is first copied to `format-N.db`, which is what an operator goes back to. The steps
//! then work on a draft, which takes the original's place only once it has been found sound. So a
//! failure or a crash leaves the store either as it was or wholly migrated.

#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;

use rusqlite::Connection;

use super::folder::Folder;
use super::{OpenError, file};

/// Turns a database in one format into one in the next.
pub(super) type Step = fn(&Connection) -> rusqlite::Result<()>;

/// The first takes format 1 to format 2, and so on. A released step is never changed or removed,
/// and `schema.sql` must describe what the last one leaves.
pub(super) const STEPS: &[Step] = &[];

/// The format that `steps` lead to.
pub(super) const fn last_format(steps: &[Step]) -> u32 {
    steps.len() as u32 + 1
}

/// Migrates the folder's database, which is in the format `from` and is not open.
pub(super) fn run(folder: &Folder, from: u32, steps: &[Step]) -> Result<(), OpenError> {
    let (file, to) = (folder.database(), last_format(steps));
    let failed = |cause| OpenError::Migration { file: file.clone(), from, to, cause };
    let copy = folder.keep_copy(from, fold).map_err(failed)?;
    let migrate = |draft: &Path| {
        std::fs::copy(&copy, draft)?;
        let db = apply(draft, &steps[from as usize - 1..], to).map_err(io::Error::other)?;
        let log = file::verify(db, folder).map_err(io::Error::other)?;
        log.close().map_err(io::Error::other)?;
        // The original's write-ahead log must be gone for good, or it would be played over the draft.
        fold(&file)?;
        folder.sync()
    };
    folder.install(migrate).map_err(failed)?;
    tracing::warn!(
        "migrated the store from format {from} to {to}; {} is the store as it was, to go back to \
         or to delete",
        copy.display()
    );
    Ok(())
}

fn apply(draft: &Path, steps: &[Step], to: u32) -> rusqlite::Result<Connection> {
    let (db, _) = file::connect(draft, false)?;
    steps.iter().try_for_each(|step| step(&db))?;
    db.pragma_update(None, "user_version", to)?;
    Ok(db)
}

/// Leaves a whole database in the one file.
fn fold(database: &Path) -> io::Result<()> {
    let fold = || {
        let (db, _) = file::connect(database, false)?;
        // Closing does this too, but does not tell if it fails.
        db.pragma(None, "wal_checkpoint", "TRUNCATE", |_| Ok(()))?;
        db.close().map_err(|(_, error)| error)
    };
    fold().map_err(io::Error::other)
}
