//! Who may do what.
//!
//! Users and roles are one [`document`] in a reserved key, so all gates share them and a change is
//! one transaction. A [`policy`] is that document made ready to decide. [`password`] checks logins
//! and tokens, and [`recent`] remembers who called while authentication was off.

mod document;
mod password;
mod policy;
mod recent;

use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::Message;
use store::etcd::proto::{
    Answer, Compare, CompareResult, KeyValue, Operand, Operation, PutRequest, RangeRequest,
    ResponseHeader, TxnRequest, TxnResponse,
};
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

pub(crate) use self::document::Document;
pub(crate) use self::password::{Token, Verifier};
pub(crate) use self::policy::{Denial, Need, Policy};
pub(crate) use self::recent::{Client, Recent};
use crate::backend::Backend;
use crate::reserved::POLICY;
use crate::status::{Fault, Result};

/// How long an open stream may go by what another gate may have changed since.
pub(crate) const RECHECK: Duration = Duration::from_secs(1);
/// Long enough for etcd to elect a leader.
const PATIENCE: Duration = Duration::from_secs(15);

/// This gate's copy of the policy.
pub(crate) struct Access {
    backend: Arc<dyn Backend>,
    known: watch::Sender<Known>,
    /// Held for the one read that all who wait behind it can share.
    reading: Mutex<()>,
    pub(crate) recent: Recent,
}

/// The policy, as the store last confirmed it.
#[derive(Clone)]
pub(crate) struct Known {
    pub(crate) policy: Arc<Policy>,
    /// Of the confirmation.
    pub(crate) header: ResponseHeader,
    /// Every change that was acknowledged before this is included.
    asked: Instant,
    /// When the key was written, or 0 if it is absent.
    modified: i64,
}

impl Access {
    pub(crate) async fn load(backend: Arc<dyn Backend>) -> Result<Self> {
        let (policy, header) = Default::default();
        let known =
            watch::Sender::new(Known { policy, header, asked: Instant::now(), modified: 0 });
        let access = Self { backend, known, reading: Mutex::default(), recent: Recent::default() };
        access.read().await?;
        Ok(access)
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.known.borrow().policy.document.enabled
    }

    /// It may be out of date, so it is not for deciding.
    pub(crate) fn last_seen(&self) -> Arc<Policy> {
        Arc::clone(&self.known.borrow().policy)
    }

    /// Tells of each change that this gate learns of.
    pub(crate) fn changes(&self) -> watch::Receiver<Known> {
        self.known.subscribe()
    }

    /// Includes every change acknowledged so far, by any gate.
    pub(crate) async fn current(&self) -> Result<Known> {
        self.as_of(i64::MAX).await
    }

    /// Includes every change up to `revision`, and every one that is older than [`RECHECK`].
    pub(crate) async fn as_of(&self, revision: i64) -> Result<Known> {
        let known = self.known.borrow().clone();
        if !self.backend.is_shared()
            || (known.header.revision >= revision && known.asked.elapsed() < RECHECK)
        {
            return Ok(known);
        }
        // Boxed, or every call's future would have room for it.
        Box::pin(self.confirm()).await
    }

    /// Asks the store. Without its answer nothing is allowed.
    pub(crate) async fn confirm(&self) -> Result<Known> {
        let arrived = Instant::now();
        let shared_read = async {
            let _alone = self.reading.lock().await;
            if self.known.borrow().asked <= arrived {
                self.read().await?;
            }
            Ok(self.known.borrow().clone())
        };
        timeout(PATIENCE, shared_read).await.map_err(|_| Fault::Timeout)?
    }

    /// Stores what `edit` makes of the present policy, starting again if another gate is quicker.
    ///
    /// Run it to its end: only then does a gate that has its store to itself know of the change.
    pub(crate) async fn change(&self, edit: impl Fn(&Known) -> Result<Document>) -> Result<Known> {
        loop {
            let known = self.confirm().await?;
            let mut document = edit(&known)?;
            if document == known.policy.document {
                return Ok(known);
            }
            document.revision += 1;
            let put = Operation::Put(PutRequest::new(POLICY, document.encode_to_vec()));
            let txn = TxnRequest { success: vec![put.into()], ..known.if_unchanged() };
            if self.backend.own_txn(txn).await?.succeeded {
                return self.confirm().await;
            }
        }
    }

    async fn read(&self) -> Result<()> {
        let mut known = Known { asked: Instant::now(), ..self.known.borrow().clone() };
        let get = Operation::Range(RangeRequest::key(POLICY));
        let txn = TxnRequest { failure: vec![get.into()], ..known.if_unchanged() };
        let TxnResponse { header, succeeded, mut responses } = self.backend.own_txn(txn).await?;
        known.header = header.unwrap_or_default();
        if let Some(Answer::Range(mut found)) = responses.pop().and_then(|step| step.response) {
            self.adopt(&mut known, found.kvs.pop())?;
        }
        self.known.send_if_modified(|held| {
            *held = known;
            !succeeded
        });
        Ok(())
    }

    fn adopt(&self, known: &mut Known, stored: Option<KeyValue>) -> Result<()> {
        let Some(stored) = stored else {
            // Taking this for a new store would turn authentication off.
            tracing::error!(
                "the users and roles were deleted behind the gate; it goes by its copy, and the \
                 next change to them stores that again"
            );
            known.modified = 0;
            return Ok(());
        };
        let policy = Policy::new(Document::read(&stored.value)?);
        if policy.document.enabled && !known.policy.document.enabled {
            for warning in self.recent.forecast(&policy) {
                tracing::warn!("authentication is now on: {warning}");
            }
            self.recent.clear();
        }
        (known.policy, known.modified) = (Arc::new(policy), stored.mod_revision);
        Ok(())
    }
}

impl Known {
    fn if_unchanged(&self) -> TxnRequest {
        let same = Compare::new(POLICY, CompareResult::Equal, Operand::ModRevision(self.modified));
        TxnRequest { compare: vec![same], ..TxnRequest::default() }
    }
}
