//! gRPC: from a path to the handler of its call.

mod auth;
mod kv;
mod lease;
mod maintenance;
mod stream;
mod watch;

use std::sync::Arc;

use futures::{TryFutureExt, future};
use hyper::body::Incoming;
use store::etcd::proto;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic::{Code, Response, Status, Streaming};
use tonic_prost::ProstCodec;
use tower::service_fn;

use crate::Shared;
use crate::backend::Responses;
use crate::call::Call;
use crate::caller::{Caller, Peer};
use crate::status::{Fault, Result};

/// What etcd reads beyond the largest write, so that it can refuse one in its own words.
const SLACK_BYTES: usize = 512 << 10;
/// What is read of a request without a valid credential: enough to log in, or to log a denial.
const STRANGER_BYTES: usize = 8 << 10;

pub(crate) async fn answer(
    gate: Arc<Shared>,
    peer: Arc<Peer>,
    request: http::Request<Incoming>,
) -> http::Response<Body> {
    let Some(call) = Call::at(request.uri().path()) else {
        return Status::unimplemented("the gate does not serve this call").into_http();
    };
    let caller = Caller::new(gate, peer, call, request.headers());
    let it = match caller.screen().await {
        Ok(caller) => Exchange { caller, request },
        Err(status) => return status.into_http(),
    };
    match call {
        Call::Range => it.unary(kv::range).await,
        Call::Put => it.unary(kv::put).await,
        Call::DeleteRange => it.unary(kv::delete_range).await,
        Call::Txn => it.unary(kv::txn).await,
        Call::Compact => it.unary(kv::compact).await,
        Call::Watch => it.streaming(watch::watch).await,
        Call::LeaseGrant => it.unary(lease::grant).await,
        Call::LeaseRevoke => it.unary(lease::revoke).await,
        Call::LeaseKeepAlive => it.streaming(lease::keep_alive).await,
        Call::LeaseTimeToLive => it.unary(lease::time_to_live).await,
        Call::LeaseLeases => it.unary(lease::leases).await,
        Call::MemberList => it.unary(maintenance::member_list).await,
        Call::Status => it.unary(maintenance::status).await,
        Call::Alarm => it.unary(maintenance::alarm).await,
        Call::Defragment => it.unary(maintenance::defragment).await,
        Call::Snapshot => it.streaming(maintenance::snapshot).await,
        Call::Authenticate => it.unary(auth::authenticate).await,
        Call::AuthEnable => it.unary(auth::enable).await,
        Call::AuthDisable => it.unary(auth::disable).await,
        Call::AuthStatus => it.unary(auth::status).await,
        Call::UserAdd => it.unary(auth::add_user).await,
        Call::UserGet => it.unary(auth::get_user).await,
        Call::UserList => it.unary(auth::list_users).await,
        Call::UserDelete => it.unary(auth::delete_user).await,
        Call::UserChangePassword => it.unary(auth::change_password).await,
        Call::UserGrantRole => it.unary(auth::grant_role).await,
        Call::UserRevokeRole => it.unary(auth::revoke_role).await,
        Call::RoleAdd => it.unary(auth::add_role).await,
        Call::RoleGet => it.unary(auth::get_role).await,
        Call::RoleList => it.unary(auth::list_roles).await,
        Call::RoleDelete => it.unary(auth::delete_role).await,
        Call::RoleGrantPermission => it.unary(auth::grant_permission).await,
        Call::RoleRevokePermission => it.unary(auth::revoke_permission).await,
        Call::Grant => it.unary(auth::grant).await,
        Call::Revoke => it.unary(auth::revoke).await,
        Call::Roles => it.unary(auth::roles).await,
        Call::Forecast => it.unary(auth::forecast).await,
    }
}

struct Exchange {
    caller: Caller,
    request: http::Request<Incoming>,
}

impl Exchange {
    async fn unary<C: proto::Call, F: Future<Output = Result<C::Response>>>(
        self,
        handle: impl Fn(Caller, C) -> F,
    ) -> http::Response<Body> {
        let Self { caller, request } = self;
        let mut grpc = grpc::<C>(&caller);
        let stranger = caller.is_stranger().then(|| caller.clone());
        let service = service_fn(move |request: tonic::Request<C>| {
            handle(caller.clone(), request.into_inner()).map_ok(Response::new)
        });
        let response = grpc.unary(service, request).await;
        match stranger {
            Some(stranger) if was_too_large(&response) => {
                stranger.turn_away(Fault::TooLarge).await.into_http()
            }
            _ => response,
        }
    }

    async fn streaming<C: proto::Call>(
        self,
        handle: fn(Caller, Streaming<C>) -> Responses<C::Response>,
    ) -> http::Response<Body> {
        let Self { caller, request } = self;
        let mut grpc = grpc::<C>(&caller);
        let service = service_fn(move |requests: tonic::Request<Streaming<C>>| {
            future::ok(Response::new(handle(caller.clone(), requests.into_inner())))
        });
        grpc.streaming(service, request).await
    }
}

fn grpc<C: proto::Call>(caller: &Caller) -> Grpc<ProstCodec<C::Response, C>> {
    let largest = if caller.is_stranger() {
        STRANGER_BYTES
    } else {
        caller.limits().request_bytes + SLACK_BYTES
    };
    Grpc::new(ProstCodec::default()).max_decoding_message_size(largest)
}

fn was_too_large(response: &http::Response<Body>) -> bool {
    Status::from_header_map(response.headers()).is_some_and(|it| it.code() == Code::OutOfRange)
}
