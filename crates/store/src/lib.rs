//! A revisioned key-value log with transactions and a barrier. Internal to Bulkhead.
//!
//! [`Store`] is the whole interface, and promises nothing that etcd cannot. A reader takes a
//! snapshot with [`Store::range`] and follows it with [`Store::watch`]; a writer describes what it
//! saw and what it wants in a [`Txn`]. [`Embedded`] keeps the log in a local SQLite file, and
//! [`Etcd`] in an [`etcd`] cluster.

mod embedded;
mod entry;
mod error;
pub mod etcd;
mod range;
mod shifted;
mod span;
mod txn;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;

pub use embedded::{Embedded, Engine, Events, LeaseState, OpenError, Options, Refusal, Usage};
pub use entry::{Change, Commit, Entry, Revision};
pub use error::Error;
pub use etcd::Etcd;
pub use range::{Page, Range};
pub use shifted::Shifted;
pub use span::Span;
pub use txn::{Outcome, Txn};

/// Commits in the order of their revisions. It never skips one: it ends with an error instead.
pub type Watch = BoxStream<'static, Result<Commit, Error>>;

/// What an operator keeps an eye on. A store leaves out what it cannot tell.
#[derive(Clone, Copy, Debug, Default)]
pub struct Vitals {
    /// The size of the database. In etcd, that is one member's, with all its tenants.
    pub bytes: Option<u64>,
    /// The time since history was last compacted, or since this process began to look.
    pub compaction_age: Option<Duration>,
}

/// A key-value store in which every transaction that changes something gets a higher revision.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Reads one page of a snapshot. [`Page::next`] asks for the rest, at the same revision.
    async fn range(&self, range: Range) -> Result<Page, Error>;

    /// Applies all of a transaction or none of it, and answers once the result is durable.
    ///
    /// After [`Error::Storage`] or [`Error::Unknown`] the outcome is unknown, as it is if the
    /// future is dropped. After any other error nothing was written.
    async fn commit(&self, txn: Txn) -> Result<Outcome, Error>;

    /// Follows the keys under `prefix`, from the first revision past `after`.
    ///
    /// Progress elsewhere in the store arrives as a commit without changes, so the stream reaches
    /// every revision that [`Store::barrier`] returns. That `after` has been compacted may be
    /// the stream's first item.
    async fn watch(&self, prefix: Bytes, after: Revision) -> Result<Watch, Error>;

    /// A revision that covers every write acknowledged so far.
    async fn barrier(&self) -> Result<Revision, Error>;

    /// How the store is doing.
    async fn vitals(&self) -> Vitals {
        Vitals::default()
    }

    /// Finishes the writes already submitted and lets go of the storage. Watches and later calls
    /// get [`Error::Closed`]. Closing twice does no harm.
    async fn close(&self) -> Result<(), Error>;
}
