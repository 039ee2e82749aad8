//! The service `Lease`. A lease has no owner: whoever may write all its keys may use it.

use bytes::Bytes;
use store::Span;
use store::etcd::proto::*;
use tonic::Streaming;

use super::stream::respond;
use crate::access::Need;
use crate::backend::Responses;
use crate::caller::{Caller, Permit};
use crate::new_lease_id;
use crate::status::Result;

pub(super) async fn grant(
    caller: Caller,
    request: LeaseGrantRequest,
) -> Result<LeaseGrantResponse> {
    let id = if request.id == 0 { new_lease_id() } else { request.id };
    caller.authorize(&[]).await?.grant(LeaseGrantRequest { id, ..request }).await
}

pub(super) async fn revoke(
    caller: Caller,
    request: LeaseRevokeRequest,
) -> Result<LeaseRevokeResponse> {
    let permit = caller.authorize(&[]).await?;
    let _alone = if permit.confined { Some(caller.attaching().write().await) } else { None };
    check_keys(&permit, request.id, Need::Write).await?;
    permit.revoke(request).await
}

pub(super) fn keep_alive(
    caller: Caller,
    mut requests: Streaming<LeaseKeepAliveRequest>,
) -> Responses<LeaseKeepAliveResponse> {
    respond(caller, |caller, sink| async move {
        while let Some(request) = requests.message().await? {
            let permit = caller.authorize(&[]).await?;
            check_keys(&permit, request.id, Need::Write).await?;
            sink.send(permit.renew(request).await?).await?;
        }
        Ok(())
    })
}

pub(super) async fn time_to_live(
    caller: Caller,
    request: LeaseTimeToLiveRequest,
) -> Result<LeaseTimeToLiveResponse> {
    let permit = caller.authorize(&[]).await?;
    let response = permit.lease(request).await?;
    check(&permit, &response.keys, Need::Read)?;
    Ok(response)
}

pub(super) async fn leases(caller: Caller, _: LeaseLeasesRequest) -> Result<LeaseLeasesResponse> {
    caller.authorize(&[]).await?.leases().await
}

/// Refuses unless the caller has this right to every key of a lease.
pub(super) async fn check_keys(
    permit: &Permit<'_>,
    id: i64,
    right: fn(Span) -> Need,
) -> Result<()> {
    if !permit.confined {
        return Ok(());
    }
    check(permit, &permit.lease(LeaseTimeToLiveRequest { id, keys: true }).await?.keys, right)
}

fn check(permit: &Permit<'_>, keys: &[Bytes], right: fn(Span) -> Need) -> Result<()> {
    permit.extend(&Vec::from_iter(keys.iter().map(Span::key).map(right)))
}
