//! Who is calling, and the permit without which a handler has no backend.

use std::ops::Deref;
use std::sync::Arc;
use std::time::SystemTime;

use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use store::etcd::proto::ResponseHeader;
use tokio::sync::{OwnedSemaphorePermit, RwLock, watch};
use tonic::Status;

use crate::access::{Client, Denial, Document, Known, Need, Policy, Token, Verifier};
use crate::backend::Backend;
use crate::call::Call;
use crate::origin::Origin;
use crate::status::{Fault, Result, refuse_if};
use crate::{Limits, Shared, reserved};

/// The other end of a connection.
pub(crate) struct Peer {
    origin: Arc<Origin>,
    /// The common name of its certificate.
    certified: Option<String>,
    /// Whether nothing but users and roles keeps it out.
    exposed: bool,
    /// The user that it tried to log in as while authentication was off.
    claimed: Mutex<Option<String>>,
    /// The last token that passed, and against what, so that its signature is checked once.
    verified: Mutex<Option<(Token, Verifier)>>,
}

impl Peer {
    pub(crate) fn new(origin: Arc<Origin>, certified: Option<String>, exposed: bool) -> Self {
        Self { origin, certified, exposed, claimed: Mutex::default(), verified: Mutex::default() }
    }
}

/// One call.
#[derive(Clone)]
pub(crate) struct Caller {
    gate: Arc<Shared>,
    peer: Arc<Peer>,
    call: Call,
    token: Option<HeaderValue>,
    /// A stream outlives the token that opened it, though not the password behind that.
    began: u64,
    /// Held by a call that came without a valid credential.
    seat: Option<Arc<OwnedSemaphorePermit>>,
}

/// Proof that a call was allowed, and the way to the backend.
pub(crate) struct Permit<'a> {
    caller: &'a Caller,
    pub(crate) known: Known,
    /// Whether there are keys that the caller may not touch.
    pub(crate) confined: bool,
}

impl Caller {
    pub(crate) fn new(gate: Arc<Shared>, peer: Arc<Peer>, call: Call, headers: &HeaderMap) -> Self {
        let token = headers.get("token").or_else(|| headers.get("authorization"));
        let token = token.filter(|token| !token.is_empty()).cloned();
        Self { gate, peer, call, token, began: unix_time(), seat: None }
    }

    /// Looks at the credential before any of the request is read. It allows nothing.
    pub(crate) async fn screen(self) -> Result<Self> {
        let access = &self.gate.access;
        if self.is_known(&access.last_seen()) || self.is_known(&access.current().await?.policy) {
            return Ok(self);
        }
        match self.peer.origin.seat_stranger() {
            Some(seat) => Ok(Self { seat: Some(Arc::new(seat)), ..self }),
            None => Err(self.turn_away(Fault::TooManyRequests).await),
        }
    }

    pub(crate) fn is_stranger(&self) -> bool {
        self.seat.is_some()
    }

    /// Refuses a stranger unheard. A client that is told of its credential logs in again.
    pub(crate) async fn turn_away(&self, otherwise: Fault) -> Status {
        if self.call != Call::Authenticate
            && let Err(denial) = self.authorize(&[]).await
        {
            return denial;
        }
        otherwise.into()
    }

    /// For a request that does no more than another call does.
    pub(crate) fn making(self, call: Call) -> Self {
        Self { call, ..self }
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.gate.limits
    }

    pub(crate) fn attaching(&self) -> &RwLock<()> {
        &self.gate.attaching
    }

    pub(crate) fn policy_changes(&self) -> watch::Receiver<Known> {
        self.gate.access.changes()
    }

    /// Ends when the gate stops.
    pub(crate) async fn stopping(&self) {
        self.gate.stopping.cancelled().await;
    }

    /// Decides by the present policy.
    pub(crate) async fn authorize(&self, needs: &[Need]) -> Result<Permit<'_>> {
        self.check(self.gate.access.current().await?, needs)
    }

    /// Decides whether a stream may go on, to send what happened at `revision`.
    pub(crate) async fn reauthorize(&self, revision: i64) -> Result<Permit<'_>> {
        self.check(self.gate.access.as_of(revision).await?, &[])
    }

    /// Changes the users and roles, if the very policy that is changed allows it.
    pub(crate) async fn amend(
        self,
        edit: impl Fn(&mut Document) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Option<ResponseHeader>> {
        let change = tokio::spawn(async move {
            let amended = |known: &Known| {
                self.check(known.clone(), &[])?;
                let mut document = known.policy.document.clone();
                edit(&mut document)?;
                if self.gate.exposed && !document.enabled {
                    return Err(Status::failed_precondition(
                        "this gate listens beyond loopback, so authentication must stay on; \
                         restart it on loopback, or with --allow-insecure",
                    ));
                }
                Ok(document)
            };
            self.gate.access.change(amended).await
        });
        Ok(Some(change.await.map_err(|_| Fault::Stopped)??.header))
    }

    /// Trades a password for a token.
    pub(crate) async fn log_in(&self, user: String, password: String) -> Result<(Known, String)> {
        let known = self.gate.access.current().await?;
        let Document { enabled, users, .. } = &known.policy.document;
        if !enabled {
            *self.peer.claimed.lock() = Some(user);
            return Err(Fault::AuthNotEnabled.into());
        }
        let verifier = users.get(&user).and_then(|user| user.password.clone());
        let verifier = verifier.unwrap_or_else(|| Verifier::decoy(self.limits().bcrypt_cost));
        let (name, life) = (user.clone(), self.limits().token_life.as_secs());
        let token =
            self.hash(move || verifier.log_in(&name, &password, unix_time() + life)).await?;
        Ok((known, token.ok_or_else(|| self.deny(Some(user), &Denial::BadPassword, &[]))?))
    }

    pub(crate) async fn hash<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        self.peer.origin.hash(work).await
    }

    /// A token that has expired counts, since that is routine.
    fn is_known(&self, policy: &Policy) -> bool {
        let Document { enabled, users, .. } = &policy.document;
        match &self.token {
            _ if !enabled => !self.peer.exposed,
            Some(text) => {
                Token::parse(text.as_bytes()).is_some_and(|token| self.is_genuine(&token, policy))
            }
            None => self.peer.certified.as_ref().is_some_and(|name| users.contains_key(name)),
        }
    }

    fn check(&self, known: Known, needs: &[Need]) -> Result<Permit<'_>> {
        let policy = &known.policy;
        let user = if policy.document.enabled {
            self.identify(policy, needs)?
        } else {
            self.peer.claimed.lock().clone().or_else(|| self.peer.certified.clone())
        };
        let is_reserved =
            |need: &&Need| need.span().is_some_and(|it| reserved::contains(&it.start));
        let verdict = match needs.iter().find(is_reserved) {
            Some(need) => Err(Denial::Reserved(need.clone())),
            None if policy.document.enabled => policy.decide(user.as_deref(), self.call, needs),
            None if self.peer.exposed => Err(Denial::Unprotected),
            None => {
                self.gate.access.recent.note(self.client(user), self.call, needs);
                return Ok(Permit { caller: self, known, confined: false });
            }
        };
        if let Err(denial) = verdict {
            return Err(self.deny(user, &denial, needs));
        }
        let confined = !user.is_some_and(|user| policy.is_root(&user));
        Ok(Permit { caller: self, known, confined })
    }

    /// As in etcd, a token counts for more than a certificate.
    fn identify(&self, policy: &Policy, needs: &[Need]) -> Result<Option<String>> {
        let Some(text) = &self.token else { return Ok(self.peer.certified.clone()) };
        let token = Token::parse(text.as_bytes()).filter(|token| self.is_genuine(token, policy));
        let token = token.ok_or_else(|| self.deny(None, &Denial::BadToken, needs))?;
        // This is routine and no denial: the client logs in again.
        refuse_if(token.expires < self.began, Fault::InvalidToken)?;
        Ok(Some(token.user))
    }

    fn is_genuine(&self, token: &Token, policy: &Policy) -> bool {
        let user = policy.document.users.get(&token.user);
        let Some(verifier) = user.and_then(|user| user.password.as_ref()) else { return false };
        let mut verified = self.peer.verified.lock();
        if verified.as_ref().is_some_and(|last| (&last.0, &last.1) == (token, verifier)) {
            return true;
        }
        *verified = verifier.signed(token).then(|| (token.clone(), verifier.clone()));
        verified.is_some()
    }

    fn deny(&self, user: Option<String>, denial: &Denial, needs: &[Need]) -> Status {
        let (call, client) = (self.call, self.client(user));
        let need = match denial {
            Denial::Lacks(need) | Denial::Reserved(need) => Some(need),
            _ => needs.first(),
        };
        let range = need.and_then(Need::span).map(|span| format!(" on {span}")).unwrap_or_default();
        tracing::warn!("denied {call}{range} to {client}: {denial}");
        self.gate.metrics.count_denial(call);
        Status::from(match denial {
            Denial::Anonymous => Fault::UserEmpty,
            Denial::BadToken => Fault::InvalidToken,
            Denial::BadPassword => Fault::LoginFailed,
            _ => Fault::PermissionDenied,
        })
    }

    fn client(&self, user: Option<String>) -> Client {
        Client { user, address: self.peer.origin.address }
    }
}

impl Permit<'_> {
    /// Decides on more, by the same policy.
    pub(crate) fn extend(&self, needs: &[Need]) -> Result<()> {
        self.caller.check(self.known.clone(), needs).map(drop)
    }

    pub(crate) fn header(&self) -> Option<ResponseHeader> {
        Some(self.known.header.clone())
    }

    pub(crate) fn document(&self) -> &Document {
        &self.known.policy.document
    }

    pub(crate) fn advertised(&self) -> &[String] {
        &self.caller.gate.advertised
    }

    pub(crate) fn forecast(&self) -> Vec<String> {
        self.caller.gate.access.recent.forecast(&self.known.policy)
    }
}

impl Deref for Permit<'_> {
    type Target = dyn Backend;

    fn deref(&self) -> &Self::Target {
        &*self.caller.gate.backend
    }
}

fn unix_time() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
