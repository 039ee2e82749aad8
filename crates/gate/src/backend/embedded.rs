//! The embedded store, as a cluster of one member.

mod snapshot;
mod watch;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use ring::digest::{SHA256, digest};
use store::etcd::proto::*;
use store::{Engine, Revision};
use tonic::Status;

use super::{Backend, Responses, WatchStream, is_full, wrong_answer};
use crate::Limits;
use crate::status::{Fault, Result, refuse_if, refused};

/// The release whose answers these are. kube-apiserver reads it to learn what watches can do.
const ETCD_VERSION: &str = "3.5.16";
/// In seconds, as in etcd.
const SHORTEST_LEASE: i64 = 2;
const LONGEST_LEASE: i64 = 9_000_000_000;

pub(super) struct Embedded {
    engine: Engine,
    name: String,
    id: MemberId,
    quota_bytes: u64,
    /// Whether a client has raised the alarm. The store's own follows from its size.
    alarmed: AtomicBool,
    limits: Limits,
}

/// Of the member and of its cluster.
#[derive(Clone, Copy)]
struct MemberId(u64);

impl MemberId {
    fn header(self, revision: Revision) -> Option<ResponseHeader> {
        let revision = revision.0.cast_signed();
        Some(ResponseHeader { cluster_id: self.0, member_id: self.0, revision, raft_term: 1 })
    }
}

impl Embedded {
    pub(super) fn new(engine: Engine, name: &str, quota_bytes: u64, limits: Limits) -> Self {
        let hash = digest(&SHA256, name.as_bytes());
        let id = MemberId(u64::from_be_bytes(hash.as_ref().as_chunks().0[0]));
        Self { engine, name: name.into(), id, quota_bytes, alarmed: AtomicBool::new(false), limits }
    }

    fn quota(&self) -> u64 {
        if self.alarmed.load(Ordering::Relaxed) { 0 } else { self.quota_bytes }
    }

    fn header(&self) -> Result<Option<ResponseHeader>> {
        Ok(self.id.header(self.engine.revision().map_err(refused)?))
    }

    async fn execute_within(&self, operation: Operation, quota: u64) -> Result<Answer> {
        let mut answer = self.engine.execute(operation, quota).await.map_err(refused)?;
        let (Answer::Range(RangeResponse { header, .. })
        | Answer::Put(PutResponse { header, .. })
        | Answer::DeleteRange(DeleteRangeResponse { header, .. })
        | Answer::Txn(TxnResponse { header, .. })) = &mut answer;
        *header =
            header.take().and_then(|it| self.id.header(Revision(it.revision.cast_unsigned())));
        Ok(answer)
    }
}

#[async_trait]
impl Backend for Embedded {
    fn is_shared(&self) -> bool {
        false
    }

    async fn execute(&self, operation: Operation) -> Result<Answer> {
        self.execute_within(operation, self.quota()).await
    }

    async fn own_txn(&self, txn: TxnRequest) -> Result<TxnResponse> {
        match self.execute_within(Operation::Txn(txn), u64::MAX).await? {
            Answer::Txn(response) => Ok(response),
            _ => Err(wrong_answer()),
        }
    }

    async fn compact(&self, request: CompactionRequest) -> Result<CompactionResponse> {
        let through = Revision(request.revision.max(0).cast_unsigned());
        let newest = self.engine.compact(through).await.map_err(refused)?;
        Ok(CompactionResponse { header: self.id.header(newest) })
    }

    async fn watch(&self, first: WatchCreateRequest) -> Result<WatchStream> {
        watch::open(self.engine.clone(), self.id, self.limits, first)
    }

    async fn grant(&self, request: LeaseGrantRequest) -> Result<LeaseGrantResponse> {
        refuse_if(request.ttl > LONGEST_LEASE, Fault::LeaseTooLong)?;
        let (id, ttl) = (request.id, request.ttl.max(SHORTEST_LEASE));
        let time = Duration::from_secs(ttl.cast_unsigned());
        self.engine.grant(id, time, self.quota()).await.map_err(refused)?;
        Ok(LeaseGrantResponse { header: self.header()?, id, ttl, error: String::new() })
    }

    async fn revoke(&self, request: LeaseRevokeRequest) -> Result<LeaseRevokeResponse> {
        let revision = self.engine.revoke(request.id).await.map_err(refused)?;
        Ok(LeaseRevokeResponse { header: self.id.header(revision) })
    }

    async fn renew(&self, request: LeaseKeepAliveRequest) -> Result<LeaseKeepAliveResponse> {
        let ttl = self.engine.renew(request.id).await.map_err(refused)?.map_or(0, seconds);
        Ok(LeaseKeepAliveResponse { header: self.header()?, id: request.id, ttl })
    }

    async fn lease(&self, request: LeaseTimeToLiveRequest) -> Result<LeaseTimeToLiveResponse> {
        let lease = self.engine.lease(request.id).await.map_err(refused)?;
        Ok(LeaseTimeToLiveResponse {
            header: self.header()?,
            id: request.id,
            ttl: lease.as_ref().map_or(-1, |lease| seconds(lease.remaining)),
            granted_ttl: lease.as_ref().map_or(0, |lease| seconds(lease.granted)),
            keys: lease.filter(|_| request.keys).map(|lease| lease.keys).unwrap_or_default(),
        })
    }

    async fn leases(&self) -> Result<LeaseLeasesResponse> {
        let ids = self.engine.leases().await.map_err(refused)?;
        let leases = ids.into_iter().map(|id| LeaseStatus { id }).collect();
        Ok(LeaseLeasesResponse { header: self.header()?, leases })
    }

    async fn alarm(&self, request: AlarmRequest) -> Result<AlarmResponse> {
        let status = self.status().await?;
        let is_listed = match (request.action(), request.alarm()) {
            (AlarmAction::Get, AlarmType::None | AlarmType::NoSpace) => is_full(&status),
            (AlarmAction::Activate, AlarmType::Corrupt) => {
                return Err(Status::unimplemented("the embedded store has no CORRUPT alarm"));
            }
            (action, AlarmType::NoSpace) => {
                let raises = action == AlarmAction::Activate;
                self.alarmed.store(raises, Ordering::Relaxed);
                raises || is_full(&status)
            }
            _ => false,
        };
        let alarm = AlarmMember { member_id: self.id.0, alarm: AlarmType::NoSpace.into() };
        Ok(AlarmResponse {
            header: status.header,
            alarms: Vec::from_iter(is_listed.then_some(alarm)),
        })
    }

    async fn status(&self) -> Result<StatusResponse> {
        let usage = self.engine.usage().await.map_err(refused)?;
        let full = usage.used_bytes >= self.quota();
        Ok(StatusResponse {
            header: self.id.header(usage.revision),
            version: ETCD_VERSION.into(),
            db_size: usage.file_bytes.cast_signed(),
            db_size_in_use: usage.used_bytes.cast_signed(),
            db_size_quota: self.quota_bytes.try_into().unwrap_or(i64::MAX),
            leader: self.id.0,
            raft_index: usage.revision.0,
            raft_applied_index: usage.revision.0,
            raft_term: 1,
            errors: Vec::from_iter(full.then(|| format!("memberID:{} alarm:NOSPACE ", self.id.0))),
            ..StatusResponse::default()
        })
    }

    async fn member_list(&self, _: MemberListRequest) -> Result<MemberListResponse> {
        let member = Member { id: self.id.0, name: self.name.clone(), ..Member::default() };
        Ok(MemberListResponse { header: self.header()?, members: vec![member] })
    }

    async fn snapshot(&self) -> Result<Responses<SnapshotResponse>> {
        snapshot::send(self.engine.snapshot().await.map_err(refused)?)
    }

    async fn members(&self) -> Vec<(usize, StatusResponse)> {
        self.status().await.into_iter().enumerate().collect()
    }

    async fn defragment(&self, _: usize) -> Result<DefragmentResponse> {
        let newest = self.engine.defragment().await.map_err(refused)?;
        Ok(DefragmentResponse { header: self.id.header(newest) })
    }
}

fn seconds(time: Duration) -> i64 {
    time.as_secs().cast_signed()
}
