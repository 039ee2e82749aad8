//! The services `Maintenance` and `Cluster`.

use futures::TryStreamExt;
use store::etcd::proto::*;
use tonic::Streaming;

use super::stream::respond;
use crate::backend::Responses;
use crate::call::Call;
use crate::caller::Caller;
use crate::status::{Fault, Result};

/// Clients dial the URLs that they find here, so every member has the gate's.
pub(super) async fn member_list(
    caller: Caller,
    request: MemberListRequest,
) -> Result<MemberListResponse> {
    let permit = caller.authorize(&[]).await?;
    let mut response = permit.member_list(request).await?;
    for member in &mut response.members {
        (member.client_urls, member.peer_urls) = (permit.advertised().into(), Vec::new());
    }
    Ok(response)
}

pub(super) async fn status(caller: Caller, _: StatusRequest) -> Result<StatusResponse> {
    caller.authorize(&[]).await?.status().await
}

pub(super) async fn alarm(caller: Caller, request: AlarmRequest) -> Result<AlarmResponse> {
    // The status shows the alarms too, and health checks list them.
    let only_lists = request.action == i32::from(AlarmAction::Get);
    let caller = if only_lists { caller.making(Call::Status) } else { caller };
    caller.authorize(&[]).await?.alarm(request).await
}

/// Clients see one endpoint, so this is for every member behind it.
pub(super) async fn defragment(caller: Caller, _: DefragmentRequest) -> Result<DefragmentResponse> {
    // A member goes on when its client hangs up, so this must too, or the next would start early.
    let each_in_turn = tokio::spawn(async move {
        let permit = caller.authorize(&[]).await?;
        let mut last = Err(Fault::Timeout.into());
        for (member, _) in permit.members().await {
            last = Ok(permit.defragment(member).await?);
        }
        last
    });
    each_in_turn.await.map_err(|_| Fault::Stopped)?
}

pub(super) fn snapshot(
    caller: Caller,
    _: Streaming<SnapshotRequest>,
) -> Responses<SnapshotResponse> {
    respond(caller, |caller, sink| async move {
        let mut pieces = caller.authorize(&[]).await?.snapshot().await?;
        while let Some(piece) = pieces.try_next().await? {
            caller.reauthorize(0).await?;
            sink.send(piece).await?;
        }
        Ok(())
    })
}
