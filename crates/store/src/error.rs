//! Why a call on an open store can fail.

use crate::Revision;

/// A failed call. Only [`Error::Storage`] and [`Error::Unavailable`] are worth retrying.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The history asked for is gone. Take a new snapshot.
    #[error("revision {requested} has been compacted; history starts at {oldest}")]
    Compacted {
        /// The revision in the call, or the one that a watch had reached.
        requested: Revision,
        /// The oldest revision that can still be read, or watched from.
        oldest: Revision,
    },
    /// The revision asked for does not exist yet.
    #[error("revision {requested} is ahead of the store, which is at {newest}")]
    Future {
        /// The revision in the call.
        requested: Revision,
        /// The store's own.
        newest: Revision,
    },
    /// The transaction is malformed, and nothing was written.
    #[error("the store refused a transaction: {0}")]
    Invalid(String),
    /// The disk is full or failing. The store carries on once that is mended.
    #[error("the store cannot use its disk: {0}; check the disk's free space and health")]
    Storage(String),
    /// What was read is not what was written.
    #[error("the store is damaged: {0}; restore it from a backup")]
    Damaged(String),
    /// etcd cannot be reached, or has no majority. Nothing was written.
    #[error("etcd is unavailable: {0}")]
    Unavailable(String),
    /// A write was sent, and etcd was lost before anyone could tell what became of it.
    #[error("the write may or may not take effect, since {0}")]
    Unknown(String),
    /// The transaction is beyond etcd's limits. Nothing was written.
    #[error("the write is too large for etcd: {0}; raise its --max-request-bytes or --max-txn-ops")]
    TooLarge(String),
    /// etcd says no, or holds something that it should not, until someone steps in.
    #[error("cannot use etcd: {0}")]
    Refused(String),
    /// The store has shut down.
    #[error("the store is closed")]
    Closed,
}
