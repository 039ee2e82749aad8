//! The one path that every request takes.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures::FutureExt;
use http::request::Parts;
use http::{Request, Response, StatusCode};
use objects::kind::{Action, Storage};
use policy::Target;
use tokio::time::Instant;

use crate::audit::Trail;
use crate::authentication::{self, Caller};
use crate::authorization::authorize;
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::flow::Ticket;
use crate::metrics::{self, Answered, Attempt};
use crate::reply::{Body, Warnings};
use crate::request::{Query, Route};
use crate::server::Shared;
use crate::{commands, documents, explain, limits, operations, tunnel, verbs, webhooks};

/// A request, with its URL understood.
struct Asked {
    head: Parts,
    body: Body,
    route: Route,
    query: Query,
}

/// Answers a request. `peer` is whoever the connection itself has shown the caller to be.
pub(crate) async fn handle(
    server: Arc<Shared>,
    peer: Option<Arc<Caller>>,
    request: Request<Body>,
) -> Response<Body> {
    let (began, (mut head, body)) = (Instant::now(), request.into_parts());
    let query = Query::parse(head.uri.query().unwrap_or_default());
    let route = Route::parse(&head.method, head.uri.path(), &query);
    let warnings = Warnings::default();
    let trail = Trail::begin(server.audit.as_ref(), peer.as_deref(), &head, &route, &warnings);
    let mut ticket = Ticket::new(&server.flow, &mut head, &route.request);
    let verb = metrics::verb_of(&route.request);
    let asked = Asked { head, body, route, query };
    // A bug costs its request, not the controller in this process that made it.
    let answer = answer(&server, peer, asked, &trail, &mut ticket, warnings.clone());
    let answer = AssertUnwindSafe(answer).catch_unwind();
    let answer = match tokio::time::timeout(limits::REPLY_TIMEOUT, answer).await {
        Ok(Ok(answer)) => answer,
        Ok(Err(_panic)) => Err(ApiError::internal("the server hit a bug; its log has the details")),
        Err(_) => Err(ApiError::new(
            StatusCode::GATEWAY_TIMEOUT,
            "the request took too long, and may yet take effect",
        )),
    };
    let is_denial = answer.as_ref().is_err_and(|error| error.denial.is_some());
    let mut response =
        answer.inspect_err(|error| trail.failed(error)).unwrap_or_else(ApiError::into_response);
    trail.answered(response.status(), response.headers_mut());
    warnings.write_to(response.headers_mut());
    let answered = Answered { caller: ticket.class(), verb, code: response.status().as_u16() };
    server.metrics.count_answer(&answered, began.elapsed(), is_denial);
    ticket.attach(response)
}

async fn answer(
    server: &Arc<Shared>,
    peer: Option<Arc<Caller>>,
    asked: Asked,
    trail: &Trail,
    ticket: &mut Ticket<'_>,
    warnings: Warnings,
) -> Result<Response<Body>> {
    let waiting = server.sharing.as_ref().map(|_| ticket.wait_for_store()).transpose()?;
    let barrier = server.storage.barrier().await;
    drop(waiting);
    if let Err(error) = barrier {
        return documents::serve_without_store(server, &asked.route.request, &asked.query)
            .ok_or(error);
    }
    let caller = authentication::authenticate(server, peer, &asked.head.headers);
    let mut caller = caller.map(|caller| trail.follow(caller));
    ticket.admit(&server.storage, caller.as_mut().ok(), &asked.head)?;
    let caller = authentication::impersonate(server, caller?, &asked.head.headers).await?;
    trail.acts_as(&caller);
    let attempt = Attempt::of(&server.storage, &caller.identity, &asked.route.request);
    let answer = serve(Arc::clone(server), caller, asked, ticket, warnings).await;
    if let Some(attempt) = attempt {
        server.metrics.count(attempt, answer.as_ref().err());
    }
    answer
}

async fn serve(
    server: Arc<Shared>,
    mut caller: Arc<Caller>,
    Asked { mut head, body, route, query }: Asked,
    ticket: &mut Ticket<'_>,
    warnings: Warnings,
) -> Result<Response<Body>> {
    let Route { request, version, fault } = route;
    let permit = Arc::new(authorize(&server, &mut caller, request, &version).await?);
    caller.trail.allowed(&permit);
    warnings.note(caller.impersonation.iter().chain([&*permit]).flat_map(policy::Permit::findings));
    if let Some(fault) = fault {
        return Err(fault);
    }
    if explain::is_asked_for(permit.request()) {
        let body = ticket.read(body).await?;
        return ticket.in_turn(pin!(explain::serve(&server, &caller, &permit, &body))).await;
    }
    if let Target::Path(path) = &permit.request().target {
        let verb = &permit.request().verb;
        return match server.storage.operate(&caller, &permit) {
            Some(operation) => operations::serve(&server, operation, (verb, path), &query).await,
            None => documents::serve(&server, verb, path, &query, &head.headers).await,
        };
    }

    let access = server.storage.open(caller, permit, &version)?;
    let mut call = Call::new(server, access, query, head.headers, warnings)?;
    if tunnel::is_asked_for(&call) {
        return tunnel::serve(call, head.extensions.remove(), body).await;
    }
    check_served(&call)?;
    webhooks::admit_stream(&mut call).await?;
    call.warnings.extend(call.served().deprecation.clone());
    if commands::streams::is_stream(call.access.target()) {
        return commands::streams::serve(call, head.extensions.remove()).await;
    }
    let body = ticket.read(body).await?;
    ticket.give_way(|| call.access.is_crowded()).await;
    ticket.in_turn(pin!(run(call, &body))).await
}

async fn run(call: Call, body: &[u8]) -> Result<Response<Body>> {
    // The sender and the queue chose how long it took to get here.
    call.access.confirm()?;
    match (call.served().storage, call.subresource().map(|subresource| &subresource.action)) {
        _ if crate::usage::is_asked_for(&call) => crate::usage::serve(&call).await,
        (Storage::Unstored, _) | (_, Some(Action::Command)) => commands::run(call, body).await,
        _ => verbs::run(call, body).await,
    }
}

/// Checks that the kind has the subresource and the verb, at a URL of this shape.
fn check_served(call: &Call) -> Result<()> {
    let (target, verb) = (call.access.target(), call.verb());
    let lacks_namespace = call.served().namespaced && target.namespace.is_empty();
    let is_listing = matches!(verb, "list" | "watch");
    let verbs = match call.subresource() {
        _ if lacks_namespace && !is_listing && !target.name.is_empty() => {
            return Err(ApiError::no_route());
        }
        Some(subresource) => subresource.verbs,
        None if target.subresource.is_empty() => call.served().verbs,
        None => return Err(ApiError::no_route()),
    };
    let fits_url = match verb {
        _ if is_listing => true,
        _ if lacks_namespace => false,
        "create" => target.name.is_empty() == target.subresource.is_empty(),
        "update" | "patch" => !target.name.is_empty(),
        _ => true,
    };
    if fits_url && verbs.contains(&verb) { Ok(()) } else { Err(ApiError::no_method(verb)) }
}
