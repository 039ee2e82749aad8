//! Linearizable reads of the head, each shared by all who were waiting when it began.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{Mutex, watch};

use super::proto::RangeRequest;
use super::{Client, Inner};
use crate::{Error, Revision};

/// Every request waits for this read, so a member that hangs is soon given up on.
const TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Barrier {
    client: Client,
    /// How many reads have begun.
    begun: AtomicU64,
    /// The last read that ended, with its number. Whoever holds the lock makes the next.
    last: Mutex<(u64, Result<Head, Error>)>,
    /// The highest revision that the head is known to have had.
    pub(super) highest: watch::Sender<Revision>,
}

#[derive(Clone, Copy)]
pub(super) struct Head {
    /// Of the store's last write.
    pub(super) revision: Revision,
    /// etcd's own revision when this was read.
    pub(super) read_at: i64,
}

impl Barrier {
    pub(super) fn new(client: &Client) -> Self {
        Self {
            client: client.with_timeout(TIMEOUT),
            begun: AtomicU64::default(),
            last: Mutex::new((0, Err(Error::Closed))),
            highest: watch::Sender::default(),
        }
    }

    pub(super) fn raise(&self, revision: Revision) {
        self.highest.send_if_modified(|highest| {
            std::mem::replace(highest, revision.max(*highest)) < revision
        });
    }
}

impl Inner {
    /// The head, as it was at some moment after this call began.
    pub(super) async fn head(&self) -> Result<Head, Error> {
        let too_early = self.barrier.begun.load(Ordering::SeqCst);
        let mut last = self.barrier.last.lock().await;
        if last.0 <= too_early {
            let number = self.barrier.begun.fetch_add(1, Ordering::SeqCst) + 1;
            *last = (number, self.read_head().await);
        }
        last.1.clone()
    }

    async fn read_head(&self) -> Result<Head, Error> {
        let known = *self.barrier.highest.borrow();
        let response = self.barrier.client.call(RangeRequest::key(self.layout.head())).await;
        let response = response.map_err(|failure| self.error(failure))?;
        let revision = self.layout.revision_of(response.kvs.first())?;
        if revision < known {
            return Err(Error::Refused(format!(
                "the store under {} has gone back from revision {known} to {revision}; if etcd \
                 was restored on purpose, start every server again",
                self.layout
            )));
        }
        self.barrier.raise(revision);
        Ok(Head { revision, read_at: self.note(response.header.as_ref()) })
    }
}
