//! Transactions that take effect once, and whose outcome is found out if the answer is lost.
//!
//! Each attempt holds only while the fence has not been put since it was sent, and leaves a receipt
//! in the head. When its answer is lost, putting the fence voids it unless it has happened, and the
//! head's history then tells which.

use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep, timeout};

use super::layout::Layout;
use super::proto::{
    Answer, Compare, CompareResult, DeleteRangeRequest, Operand, Operation, PutRequest,
    RangeRequest, TxnRequest, TxnResponse, WatchAction, WatchCreateRequest, WatchRequest,
};
use super::{Failure, Inner, NO_SPACE, signed, unsigned};
use crate::{Error, Outcome, Revision, Txn};

/// A leader that dies takes proposals with it, and etcd would wait seven seconds for them.
const FIRST_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a write is tried for, and how long its outcome is sought.
const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(100);

impl Inner {
    pub(super) async fn commit(&self, txn: &Txn) -> Result<Outcome, Error> {
        let give_up = Instant::now() + PATIENCE;
        let mut client = &self.client.with_timeout(FIRST_TIMEOUT);
        loop {
            let (sent_at, receipt) = (self.seen.load(Ordering::Relaxed), Layout::new_receipt());
            let failure = match client.call(self.request(txn, sent_at, &receipt)).await {
                Ok(response) => {
                    let revision = unsigned(self.note(response.header.as_ref()));
                    match response.succeeded {
                        true if txn.writes.is_empty() => {
                            return Ok(Outcome::Committed(self.head().await?.revision));
                        }
                        true => return Ok(self.committed(revision)),
                        false if was_fenced(&response, sent_at) => continue,
                        false => return Ok(Outcome::Conflict),
                    }
                }
                Err(failure) => failure,
            };
            // etcd can report a lack of space for the very write that it has just made.
            let is_lost = matches!(failure, Failure::Unknown(_));
            if (is_lost || failure.says(NO_SPACE))
                && let Some(revision) = self.find_out(is_lost, sent_at, &receipt).await?
            {
                return Ok(self.committed(revision));
            }
            if !is_lost || Instant::now() >= give_up {
                return Err(self.error(failure));
            }
            client = &self.client;
        }
    }

    fn committed(&self, revision: Revision) -> Outcome {
        self.barrier.raise(revision);
        Outcome::Committed(revision)
    }

    fn request(&self, txn: &Txn, sent_at: i64, receipt: &Bytes) -> TxnRequest {
        let fence = self.layout.meta("fence");
        let unfenced =
            Compare::new(fence.clone(), CompareResult::Less, Operand::ModRevision(sent_at + 1));
        let unchanged = txn.comparisons.iter().map(|seen| {
            // To etcd an absent key was modified at 0, and no key at 1.
            let modified = seen.modified.map_or(0, |revision| signed(revision).max(1));
            let key = self.layout.stored(&seen.key);
            Compare::new(key, CompareResult::Equal, Operand::ModRevision(modified))
        });
        let writes = txn.writes.iter().map(|write| {
            let key = self.layout.stored(&write.key);
            match write.value.clone() {
                Some(value) => Operation::Put(PutRequest::new(key, value)),
                None => Operation::DeleteRange(DeleteRangeRequest { key, ..Default::default() }),
            }
        });
        let head = (!txn.writes.is_empty())
            .then(|| Operation::Put(PutRequest::new(self.layout.head(), receipt.clone())));
        TxnRequest {
            compare: unchanged.chain([unfenced]).collect(),
            success: writes.chain(head).map(Into::into).collect(),
            failure: vec![Operation::Range(RangeRequest::key(fence)).into()],
        }
    }

    /// The revision at which an attempt took effect, or `None` if it has not and never will.
    async fn find_out(
        &self,
        is_lost: bool,
        sent_at: i64,
        receipt: &Bytes,
    ) -> Result<Option<Revision>, Error> {
        let mut trouble = Error::Unavailable("it gave no answer".into());
        let search = async {
            loop {
                match self.search(is_lost, sent_at, receipt).await {
                    Ok(found) => return Some(found),
                    Err(error) => trouble = error,
                }
                if !matches!(trouble, Error::Unavailable(_)) {
                    return None;
                }
                sleep(PAUSE).await;
            }
        };
        let found = timeout(PATIENCE, search).await.ok().flatten();
        found.ok_or_else(|| Error::Unknown(trouble.to_string()))
    }

    async fn search(
        &self,
        is_lost: bool,
        sent_at: i64,
        receipt: &Bytes,
    ) -> Result<Option<Revision>, Error> {
        let failed = |failure| self.error(failure);
        if is_lost {
            let fence = PutRequest::new(self.layout.meta("fence"), "");
            let client = self.client.with_timeout(FIRST_TIMEOUT);
            self.note(client.call_repeatably(fence).await.map_err(failed)?.header.as_ref());
        }
        let last = signed(self.head().await?.revision);
        if last <= sent_at {
            return Ok(None);
        }
        let key = self.layout.head();
        let create = WatchCreateRequest { key, start_revision: sent_at + 1, ..Default::default() };
        let request = WatchRequest::from(WatchAction::Create(create));
        let (_open, mut responses) = self.client.stream(request).await.map_err(failed)?;
        while let Ok(Some(response)) = responses.message().await {
            if response.compact_revision > 0 {
                let oldest = unsigned(response.compact_revision);
                return Err(Error::Compacted { requested: unsigned(sent_at), oldest });
            }
            if response.canceled {
                break;
            }
            for head in response.events.into_iter().filter_map(|event| event.kv) {
                if head.value == receipt {
                    return Ok(Some(unsigned(head.mod_revision)));
                }
                if head.mod_revision >= last {
                    return Ok(None);
                }
            }
        }
        Err(Error::Unavailable("it ended a watch".into()))
    }
}

/// Whether a transaction that failed says nothing of its own comparisons.
fn was_fenced(response: &TxnResponse, sent_at: i64) -> bool {
    response.responses.iter().any(|answer| match &answer.response {
        Some(Answer::Range(found)) => found.kvs.iter().any(|fence| fence.mod_revision > sent_at),
        _ => false,
    })
}
