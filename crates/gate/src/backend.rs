//! What stands behind the gate: the [`embedded`] store, or an [`etcd`] cluster.

mod embedded;
mod etcd;

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use store::etcd::proto::*;
use tokio::sync::mpsc;
use tonic::Status;

use self::embedded::Embedded;
use self::etcd::Etcd;
use crate::status::Result;
use crate::{Limits, StartError, Storage};

/// The id in a response that is about no one watch.
pub(crate) const NO_WATCH: i64 = -1;

pub(crate) type Responses<T> = BoxStream<'static, Result<T>>;
pub(crate) type WatchStream = (mpsc::Sender<WatchRequest>, Responses<WatchResponse>);

/// etcd's calls, with no users and nothing hidden. Requests have been found well formed.
#[async_trait]
pub(crate) trait Backend: Send + Sync {
    /// Whether other gates may be using it.
    fn is_shared(&self) -> bool;

    /// The answer is of the operation's kind.
    async fn execute(&self, operation: Operation) -> Result<Answer>;
    /// A transaction on the gate's own keys, which passes the quota if anything can.
    async fn own_txn(&self, txn: TxnRequest) -> Result<TxnResponse>;
    async fn compact(&self, request: CompactionRequest) -> Result<CompactionResponse>;
    /// Opens a stream with its first watch.
    async fn watch(&self, first: WatchCreateRequest) -> Result<WatchStream>;

    /// The request has an id.
    async fn grant(&self, request: LeaseGrantRequest) -> Result<LeaseGrantResponse>;
    async fn revoke(&self, request: LeaseRevokeRequest) -> Result<LeaseRevokeResponse>;
    async fn renew(&self, request: LeaseKeepAliveRequest) -> Result<LeaseKeepAliveResponse>;
    async fn lease(&self, request: LeaseTimeToLiveRequest) -> Result<LeaseTimeToLiveResponse>;
    async fn leases(&self) -> Result<LeaseLeasesResponse>;

    async fn alarm(&self, request: AlarmRequest) -> Result<AlarmResponse>;
    async fn status(&self) -> Result<StatusResponse>;
    async fn member_list(&self, request: MemberListRequest) -> Result<MemberListResponse>;
    async fn snapshot(&self) -> Result<Responses<SnapshotResponse>>;

    /// The members that answer, each with its number, in the order in which to defragment them.
    async fn members(&self) -> Vec<(usize, StatusResponse)>;
    /// Refuses while another member is out of service.
    async fn defragment(&self, member: usize) -> Result<DefragmentResponse>;
}

pub(crate) fn open(storage: Storage, limits: Limits) -> Result<Arc<dyn Backend>, StartError> {
    Ok(match storage {
        Storage::Embedded { engine, name, quota_bytes } => {
            Arc::new(Embedded::new(engine, &name, quota_bytes, limits))
        }
        Storage::Etcd(connection) => Arc::new(Etcd::new(&connection)?),
    })
}

/// Whether a member's status shows the alarm that stops writes.
pub(crate) fn is_full(status: &StatusResponse) -> bool {
    status.errors.iter().any(|error| error.contains("NOSPACE"))
}

pub(crate) fn wrong_answer() -> Status {
    Status::internal("the store answered another question")
}
