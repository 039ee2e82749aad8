//! Forgetting history, and giving its space back.

use std::collections::HashSet;
use std::time::Instant;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;

use super::Log;
use crate::embedded::file::PAGE_BYTES;
use crate::{Error, Revision, Usage, Vitals};

impl Log {
    /// Forgets what no read at `through` or later can see.
    pub(in crate::embedded) fn compact(&mut self, through: Revision) -> Result<(), Error> {
        let db = self.db.transaction()?;
        // The last compaction left the deletions of its own revision, for watches that start there.
        let changed = db
            .prepare_cached("SELECT key FROM log WHERE revision BETWEEN ? AND ?")?
            .query_map([self.compacted, through], |row| row.get(0))?
            .collect::<Result<HashSet<Vec<u8>>, _>>()?;
        let mut rows: Vec<_> =
            changed.iter().flat_map(|key| self.index.obsolete(key, through)).collect();
        // In this order each page is visited once.
        rows.sort_unstable();
        let mut delete = db.prepare_cached("DELETE FROM log WHERE id = ?")?;
        rows.into_iter().try_for_each(|row| delete.execute([row]).map(drop))?;
        drop(delete);
        db.execute("UPDATE compaction SET revision = ?1, inverse = ~?1", [through])?;
        db.commit()?;
        changed.iter().for_each(|key| self.index.trim(key, through));
        (self.compacted, self.compacted_at) = (through, Instant::now());
        Ok(())
    }

    /// Gives some free pages back to the file system, and says whether any are left.
    pub(in crate::embedded) fn shrink(&mut self) -> Result<bool, Error> {
        // The pragma frees one page for each row that is read from it.
        self.db.pragma(None, "incremental_vacuum", 512, |_| Ok(()))?;
        Ok(self.bytes("PRAGMA freelist_count")? > 0)
    }

    pub(in crate::embedded) fn usage(&self) -> Result<Usage, Error> {
        let file_bytes = self.bytes("PRAGMA page_count")?;
        let used_bytes = file_bytes.saturating_sub(self.bytes("PRAGMA freelist_count")?);
        Ok(Usage { revision: self.newest, file_bytes, used_bytes })
    }

    pub(in crate::embedded) fn vitals(&self) -> Result<Vitals, Error> {
        let bytes = Some(self.usage()?.file_bytes);
        Ok(Vitals { bytes, compaction_age: Some(self.compacted_at.elapsed()) })
    }

    /// Whether fewer than `quota` bytes are in use. A batch asks SQLite once, and then adds up.
    pub(in crate::embedded) fn is_within(&mut self, quota: u64) -> Result<bool, Error> {
        let used = match self.batch.used {
            Some(used) => used,
            None => self.usage()?.used_bytes,
        };
        Ok(*self.batch.used.insert(used) < quota)
    }

    /// Folds the write-ahead log into the file and empties it.
    pub(in crate::embedded) fn checkpoint(&mut self) -> Result<(), Error> {
        Ok(self.db.pragma(None, "wal_checkpoint", "TRUNCATE", |_| Ok(()))?)
    }

    /// Leaves the whole store in the one file.
    pub(in crate::embedded) fn close(mut self) -> Result<(), Error> {
        self.checkpoint()?;
        self.db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        self.db.close().map_err(|(_, error)| error.into())
    }

    fn bytes(&self, count_pages: &str) -> Result<u64, Error> {
        let pages: u32 = self.db.prepare_cached(count_pages)?.query_one([], |row| row.get(0))?;
        Ok(u64::from(pages) * PAGE_BYTES)
    }
}
