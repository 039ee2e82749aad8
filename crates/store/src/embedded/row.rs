//! One row of the log, and the checksum that guards it.

use bytes::Bytes;
use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use rusqlite::{Connection, ToSql, params};

use crate::etcd::proto::KeyValue;
use crate::{Change, Entry, Error, Revision};

/// Prefixes the rest of a query with the columns that [`Row::read`] expects.
macro_rules! select_rows {
    ($rest:literal) => {
        concat!(
            "SELECT revision, sequence, key, created, version, lease, value, checksum, id ",
            $rest
        )
    };
}
pub(super) use select_rows;

/// Where a row is in the table. Later rows have greater ids.
pub(super) type RowId = i64;

/// A change to one key. `schema.sql` describes the columns.
#[derive(Clone)]
pub(super) struct Row {
    pub(super) revision: Revision,
    pub(super) sequence: u32,
    pub(super) key: Bytes,
    pub(super) created: Revision,
    pub(super) version: u64,
    pub(super) lease: i64,
    pub(super) value: Option<Bytes>,
}

impl Row {
    /// Every read comes through here, so damage is reported rather than served.
    pub(super) fn read(columns: &rusqlite::Row<'_>) -> Result<Self, Error> {
        let row = Self {
            revision: columns.get(0)?,
            sequence: columns.get(1)?,
            key: columns.get::<_, Vec<u8>>(2)?.into(),
            created: columns.get(3)?,
            version: columns.get::<_, i64>(4)?.cast_unsigned(),
            lease: columns.get(5)?,
            value: columns.get::<_, Option<Vec<u8>>>(6)?.map(Bytes::from),
        };
        if row.checksum() != columns.get::<_, u32>(7)? {
            let (key, revision) = (row.key.escape_ascii(), row.revision);
            return Err(Error::Damaged(format!("{key} at revision {revision} fails its checksum")));
        }
        Ok(row)
    }

    pub(super) fn id(columns: &rusqlite::Row<'_>) -> Result<RowId, Error> {
        Ok(columns.get(8)?)
    }

    pub(super) fn insert(&self, db: &Connection) -> Result<RowId, Error> {
        db.prepare_cached(
            "INSERT INTO log (revision, sequence, key, created, version, lease, value, checksum)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        )?
        .execute(params![
            self.revision,
            self.sequence,
            &self.key[..],
            self.created,
            self.version.cast_signed(),
            self.lease,
            self.value.as_deref(),
            self.checksum(),
        ])?;
        Ok(db.last_insert_rowid())
    }

    pub(super) fn size(&self) -> usize {
        self.key.len() + self.value.as_ref().map_or(0, Bytes::len)
    }

    /// `None` for a deletion.
    pub(super) fn into_entry(self) -> Option<Entry> {
        let Self { key, created, revision: modified, version, .. } = self;
        Some(Entry { key, value: self.value?, created, modified, version })
    }

    pub(super) fn into_change(self) -> Change {
        let key = self.key.clone();
        self.into_entry().map_or(Change::Delete(key), Change::Put)
    }

    /// A deletion has only its key and its revision.
    pub(super) fn into_key_value(self) -> KeyValue {
        KeyValue {
            key: self.key,
            create_revision: self.created.0.cast_signed(),
            mod_revision: self.revision.0.cast_signed(),
            version: self.version.cast_signed(),
            value: self.value.unwrap_or_default(),
            lease: self.lease,
        }
    }

    fn checksum(&self) -> u32 {
        let numbers = [
            self.revision.0,
            self.sequence.into(),
            self.created.0,
            self.version,
            self.lease.cast_unsigned(),
            self.key.len() as u64,
            self.value.is_some().into(),
        ];
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(numbers.map(u64::to_be_bytes).as_flattened());
        hasher.update(&self.key);
        hasher.update(self.value.as_deref().unwrap_or_default());
        hasher.finalize()
    }
}

impl ToSql for Revision {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        slot.assign_int(self.0.cast_signed())
    }
}

impl FromSql for Revision {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(|revision| Self(revision.cast_unsigned()))
    }
}
