//! The store in a local SQLite file.
//!
//! [`folder`] locks the folder, and [`file`] creates the database or proves it sound, after a
//! [`migration`] if it is in an earlier format. From then on one thread, the [`writer`], owns it:
//! it commits to the [`log`] in groups, reads pages of it for snapshots and for a [`watch`] that is
//! behind, and runs [`compaction`] in between. It finds keys through an [`index`] in memory, and
//! ends [`leases`] on time. [`plain`] turns the calls of [`Store`] into work on the log, and
//! [`engine`] does so for those of etcd.

mod compaction;
mod engine;
mod file;
mod folder;
mod index;
mod leases;
mod log;
mod migration;
mod open_error;
mod plain;
mod row;
mod watch;
mod writer;

use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

pub use self::engine::{Engine, Events, LeaseState, Refusal, Usage};
use self::folder::Folder;
pub use self::open_error::OpenError;
use self::writer::{Handle, Request, Writer};
use crate::{Error, Outcome, Page, Range, Revision, Store, Txn, Vitals, Watch};

/// How much history an [`Embedded`] store keeps.
#[derive(Clone, Debug)]
pub struct Options {
    /// A revision is compacted once it is between one and two times this old.
    pub history_age: Duration,
    /// It is compacted sooner if this many have followed it, so a burst cannot fill the disk.
    pub history_revisions: u64,
    /// How many commits wait in memory for a slow watcher before it must read them from the file.
    pub watch_buffer: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            history_age: Duration::from_secs(5 * 60),
            history_revisions: 100_000,
            watch_buffer: 1024,
        }
    }
}

impl Options {
    /// For an owner that compacts through the [`Engine`].
    pub fn keeping_history() -> Self {
        Self { history_age: Duration::MAX, history_revisions: u64::MAX, ..Self::default() }
    }
}

/// A [`Store`] that has a folder to itself. Dropping it closes it.
pub struct Embedded {
    writer: Handle,
    thread: Option<JoinHandle<()>>,
}

impl Embedded {
    /// Opens the store in `folder`, making both if there is none. Blocks while it checks the file.
    ///
    /// One in an earlier format is copied and then migrated. A store that is refused is left
    /// exactly as it was found.
    pub fn open(folder: impl AsRef<Path>, options: Options) -> Result<Self, OpenError> {
        Self::open_through(folder.as_ref(), options, migration::STEPS)
    }

    fn open_through(
        path: &Path,
        options: Options,
        steps: &[migration::Step],
    ) -> Result<Self, OpenError> {
        let folder = Folder::lock(path)?;
        let log = file::open(&folder, steps)?;
        let mark = folder.open_mark()?;
        let (writer, handle) = Writer::new(log, mark, folder, &options);
        let thread = thread::Builder::new().name("store".into()).spawn(|| writer.run());
        Ok(Self { writer: handle, thread: Some(thread.map_err(OpenError::io(path))?) })
    }

    /// Whether `folder` has held a store, sound or not.
    pub fn exists(folder: impl AsRef<Path>) -> bool {
        folder::holds_store(folder.as_ref())
    }

    /// The same store, in etcd's terms.
    pub fn engine(&self) -> Engine {
        Engine(self.writer.clone())
    }
}

#[async_trait]
impl Store for Embedded {
    async fn range(&self, range: Range) -> Result<Page, Error> {
        self.writer.read(|log| plain::range(log, range)).await
    }

    async fn commit(&self, txn: Txn) -> Result<Outcome, Error> {
        txn.validate()?;
        self.writer.write(|log| plain::commit(log, txn)).await
    }

    async fn watch(&self, prefix: Bytes, after: Revision) -> Result<Watch, Error> {
        watch::start(self.writer.clone(), prefix, after).await
    }

    async fn barrier(&self) -> Result<Revision, Error> {
        self.writer.newest()
    }

    async fn vitals(&self) -> Vitals {
        self.writer.read(|log| log.vitals()).await.unwrap_or_default()
    }

    async fn close(&self) -> Result<(), Error> {
        match self.writer.ask(Request::Close).await {
            Err(Error::Closed) => Ok(()),
            result => result,
        }
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        drop(self.writer.send(Request::Close));
        // Waiting here means that the folder can be opened again straight away.
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the store's writer panicked");
        }
    }
}
