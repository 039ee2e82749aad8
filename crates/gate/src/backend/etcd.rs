//! An etcd cluster, to which the gate is root.

use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::future::join_all;
use store::etcd::proto::*;
use store::etcd::{Client, ConnectError, Connection, Failure};
use tokio::sync::Mutex;
use tonic::{Code, Status};

use super::{Backend, Responses, WatchStream, wrong_answer};
use crate::reserved;
use crate::status::{Fault, Result};

/// A member that takes longer to say how it is counts as out of service.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// For calls that rewrite much of the database.
const CHORE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

pub(super) struct Etcd {
    cluster: Client,
    members: Vec<(String, Client)>,
    defragmenting: Mutex<()>,
}

impl Etcd {
    pub(super) fn new(connection: &Connection) -> Result<Self, ConnectError> {
        let cluster = Client::new(connection)?;
        let probe =
            |(url, member): (&str, Client)| (url.into(), member.with_timeout(PROBE_TIMEOUT));
        let members = cluster.members().map(probe).collect();
        Ok(Self { cluster, members, defragmenting: Mutex::default() })
    }

    async fn call<C: Call>(&self, request: C) -> Result<C::Response> {
        self.cluster.call(request).await.map_err(relayed)
    }
}

#[async_trait]
impl Backend for Etcd {
    fn is_shared(&self) -> bool {
        true
    }

    async fn execute(&self, operation: Operation) -> Result<Answer> {
        let writes = operation.writes();
        Ok(match operation {
            Operation::Range(range) => Answer::Range(self.call(range).await?),
            Operation::Put(put) => Answer::Put(self.call(put).await?),
            Operation::DeleteRange(delete) => Answer::DeleteRange(self.call(delete).await?),
            Operation::Txn(txn) if writes => Answer::Txn(self.call(txn).await?),
            Operation::Txn(txn) => {
                Answer::Txn(self.cluster.call_repeatably(txn).await.map_err(relayed)?)
            }
        })
    }

    async fn own_txn(&self, txn: TxnRequest) -> Result<TxnResponse> {
        match self.execute(Operation::Txn(txn)).await? {
            Answer::Txn(response) => Ok(response),
            _ => Err(wrong_answer()),
        }
    }

    async fn compact(&self, request: CompactionRequest) -> Result<CompactionResponse> {
        self.cluster.with_timeout(CHORE_TIMEOUT).call(request).await.map_err(relayed)
    }

    async fn watch(&self, first: WatchCreateRequest) -> Result<WatchStream> {
        let first = WatchRequest::from(WatchAction::Create(first));
        let (requests, responses) = self.cluster.stream(first).await.map_err(relayed)?;
        // On this error a client opens a new stream and resumes, which mends both faults.
        let resumable = |response: Result<WatchResponse>| match response {
            Ok(response) if !response.cancel_reason.contains("auth") => Ok(response),
            Ok(_) => Err(Status::unavailable("the gate's own token has expired")),
            Err(status) => Err(Status::unavailable(status.message())),
        };
        Ok((requests, responses.map(resumable).boxed()))
    }

    async fn grant(&self, request: LeaseGrantRequest) -> Result<LeaseGrantResponse> {
        self.call(request).await
    }

    async fn revoke(&self, request: LeaseRevokeRequest) -> Result<LeaseRevokeResponse> {
        self.call(request).await
    }

    async fn renew(&self, request: LeaseKeepAliveRequest) -> Result<LeaseKeepAliveResponse> {
        let (_, mut responses) = self.cluster.stream(request).await.map_err(relayed)?;
        let response = responses.message().await.map_err(|it| Status::unavailable(it.message()))?;
        Ok(response.ok_or(Fault::Stopped)?)
    }

    async fn lease(&self, request: LeaseTimeToLiveRequest) -> Result<LeaseTimeToLiveResponse> {
        self.call(request).await
    }

    async fn leases(&self) -> Result<LeaseLeasesResponse> {
        self.call(LeaseLeasesRequest {}).await
    }

    async fn alarm(&self, request: AlarmRequest) -> Result<AlarmResponse> {
        self.call(request).await
    }

    async fn status(&self) -> Result<StatusResponse> {
        self.call(StatusRequest {}).await
    }

    async fn member_list(&self, request: MemberListRequest) -> Result<MemberListResponse> {
        self.call(request).await
    }

    async fn snapshot(&self) -> Result<Responses<SnapshotResponse>> {
        Ok(self.cluster.stream(SnapshotRequest {}).await.map_err(relayed)?.1.boxed())
    }

    async fn members(&self) -> Vec<(usize, StatusResponse)> {
        let statuses = self.members.iter().map(|(_, member)| member.call(StatusRequest {}));
        let statuses = join_all(statuses).await.into_iter().enumerate();
        let mut members: Vec<_> = statuses.filter_map(|(n, it)| Some((n, it.ok()?))).collect();
        // Followers first, and in an order on which all gates agree.
        members.sort_by_key(|(_, status)| {
            status.header.as_ref().map(|it| (it.member_id == status.leader, it.member_id))
        });
        members
    }

    async fn defragment(&self, member: usize) -> Result<DefragmentResponse> {
        let _alone = self.defragmenting.lock().await;
        // A member that is being defragmented, by whomever, holds even this read back.
        let probe = RangeRequest { serializable: true, ..RangeRequest::key(reserved::LEADER) };
        for (url, other) in &self.members {
            other.call(probe.clone()).await.map_err(|failure| {
                let reason = format!("not defragmenting while {url} is out of service: {failure}");
                Status::failed_precondition(reason)
            })?;
        }
        let member = self.members[member].1.with_timeout(CHORE_TIMEOUT);
        member.call(DefragmentRequest {}).await.map_err(relayed)
    }
}

/// etcd's answer, unless the client would take it to be about its own credential.
fn relayed(failure: Failure) -> Status {
    let status = Status::from(failure);
    if matches!(status.code(), Code::PermissionDenied | Code::Unauthenticated)
        || [Fault::LoginFailed, Fault::UserEmpty].iter().any(|fault| fault.is(&status))
    {
        let reason = status.message();
        let advice = "give the gate a user with the role root";
        return Status::failed_precondition(format!("etcd refused the gate ({reason}); {advice}"));
    }
    Status::new(status.code(), status.message())
}
