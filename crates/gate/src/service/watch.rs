//! The service `Watch`: a relay between client and backend that knows the range of every watch.
//!
//! A response goes out only under a policy that is at least as new as its events, so nothing that
//! is written after a revocation reaches the revoked, through whichever gate.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use futures::TryStreamExt;
use store::Span;
use store::etcd::proto::{
    ResponseHeader, WatchAction, WatchCancelRequest, WatchCreateRequest, WatchRequest,
    WatchResponse,
};
use tokio::time::{MissedTickBehavior, interval};
use tonic::{Status, Streaming};

use super::stream::{Sink, respond};
use crate::access::{Need, Policy, RECHECK};
use crate::backend::{NO_WATCH, Responses};
use crate::caller::Caller;
use crate::reserved;
use crate::status::{Fault, Result};

pub(super) fn watch(caller: Caller, requests: Streaming<WatchRequest>) -> Responses<WatchResponse> {
    respond(caller, |caller, sink| {
        let (open, outbox) = Default::default();
        Relay { caller, sink, open, creating: None, outbox, reviewed: None }.run(requests)
    })
}

struct Relay {
    caller: Caller,
    sink: Sink<WatchResponse>,
    open: BTreeMap<i64, Span>,
    /// Answers to creations name no range, so there is one at a time.
    creating: Option<Span>,
    /// For the backend.
    outbox: VecDeque<WatchAction>,
    /// The policy that allows all the open watches.
    reviewed: Option<Arc<Policy>>,
}

impl Relay {
    async fn run(mut self, mut requests: Streaming<WatchRequest>) -> Result<()> {
        let mut changes = self.caller.policy_changes();
        let first = loop {
            let Some(request) = requests.message().await? else { return Ok(()) };
            if let Some(WatchAction::Create(first)) = self.admit(request).await? {
                break first;
            }
        };
        let (backend, mut responses) = self.caller.reauthorize(0).await?.watch(first).await?;
        let mut ticks = interval(RECHECK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut listening = true;
        loop {
            let ready = listening && self.creating.is_none() && self.outbox.is_empty();
            tokio::select! {
                request = requests.message(), if ready => match request? {
                    Some(request) => {
                        let action = self.admit(request).await?;
                        self.outbox.extend(action);
                    }
                    None => listening = false,
                },
                room = backend.reserve(), if !self.outbox.is_empty() => {
                    let action = self.outbox.pop_front();
                    room.map_err(|_| Fault::Stopped)?.send(WatchRequest { action });
                }
                response = responses.try_next() => {
                    self.pass_on(response?.ok_or(Fault::Stopped)?).await?;
                }
                _ = changes.changed() => self.review(0).await?,
                _ = ticks.tick() => self.review(0).await?,
            }
        }
    }

    /// What the backend is to hear of a request.
    async fn admit(&mut self, request: WatchRequest) -> Result<Option<WatchAction>> {
        let Some(WatchAction::Create(mut create)) = request.action else {
            return Ok(request.action);
        };
        let WatchCreateRequest { key, range_end, start_revision, .. } = &mut create;
        // From a negative revision, etcd can skip the history of every watch that is catching up.
        if *start_revision < 0 {
            *start_revision = 1;
        }
        let span = reserved::hide(key, range_end);
        let fault = match self.caller.authorize(&[Need::Read(span.clone())]).await {
            Ok(_) => {
                self.creating = Some(span);
                return Ok(Some(WatchAction::Create(create)));
            }
            Err(status) => denial(status)?,
        };
        self.sink.send(WatchResponse { created: true, ..cancellation(NO_WATCH, fault) }).await?;
        Ok(None)
    }

    async fn pass_on(&mut self, mut response: WatchResponse) -> Result<()> {
        self.review(response.header.as_ref().map_or(0, |header| header.revision)).await?;
        let id = response.watch_id;
        if response.created {
            let span = self.creating.take().filter(|_| !response.canceled);
            self.open.extend(span.map(|span| (id, span)));
        } else if id != NO_WATCH || !response.events.is_empty() {
            let Some(span) = self.open.get(&id) else { return Ok(()) };
            // etcd can give a new watch the last events of an ended one that had its id.
            let sent = response.events.len();
            response.events.retain(|it| it.kv.as_ref().is_some_and(|kv| span.contains(&kv.key)));
            if response.canceled {
                self.open.remove(&id);
            } else if sent > 0 && response.events.is_empty() {
                return Ok(());
            }
        }
        self.sink.send(response).await
    }

    /// Ends the watches that the policy no longer allows, and the stream if its user is gone.
    async fn review(&mut self, revision: i64) -> Result<()> {
        let permit = self.caller.reauthorize(revision).await?;
        let policy = &permit.known.policy;
        if self.reviewed.as_ref().is_some_and(|reviewed| Arc::ptr_eq(reviewed, policy)) {
            return Ok(());
        }
        let lost = |_: &i64, span: &mut Span| permit.extend(&[Need::Read(span.clone())]).is_err();
        for (watch_id, _) in Vec::from_iter(self.open.extract_if(.., lost)) {
            self.outbox.push_back(WatchAction::Cancel(WatchCancelRequest { watch_id }));
            self.sink.send(cancellation(watch_id, Fault::PermissionDenied)).await?;
        }
        // A watch that is still being created has not been looked at.
        self.reviewed = self.creating.is_none().then(|| Arc::clone(policy));
        Ok(())
    }
}

/// A denial refuses one watch. Any other error ends the stream.
fn denial(status: Status) -> Result<Fault> {
    let denials = [Fault::PermissionDenied, Fault::UserEmpty, Fault::InvalidToken];
    denials.into_iter().find(|fault| fault.is(&status)).ok_or(status)
}

/// The reason is the error as Go prints it, which is what etcd's client compares it with.
fn cancellation(watch_id: i64, fault: Fault) -> WatchResponse {
    let status = Status::from(fault);
    WatchResponse {
        header: Some(ResponseHeader::default()),
        watch_id,
        canceled: true,
        cancel_reason: format!("rpc error: code = {:?} desc = {}", status.code(), status.message()),
        ..WatchResponse::default()
    }
}
