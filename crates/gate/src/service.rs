//! gRPC: from a path to the handler of its call.

mod auth;
mod kv;
mod lease;
mod maintenance;
mod message;
mod stream;
mod watch;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{self, BoxFuture};
use hyper::body::Incoming;
use store::etcd::proto;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic::{Response, Status, Streaming};
use tonic_prost::ProstCodec;
use tower::service_fn;

use self::message::Unread;
use crate::Shared;
use crate::backend::Responses;
use crate::call::Call;
use crate::caller::{Caller, Peer};
use crate::status::{Fault, Result};

/// What etcd reads beyond the largest write, so that it can refuse one in its own words.
const SLACK_BYTES: usize = 512 << 10;
/// What is read of a request without a valid credential: enough to log in, or to log a denial.
const STRANGER_BYTES: usize = 8 << 10;

/// Boxed for each call apart: one future for all would be as large as the largest, and be copied.
pub(crate) type Answering = BoxFuture<'static, http::Response<Body>>;

pub(crate) fn answer(
    gate: Arc<Shared>,
    peer: Arc<Peer>,
    request: http::Request<Incoming>,
) -> Answering {
    let Some(call) = Call::at(request.uri().path()) else {
        let refusal = Status::unimplemented("the gate does not serve this call");
        return future::ready(refusal.into_http()).boxed();
    };
    let caller = Caller::new(gate, peer, call, request.headers());
    let it = Exchange { caller, body: request.into_body() };
    match call {
        Call::Range => it.unary(kv::range),
        Call::Put => it.unary(kv::put),
        Call::DeleteRange => it.unary(kv::delete_range),
        Call::Txn => it.unary(kv::txn),
        Call::Compact => it.unary(kv::compact),
        Call::Watch => it.streaming(watch::watch),
        Call::LeaseGrant => it.unary(lease::grant),
        Call::LeaseRevoke => it.unary(lease::revoke),
        Call::LeaseKeepAlive => it.streaming(lease::keep_alive),
        Call::LeaseTimeToLive => it.unary(lease::time_to_live),
        Call::LeaseLeases => it.unary(lease::leases),
        Call::MemberList => it.unary(maintenance::member_list),
        Call::Status => it.unary(maintenance::status),
        Call::Alarm => it.unary(maintenance::alarm),
        Call::Defragment => it.unary(maintenance::defragment),
        Call::Snapshot => it.streaming(maintenance::snapshot),
        Call::Authenticate => it.unary(auth::authenticate),
        Call::AuthEnable => it.unary(auth::enable),
        Call::AuthDisable => it.unary(auth::disable),
        Call::AuthStatus => it.unary(auth::status),
        Call::UserAdd => it.unary(auth::add_user),
        Call::UserGet => it.unary(auth::get_user),
        Call::UserList => it.unary(auth::list_users),
        Call::UserDelete => it.unary(auth::delete_user),
        Call::UserChangePassword => it.unary(auth::change_password),
        Call::UserGrantRole => it.unary(auth::grant_role),
        Call::UserRevokeRole => it.unary(auth::revoke_role),
        Call::RoleAdd => it.unary(auth::add_role),
        Call::RoleGet => it.unary(auth::get_role),
        Call::RoleList => it.unary(auth::list_roles),
        Call::RoleDelete => it.unary(auth::delete_role),
        Call::RoleGrantPermission => it.unary(auth::grant_permission),
        Call::RoleRevokePermission => it.unary(auth::revoke_permission),
        Call::Grant => it.unary(auth::grant),
        Call::Revoke => it.unary(auth::revoke),
        Call::Roles => it.unary(auth::roles),
        Call::Forecast => it.unary(auth::forecast),
    }
}

struct Exchange {
    caller: Caller,
    body: Incoming,
}

impl Exchange {
    fn unary<C: proto::Call, F: Future<Output = Result<C::Response>> + Send>(
        self,
        handle: impl FnOnce(Caller, C) -> F + Send + 'static,
    ) -> Answering {
        self.screened(|caller, body| async move {
            match message::read(body, largest_request(&caller)).await {
                Ok(request) => message::reply(&handle(caller, request).await?),
                Err(Unread::TooLarge) if caller.is_stranger() => {
                    Err(caller.turn_away(Fault::TooLarge).await)
                }
                Err(Unread::TooLarge) => Err(Fault::TooLarge.into()),
                Err(Unread::Broken(status)) => Err(status),
            }
        })
    }

    fn streaming<C: proto::Call>(
        self,
        handle: fn(Caller, Streaming<C>) -> Responses<C::Response>,
    ) -> Answering {
        self.screened(move |caller, body| async move {
            let codec = ProstCodec::<C::Response, C>::default();
            let mut grpc = Grpc::new(codec).max_decoding_message_size(largest_request(&caller));
            let service = service_fn(move |requests: tonic::Request<Streaming<C>>| {
                future::ok(Response::new(handle(caller.clone(), requests.into_inner())))
            });
            Ok(grpc.streaming(service, http::Request::new(body)).await)
        })
    }

    fn screened<F: Future<Output = Result<http::Response<Body>>> + Send>(
        self,
        serve: impl FnOnce(Caller, Incoming) -> F + Send + 'static,
    ) -> Answering {
        Box::pin(async move {
            let answer = match self.caller.screen().await {
                Ok(caller) => serve(caller, self.body).await,
                Err(refusal) => Err(refusal),
            };
            answer.unwrap_or_else(Status::into_http)
        })
    }
}

fn largest_request(caller: &Caller) -> usize {
    if caller.is_stranger() { STRANGER_BYTES } else { caller.limits().request_bytes + SLACK_BYTES }
}
