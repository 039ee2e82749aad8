//! Creating the database file, and proving an existing one sound before anything is written to it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::OpenError;
use super::folder::Folder;
use super::log::Log;
use super::migration::{self, Step};
use crate::Error;

const FORMAT_VERSION: u32 = migration::last_format(migration::STEPS);
const APPLICATION_ID: u32 = u32::from_be_bytes(*b"BLKH");
/// Fits a few typical objects, without making a lone commit write much more than it must.
pub(super) const PAGE_BYTES: u64 = 8192;

/// Exclusive locking keeps the write-ahead log's index in memory, so reading changes no file.
const SETTINGS: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    PRAGMA cell_size_check = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -1024;
    PRAGMA journal_size_limit = 16777216;";

/// Opens the folder's database, creating it if the folder never had one, and taking it through those
/// of `steps` that it has not had.
pub(super) fn open(folder: &Folder, steps: &[Step]) -> Result<Log, OpenError> {
    let path = folder.database();
    if !folder.holds_store() {
        let create = |draft: &Path| create(draft).map_err(io::Error::other);
        folder.install(create).map_err(OpenError::io(&path))?;
    }
    let (has_wal, supported) = (folder.has_wal(), migration::last_format(steps));
    check_header(&path, has_wal, supported)?;

    let refusal = |error| match error {
        Error::Damaged(reason) => OpenError::damaged(&path, reason),
        Error::Storage(cause) => OpenError::io(&path)(io::Error::other(cause)),
        other => OpenError::damaged(&path, other.to_string()),
    };
    let (db, version) = connect(&path, has_wal).map_err(Error::from).map_err(refusal)?;
    // The write-ahead log may hold a newer header than the file does.
    check_version(&path, version, supported)?;
    if version < supported {
        drop(db);
        migration::run(folder, version, steps)?;
        return open(folder, steps);
    }
    verify(db, folder).map_err(refusal)
}

/// Checks that a database is sound, and has every write that the folder's store has acknowledged.
pub(super) fn verify(db: Connection, folder: &Folder) -> Result<Log, Error> {
    let log = Log::verify(db)?;
    if let Some(acknowledged) = folder.acknowledged().filter(|mark| *mark > log.newest()) {
        let newest = log.newest();
        let reason = format!("it ends at revision {newest}, but {acknowledged} was acknowledged");
        return Err(Error::Damaged(reason));
    }
    Ok(log)
}

fn create(path: &Path) -> rusqlite::Result<()> {
    let db = Connection::open(path)?;
    // A draft needs neither a journal nor syncs: it is synced whole, or thrown away.
    db.execute_batch(&format!(
        "PRAGMA locking_mode = EXCLUSIVE;
         PRAGMA page_size = {PAGE_BYTES};
         PRAGMA journal_mode = OFF;
         PRAGMA synchronous = OFF;
         PRAGMA auto_vacuum = INCREMENTAL;
         PRAGMA application_id = {APPLICATION_ID};
         PRAGMA user_version = {FORMAT_VERSION};
         {schema}
         PRAGMA journal_mode = WAL;",
        schema = include_str!("schema.sql"),
    ))?;
    db.close().map_err(|(_, error)| error)
}

/// Returns the connection and the format version.
pub(super) fn connect(path: &Path, has_wal: bool) -> rusqlite::Result<(Connection, u32)> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags)?;
    // On a refusal, closing must neither fold in a log that was there nor leave one that was not.
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_wal)?;
    db.execute_batch(SETTINGS)?;
    let version = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    Ok((db, version))
}

/// Reads the header without SQLite, which would start afresh on an empty file, deleting its
/// write-ahead log, and would roll back another program's journal.
fn check_header(path: &Path, has_wal: bool, supported: u32) -> Result<(), OpenError> {
    let mut header = [0; 100];
    let read = File::open(path).and_then(|mut file| {
        file.read_exact(&mut header)?;
        Ok(file.metadata()?.len())
    });
    let length = read.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => OpenError::damaged(path, "it is missing"),
        io::ErrorKind::UnexpectedEof => OpenError::damaged(path, "it has been cut short"),
        _ => OpenError::io(path)(error),
    })?;
    if !header.starts_with(b"SQLite format 3\0") {
        return Err(OpenError::damaged(path, "it does not begin as a database does"));
    }
    // The offsets are those of https://sqlite.org/fileformat.html#the_database_header.
    let field = |offset: usize| u32::from_be_bytes(header.as_chunks().0[offset / 4]);
    if field(68) != APPLICATION_ID {
        return Err(OpenError::Foreign { file: path.into() });
    }
    check_version(path, field(60), supported)?;
    if header[18..20] != [2, 2] {
        return Err(OpenError::damaged(path, "it is not in write-ahead mode"));
    }
    // An interrupted checkpoint leaves the length behind the header, and the log makes up for it.
    let expected = u64::from(field(28)) * PAGE_BYTES;
    if !has_wal && length < expected {
        let reason = format!("it has been cut short, to {length} of {expected} bytes");
        return Err(OpenError::damaged(path, reason));
    }
    Ok(())
}

fn check_version(path: &Path, found: u32, supported: u32) -> Result<(), OpenError> {
    match found {
        0 => Err(OpenError::damaged(path, "it has no format version")),
        _ if found <= supported => Ok(()),
        _ => Err(OpenError::Newer { file: path.into(), found, supported }),
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            // Our statements are fixed, so a missing table or a mistyped column is damage too.
            None
            | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) => {
                Self::Damaged(error.to_string().escape_debug().to_string())
            }
            Some(_) => Self::Storage(error.to_string()),
        }
    }
}
