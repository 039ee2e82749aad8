//! One request's way through the server, until it is logged.

use std::net::SocketAddr;
use std::sync::Arc;

use http::request::Parts;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use jiff::Timestamp;
use parking_lot::Mutex;
use policy::{Denial, Permit};
use uuid::Uuid;

use super::event::{Facts, Stage, Standing};
use super::{Cause, Log};
use crate::authentication::Caller;
use crate::error::ApiError;
use crate::reply::Warnings;
use crate::request::Route;

/// Gathers what happens to a request. Clones share it. The default gathers nothing.
#[derive(Clone, Default)]
pub(crate) struct Trail(Option<Arc<Mutex<Entry>>>);

struct Entry {
    log: Arc<Log>,
    facts: Facts,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Unanswered { is_stream: bool },
    Streaming,
    Complete,
}

impl Trail {
    pub(crate) fn begin(
        log: Option<&Arc<Log>>,
        peer: Option<&Caller>,
        head: &Parts,
        route: &Route,
        warnings: &Warnings,
    ) -> Self {
        let Some(log) = log else { return Self::default() };
        let agent = head.headers.get(header::USER_AGENT).map(HeaderValue::as_bytes);
        let facts = Facts {
            id: Uuid::new_v4(),
            received: Timestamp::now(),
            uri: head.uri.clone(),
            agent: String::from_utf8_lossy(agent.unwrap_or_default()).into_owned(),
            source: head.extensions.get().map(|from: &SocketAddr| from.ip().to_canonical()),
            standing: Standing::Asked(Box::new(route.request.clone())),
            version: route.version.clone(),
            name: String::new(),
            certified: peer.map(|peer| Arc::clone(&peer.identity)),
            user: None,
            impersonated: None,
            warnings: warnings.clone(),
            concealment: None,
            code: None,
            failure: None,
        };
        let phase = Phase::Unanswered { is_stream: false };
        Self(Some(Arc::new(Mutex::new(Entry { log: Arc::clone(log), facts, phase }))))
    }

    /// Notes who has authenticated, and gives them the trail to carry.
    pub(crate) fn follow(&self, mut caller: Arc<Caller>) -> Arc<Caller> {
        self.with(|entry| {
            entry.facts.user = Some(Arc::clone(&caller.identity));
            Arc::make_mut(&mut caller).trail = self.clone();
        });
        caller
    }

    /// Notes whom the caller acts as, if that is someone else.
    pub(crate) fn acts_as(&self, caller: &Caller) {
        if !caller.impersonation.is_empty() {
            self.with(|entry| entry.facts.impersonated = Some(Arc::clone(&caller.identity)));
        }
    }

    pub(crate) fn allowed(&self, permit: &Arc<Permit>) {
        self.with(|entry| entry.facts.standing = Standing::Allowed(Arc::clone(permit)));
    }

    /// Notes the name that the request's body gives its object.
    pub(crate) fn names(&self, name: &str) {
        self.with(|entry| name.clone_into(&mut entry.facts.name));
    }

    /// Notes why an object that exists is treated as absent.
    pub(crate) fn concealed(&self, denial: Option<Denial>) {
        self.with(|entry| entry.facts.concealment = denial.map(Box::new));
    }

    /// Notes that the reply will be a stream, whose start and end are both logged.
    pub(crate) fn streams(&self) {
        self.with(|entry| {
            if let Phase::Unanswered { is_stream } = &mut entry.phase {
                *is_stream = true;
            }
        });
    }

    /// Notes why the request fails, or why its stream ends.
    pub(crate) fn failed(&self, error: &ApiError) {
        self.with(|entry| {
            entry.facts.failure = Some(error.into());
            if entry.phase == Phase::Streaming {
                entry.record(Stage::Complete);
            }
        });
    }

    /// Logs the request before its reply is sent, and tells the caller the entry's id.
    pub(crate) fn answered(&self, code: StatusCode, headers: &mut HeaderMap) {
        self.with(|entry| {
            entry.facts.code = Some(code);
            let is_stream = entry.phase == Phase::Unanswered { is_stream: true }
                || code == StatusCode::SWITCHING_PROTOCOLS;
            let goes_on = is_stream && entry.facts.failure.is_none();
            entry.record(if goes_on { Stage::Started } else { Stage::Complete });
            if let Ok(id) = entry.facts.id.to_string().try_into() {
                headers.insert("audit-id", id);
            }
        });
    }

    fn with(&self, note: impl FnOnce(&mut Entry)) {
        if let Some(entry) = &self.0 {
            note(&mut entry.lock());
        }
    }
}

impl Entry {
    fn record(&mut self, stage: Stage) {
        self.phase = match stage {
            Stage::Started => Phase::Streaming,
            Stage::Complete => Phase::Complete,
        };
        let cause = self.facts.cause();
        if cause != Cause::Routine || self.log.everything {
            self.log.record(&self.facts.payer(), cause, self.facts.event(stage));
        }
    }
}

/// A stream has ended, or the caller has hung up without waiting for the answer.
impl Drop for Entry {
    fn drop(&mut self) {
        if self.phase != Phase::Complete {
            self.record(Stage::Complete);
        }
    }
}
