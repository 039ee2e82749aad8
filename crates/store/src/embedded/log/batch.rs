//! Transactions that share a sync, and how to take them back if it fails.

use std::mem;
use std::time::Duration;

use bytes::Bytes;

use super::{Log, Record};
use crate::embedded::index::Head;
use crate::embedded::leases::Lease;
use crate::embedded::row::Row;
use crate::{Error, Revision};

/// What is in memory but not yet durable.
#[derive(Default)]
pub(super) struct Batch {
    /// Of the transactions that are complete.
    records: Vec<Record>,
    /// Of the present transaction.
    rows: Vec<Row>,
    undo: Vec<Undo>,
    /// The bytes in use, once someone has asked.
    pub(super) used: Option<u64>,
}

enum Undo {
    Key(Bytes, Option<Head>),
    Lease(i64, Option<Lease>),
}

impl Log {
    /// Makes all that `work` writes durable with one sync. On an error none of it is kept.
    pub(in crate::embedded) fn batch(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<Vec<Record>, Error> {
        let durable = self.newest;
        let result = self.execute("BEGIN").and_then(|()| work(self));
        let result = result.and_then(|()| self.execute("COMMIT"));
        let Batch { records, undo, .. } = mem::take(&mut self.batch);
        if result.is_err() {
            // This fails if SQLite has rolled back by itself.
            let _ = self.execute("ROLLBACK");
            self.newest = durable;
            for step in undo.into_iter().rev() {
                match step {
                    Undo::Key(key, head) => self.index.pop(&key, head),
                    Undo::Lease(id, lease) => drop(self.leases.set(id, lease)),
                }
            }
        }
        result.map(|()| records)
    }

    /// The revision at which the present transaction sees its own writes.
    pub(in crate::embedded) fn present(&self) -> Revision {
        if self.batch.rows.is_empty() { self.newest } else { self.newest.next() }
    }

    /// Sets a key, or with no `value` deletes it, in the present transaction.
    pub(in crate::embedded) fn write(
        &mut self,
        key: Bytes,
        value: Option<Bytes>,
        lease: i64,
    ) -> Result<(), Error> {
        let (revision, old) = (self.newest.next(), self.index.head(&key));
        let (created, version) = match (&value, old) {
            (Some(_), Some(old)) => (old.created, old.version + 1),
            (Some(_), None) => (revision, 1),
            (None, Some(_)) => (Revision(0), 0),
            (None, None) => return Ok(()),
        };
        let sequence = self.batch.rows.last().map_or(0, |last| last.sequence + 1);
        let row = Row { revision, sequence, key, created, version, lease, value };
        self.index.push(&row, row.insert(&self.db)?);
        self.batch.undo.push(Undo::Key(row.key.clone(), old));
        self.batch.used = self.batch.used.map(|used| used + row.size() as u64);
        self.batch.rows.push(row);
        Ok(())
    }

    /// Ends the present transaction, which takes a revision if it changed a key.
    pub(in crate::embedded) fn seal(&mut self) -> Revision {
        if !self.batch.rows.is_empty() {
            self.newest = self.newest.next();
            self.batch.records.push(Record::new(self.newest, mem::take(&mut self.batch.rows)));
        }
        self.newest
    }

    pub(in crate::embedded) fn grant(&mut self, id: i64, time: Duration) -> Result<(), Error> {
        let seconds = time.as_secs().cast_signed();
        let insert = "INSERT INTO lease VALUES (?, ?, ?)";
        self.db.prepare_cached(insert)?.execute([id, seconds, !(id ^ seconds)])?;
        self.set_lease(id, Some(Lease::starting_now(time)));
        Ok(())
    }

    /// Ends a lease and deletes its keys, as a transaction of its own.
    pub(in crate::embedded) fn revoke(&mut self, id: i64) -> Result<Revision, Error> {
        for key in Vec::from_iter(self.index.leased(id).map(Bytes::copy_from_slice)) {
            self.write(key, None, 0)?;
        }
        self.db.prepare_cached("DELETE FROM lease WHERE id = ?")?.execute([id])?;
        self.set_lease(id, None);
        Ok(self.seal())
    }

    fn set_lease(&mut self, id: i64, lease: Option<Lease>) {
        self.batch.undo.push(Undo::Lease(id, self.leases.set(id, lease)));
    }

    fn execute(&self, statement: &str) -> Result<(), Error> {
        self.db.prepare_cached(statement)?.execute([])?;
        Ok(())
    }
}
