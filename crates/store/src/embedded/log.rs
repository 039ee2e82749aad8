//! The history of every key, in SQL. This file reads it, [`batch`] adds to it, and [`space`] takes
//! from it.

mod batch;
mod space;

use std::time::{Duration, Instant};

use rusqlite::Connection;

use self::batch::Batch;
use super::index::Index;
use super::leases::{Lease, Leases};
use super::row::{Row, RowId, select_rows};
use crate::{Error, Revision, Span};

/// Reads share a thread with writes, so one that can stop does so at about this many bytes.
pub(super) const READ_BYTES: usize = 1 << 20;

/// A database that has been found sound.
pub(super) struct Log {
    db: Connection,
    index: Index,
    leases: Leases,
    newest: Revision,
    compacted: Revision,
    /// At first, when it was opened.
    compacted_at: Instant,
    batch: Batch,
}

/// All that one transaction changed.
#[derive(Clone)]
pub(super) struct Record {
    pub(super) revision: Revision,
    pub(super) rows: Vec<Row>,
    /// What each row replaced, once [`Log::with_previous`] has looked.
    pub(super) previous: Vec<Option<Row>>,
}

impl Log {
    /// Checks the structure of the file and every row in it, without writing.
    pub(super) fn verify(db: Connection) -> Result<Self, Error> {
        let verdict: String = db.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        if verdict != "ok" {
            let finding = verdict.lines().last().unwrap_or_default().escape_debug();
            return Err(Error::Damaged(format!("its structure is broken ({finding})")));
        }
        let compacted = db.query_one("SELECT revision FROM compaction", [], |row| row.get(0))?;
        let (mut index, mut newest) = (Index::default(), Revision::FIRST.max(compacted));
        let with_id = |row: &rusqlite::Row<'_>| Ok::<_, Error>((Row::read(row)?, Row::id(row)?));
        for row in db.prepare(select_rows!("FROM log ORDER BY id"))?.query_and_then([], with_id)? {
            let (row, id) = row?;
            newest = newest.max(row.revision);
            index.push(&row, id);
        }
        let mut leases = Leases::default();
        let pair = |row: &rusqlite::Row<'_>| Ok((row.get(0)?, row.get::<_, i64>(1)?));
        for lease in db.prepare("SELECT id, seconds FROM lease")?.query_map([], pair)? {
            let (id, seconds) = lease?;
            leases.set(id, Some(Lease::starting_now(Duration::from_secs(seconds.cast_unsigned()))));
        }
        Ok(Self {
            db,
            index,
            leases,
            newest,
            compacted,
            compacted_at: Instant::now(),
            batch: Batch::default(),
        })
    }

    /// Within a batch, this counts the transactions before the present one.
    pub(super) fn newest(&self) -> Revision {
        self.newest
    }

    pub(super) fn compacted(&self) -> Revision {
        self.compacted
    }

    pub(super) fn index(&self) -> &Index {
        &self.index
    }

    pub(super) fn leases(&self) -> &Leases {
        &self.leases
    }

    /// Gives a lease its whole time again. Nothing is written, since opening does that too.
    pub(super) fn renew(&mut self, id: i64, lease: Lease) {
        self.leases.set(id, Some(Lease::starting_now(lease.granted)));
    }

    pub(super) fn row(&self, id: RowId) -> Result<Row, Error> {
        let mut query = self.db.prepare_cached(select_rows!("FROM log WHERE id = ?"))?;
        let row = query.query_and_then([id], Row::read)?.next();
        row.unwrap_or_else(|| Err(Error::Damaged(format!("row {id} is missing"))))
    }

    /// Some of the records that follow `after`, each one whole. None means that there are no more.
    pub(super) fn records_after(&self, after: Revision) -> Result<Vec<Record>, Error> {
        let mut query = self.db.prepare_cached(select_rows!(
            "FROM log WHERE revision > ? ORDER BY revision, sequence"
        ))?;
        let mut records = Vec::<Record>::new();
        let mut bytes = 0;
        for row in query.query_and_then([after], Row::read)? {
            let row = row?;
            let size = row.size() + size_of::<Row>();
            match records.last_mut() {
                Some(last) if last.revision == row.revision => last.rows.push(row),
                _ if bytes > READ_BYTES => break,
                _ => records.push(Record::new(row.revision, vec![row])),
            }
            bytes += size;
        }
        Ok(records)
    }

    /// Adds the rows that a record replaced, unless they are compacted.
    pub(super) fn with_previous(&self, record: Record) -> Result<Record, Error> {
        let before = Revision(record.revision.0 - 1);
        let previous = record.rows.iter().map(|row| {
            let found = self.index.find(&Span::key(&row.key), before).next();
            found.filter(|_| before >= self.compacted).map(|found| self.row(found.row)).transpose()
        });
        Ok(Record { previous: previous.collect::<Result<_, _>>()?, ..record })
    }

    pub(super) fn readable(&self, requested: Revision) -> Result<Revision, Error> {
        if requested < self.compacted {
            Err(Error::Compacted { requested, oldest: self.compacted })
        } else if requested > self.newest {
            Err(Error::Future { requested, newest: self.newest })
        } else {
            Ok(requested)
        }
    }
}

impl Record {
    fn new(revision: Revision, rows: Vec<Row>) -> Self {
        Self { revision, rows, previous: Vec::new() }
    }
}
