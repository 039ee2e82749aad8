//! Which gate does the upkeep: the one whose lease holds a reserved key.

use std::sync::Arc;
use std::time::{Duration, Instant};

use store::etcd::proto::*;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::backend::Backend;
use crate::reserved::LEADER;
use crate::status::Result;
use crate::{Shared, new_lease_id};

/// How long upkeep stops when its gate dies without a word.
const TERM: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_secs(1);

/// This gate's right to do the upkeep.
pub(super) struct Mandate(watch::Receiver<Standing>);

#[derive(Clone, Copy)]
enum Standing {
    /// There can be no other gate.
    Alone,
    LeadsUntil(Instant),
    /// Another gate leads, or may.
    Follows,
    Vacant,
}

impl Mandate {
    /// Stands for election now, and again and again until the gate stops.
    pub(super) async fn seek(gate: &Arc<Shared>) -> Self {
        if !gate.backend.is_shared() {
            return Self(watch::channel(Standing::Alone).1);
        }
        let mut candidate = Candidate { backend: Arc::clone(&gate.backend), lease: new_lease_id() };
        let (standing, mandate) = watch::channel(candidate.stand().await);
        let stopping = gate.stopping.clone();
        gate.tasks.spawn(async move {
            let campaign = async {
                loop {
                    sleep(PAUSE).await;
                    standing.send_replace(candidate.stand().await);
                }
            };
            let _: Option<()> = stopping.run_until_cancelled(campaign).await;
            candidate.resign().await;
        });
        Self(mandate)
    }

    /// Nobody can be elected while the store is `full`, so then a vacancy is everyone's job.
    pub(super) fn holds(&self, full: bool) -> bool {
        match *self.0.borrow() {
            Standing::Alone => true,
            Standing::LeadsUntil(end) => Instant::now() < end,
            Standing::Follows => false,
            Standing::Vacant => full,
        }
    }
}

struct Candidate {
    backend: Arc<dyn Backend>,
    lease: i64,
}

impl Candidate {
    async fn stand(&mut self) -> Standing {
        timeout(TERM, self.campaign()).await.ok().and_then(Result::ok).unwrap_or(Standing::Follows)
    }

    async fn campaign(&mut self) -> Result<Standing> {
        let leads = Standing::LeadsUntil(Instant::now() + TERM);
        let Answer::Range(held) =
            self.backend.execute(Operation::Range(RangeRequest::key(LEADER))).await?
        else {
            return Ok(Standing::Follows);
        };
        let won = match held.kvs.first() {
            Some(key) if key.lease == self.lease => {
                self.backend.renew(LeaseKeepAliveRequest { id: self.lease }).await?.ttl > 0
            }
            Some(_) => false,
            None => match self.claim().await {
                Ok(won) => won,
                Err(_) => return Ok(Standing::Vacant),
            },
        };
        Ok(if won { leads } else { Standing::Follows })
    }

    async fn claim(&mut self) -> Result<bool> {
        self.lease = new_lease_id();
        let ttl = TERM.as_secs().cast_signed();
        self.backend.grant(LeaseGrantRequest { id: self.lease, ttl }).await?;
        let vacant = Compare::new(LEADER, CompareResult::Equal, Operand::Version(0));
        let put = Operation::Put(PutRequest { lease: self.lease, ..PutRequest::new(LEADER, "") });
        let txn =
            TxnRequest { compare: vec![vacant], success: vec![put.into()], failure: Vec::new() };
        Ok(self.backend.own_txn(txn).await?.succeeded)
    }

    /// If this fails, the lease runs out.
    async fn resign(&self) {
        let _ = self.backend.revoke(LeaseRevokeRequest { id: self.lease }).await;
    }
}
