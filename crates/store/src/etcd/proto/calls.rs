//! Which call each request belongs to.

use super::*;

/// A request, which knows the call that it belongs to.
pub trait Call: prost::Message + Clone + Default + 'static {
    /// What answers it.
    type Response: prost::Message + Default + 'static;
    /// Such as `/etcdserverpb.KV/Range`.
    const PATH: &'static str;
    /// Whether it may be sent again when nobody knows if it arrived.
    const REPEATABLE: bool;
}

/// A call is made `once` if it changes something, and otherwise may be made `again`.
macro_rules! calls {
    (@repeatable once) => { false };
    (@repeatable again) => { true };
    ($($service:ident { $($times:ident $name:ident($request:ty) -> $response:ty;)* })*) => {$($(
        impl Call for $request {
            type Response = $response;
            const PATH: &'static str =
                concat!("/etcdserverpb.", stringify!($service), "/", stringify!($name));
            const REPEATABLE: bool = calls!(@repeatable $times);
        }
    )*)*};
}

calls! {
    KV {
        again Range(RangeRequest) -> RangeResponse;
        once Put(PutRequest) -> PutResponse;
        once DeleteRange(DeleteRangeRequest) -> DeleteRangeResponse;
        once Txn(TxnRequest) -> TxnResponse;
        once Compact(CompactionRequest) -> CompactionResponse;
    }
    Watch {
        again Watch(WatchRequest) -> WatchResponse;
    }
    Lease {
        once LeaseGrant(LeaseGrantRequest) -> LeaseGrantResponse;
        once LeaseRevoke(LeaseRevokeRequest) -> LeaseRevokeResponse;
        again LeaseKeepAlive(LeaseKeepAliveRequest) -> LeaseKeepAliveResponse;
        again LeaseTimeToLive(LeaseTimeToLiveRequest) -> LeaseTimeToLiveResponse;
        again LeaseLeases(LeaseLeasesRequest) -> LeaseLeasesResponse;
    }
    Cluster {
        again MemberList(MemberListRequest) -> MemberListResponse;
    }
    Maintenance {
        once Alarm(AlarmRequest) -> AlarmResponse;
        again Status(StatusRequest) -> StatusResponse;
        once Defragment(DefragmentRequest) -> DefragmentResponse;
        again Snapshot(SnapshotRequest) -> SnapshotResponse;
    }
    Auth {
        once AuthEnable(AuthEnableRequest) -> AuthEnableResponse;
        once AuthDisable(AuthDisableRequest) -> AuthDisableResponse;
        again AuthStatus(AuthStatusRequest) -> AuthStatusResponse;
        again Authenticate(AuthenticateRequest) -> AuthenticateResponse;
        once UserAdd(AuthUserAddRequest) -> AuthUserAddResponse;
        again UserGet(AuthUserGetRequest) -> AuthUserGetResponse;
        again UserList(AuthUserListRequest) -> AuthUserListResponse;
        once UserDelete(AuthUserDeleteRequest) -> AuthUserDeleteResponse;
        once UserChangePassword(AuthUserChangePasswordRequest) -> AuthUserChangePasswordResponse;
        once UserGrantRole(AuthUserGrantRoleRequest) -> AuthUserGrantRoleResponse;
        once UserRevokeRole(AuthUserRevokeRoleRequest) -> AuthUserRevokeRoleResponse;
        once RoleAdd(AuthRoleAddRequest) -> AuthRoleAddResponse;
        again RoleGet(AuthRoleGetRequest) -> AuthRoleGetResponse;
        again RoleList(AuthRoleListRequest) -> AuthRoleListResponse;
        once RoleDelete(AuthRoleDeleteRequest) -> AuthRoleDeleteResponse;
        once RoleGrantPermission(AuthRoleGrantPermissionRequest) -> AuthRoleGrantPermissionResponse;
        once RoleRevokePermission(AuthRoleRevokePermissionRequest) -> AuthRoleRevokePermissionResponse;
    }
}
