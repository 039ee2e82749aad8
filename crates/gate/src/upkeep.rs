//! What the gate does unasked: it compacts on a [`schedule`], defragments, and brings a full store
//! back. Where gates share a store, the winner of an [`election`] does it for all.

mod election;
mod schedule;

use std::sync::Arc;
use std::time::{Duration, Instant};

use store::etcd::proto::{AlarmAction, AlarmRequest, AlarmType, CompactionRequest, StatusResponse};
use tokio::time::sleep;

use self::election::Mandate;
use self::schedule::Schedule;
use crate::backend::is_full;
use crate::status::{Fault, Result};
use crate::{Retention, Shared};

const ROUND: Duration = Duration::from_millis(500);
/// How often a full store is tried again even though nothing has been deleted.
const RECOVERY_RETRY: Duration = Duration::from_secs(10);
/// Defragmenting stops a member, so the next time is this many times as far off as it took.
const DEFRAGMENT_REST: u32 = 100;
/// The same for a full store, which is in more of a hurry.
const RECOVERY_REST: u32 = 4;

pub(crate) async fn start(gate: &Arc<Shared>, retention: Retention, defragment_bytes: Option<u64>) {
    let now = Instant::now();
    let upkeep = Upkeep {
        gate: Arc::clone(gate),
        mandate: Mandate::seek(gate).await,
        schedule: Schedule::new(retention),
        defragment_bytes,
        next_defragmentation: now,
        next_recovery: now,
        last_recovery: None,
    };
    gate.tasks.spawn(gate.stopping.clone().run_until_cancelled_owned(upkeep.run()));
}

struct Upkeep {
    gate: Arc<Shared>,
    mandate: Mandate,
    schedule: Schedule,
    defragment_bytes: Option<u64>,
    next_defragmentation: Instant,
    next_recovery: Instant,
    /// The revision at which it was tried, and when.
    last_recovery: Option<(i64, Instant)>,
}

impl Upkeep {
    async fn run(mut self) {
        let mut last_failure = None;
        loop {
            let failure = self.round().await.err().map(|status| status.message().to_owned());
            if let Some(message) = &failure {
                self.gate.metrics.upkeep_failures.inc();
                if failure != last_failure {
                    tracing::error!("upkeep failed, and will be tried again: {message}");
                }
            }
            last_failure = failure;
            sleep(ROUND).await;
        }
    }

    async fn round(&mut self) -> Result<()> {
        let newest = self.gate.access.confirm().await?.header.revision;
        let due = self.schedule.due(Instant::now(), newest);
        let members = self.gate.backend.members().await;
        let full = self.observe(&members);
        if !self.mandate.holds(full) {
            return Ok(());
        }
        if full {
            return self.recover(newest).await;
        }
        if let Some(revision) = due {
            self.compact(revision, false).await?;
        }
        let started = Instant::now();
        if let Some(least) = self.defragment_bytes.filter(|_| started >= self.next_defragmentation)
        {
            let wasteful = |free, size| free >= least && free >= size / 2;
            if self.defragment(members, false, wasteful).await? {
                self.next_defragmentation = Instant::now() + started.elapsed() * DEFRAGMENT_REST;
            }
        }
        Ok(())
    }

    /// Updates the metrics, and says whether the store is full.
    fn observe(&self, members: &[(usize, StatusResponse)]) -> bool {
        let metrics = &self.gate.metrics;
        metrics.file_bytes.set(members.iter().map(|(_, it)| it.db_size).max().unwrap_or(0));
        let full = members.iter().any(|(_, status)| is_full(status));
        if metrics.full.set(full.into()) == 0 && full {
            tracing::error!(
                "the store is past its quota and refuses puts; delete keys, or raise \
                 --quota-backend-bytes, and it recovers by itself"
            );
        }
        full
    }

    /// Deleted values take space until they are compacted, so this gives up all history. If that
    /// was not enough, the next put raises the alarm again.
    async fn recover(&mut self, newest: i64) -> Result<()> {
        let started = Instant::now();
        let changed = self.last_recovery.is_none_or(|(revision, _)| revision != newest);
        let overdue = self.last_recovery.is_some_and(|(_, when)| started - when > RECOVERY_RETRY);
        if started < self.next_recovery || !(changed || overdue) {
            return Ok(());
        }
        if self.schedule.is_on() {
            self.compact(newest, true).await?;
        }
        // Just after a compaction, etcd does not yet count all that it freed.
        let worthwhile = |free, size| changed || free >= size / 10;
        let backend = &self.gate.backend;
        self.defragment(backend.members().await, true, worthwhile).await?;
        let list = AlarmRequest { alarm: AlarmType::NoSpace.into(), ..AlarmRequest::default() };
        for raised in backend.alarm(list.clone()).await?.alarms {
            let (action, member_id) = (AlarmAction::Deactivate.into(), raised.member_id);
            backend.alarm(AlarmRequest { action, member_id, ..list.clone() }).await?;
        }
        self.last_recovery = Some((newest, started));
        self.next_recovery = Instant::now() + started.elapsed() * RECOVERY_REST;
        Ok(())
    }

    async fn compact(&mut self, revision: i64, physical: bool) -> Result<()> {
        match self.gate.backend.compact(CompactionRequest { revision, physical }).await {
            Ok(_) => {
                self.gate.metrics.compactions.inc();
                tracing::info!("compacted the history before revision {revision}");
            }
            // A client got there first.
            Err(status) if Fault::Compacted.is(&status) => {}
            Err(status) => return Err(status),
        }
        self.schedule.done(revision);
        Ok(())
    }

    /// Takes the members that `pick` chooses by free and total bytes in turn. Says if there were any.
    async fn defragment(
        &self,
        members: Vec<(usize, StatusResponse)>,
        full: bool,
        pick: impl Fn(u64, u64) -> bool,
    ) -> Result<bool> {
        let mut any = false;
        for (member, StatusResponse { db_size, db_size_in_use, .. }) in members {
            let free = (db_size - db_size_in_use).max(0).cast_unsigned();
            if pick(free, db_size.cast_unsigned()) && self.mandate.holds(full) {
                self.gate.backend.defragment(member).await?;
                self.gate.metrics.defragmentations.inc();
                tracing::info!("defragmented a member, which had {free} of {db_size} bytes free");
                any = true;
            }
        }
        Ok(any)
    }
}
