//! The policy's decision, with the [`webhook`] heard where only a grant is missing.

mod answers;
mod lease;
mod review;
mod webhook;

use std::sync::Arc;

use policy::{Denial, Identity, Permit, Request, Resource};

pub(crate) use self::lease::Lease;
pub(crate) use self::webhook::Webhook;
pub use self::webhook::{WebhookConfig, WebhookTransport};
use crate::authentication::Caller;
use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::server::Shared;
use crate::storage::Access;

/// All that a caller is told of a webhook that failed. The server's log has the cause.
pub(crate) const UNANSWERED: &str = "the authorization webhook gave no answer";

pub(crate) struct Decision {
    pub(crate) outcome: Result<Permit, Denial>,
    /// Whether the webhook was asked in vain, and so might have allowed the request.
    pub(crate) is_unanswered: bool,
    lease: Option<Lease>,
}

/// Decides whether `identity` may make `request`, in this `version` of its resource.
pub(crate) async fn decide(
    server: &Shared,
    identity: &Arc<Identity>,
    request: Request,
    version: &str,
) -> Decision {
    let mut decision = Decision {
        outcome: server.storage.decide(identity, request),
        is_unanswered: false,
        lease: None,
    };
    if let (Some(webhook), Err(denial)) = (&server.webhook, &decision.outcome)
        && server.storage.with_policy(|state| denial.wants_only_a_grant(state))
    {
        let question = review::question(identity, &denial.request, version);
        let answer = webhook.ask(&question).await;
        decision.is_unanswered = answer.is_none();
        if let Some(answers::Answer { grant: Some(reason), until }) = answer {
            let request = Request::clone(&denial.request).granted_by_webhook(reason);
            decision.lease = Some(Lease::new(webhook, question, until, denial.clone()));
            decision.outcome = server.storage.decide(identity, request);
        }
    }
    decision
}

/// Decides a request that will be carried out. If the webhook's word allows it, `caller` from then
/// on counts only while that word stands.
pub(crate) async fn authorize(
    server: &Shared,
    caller: &mut Arc<Caller>,
    request: Request,
    version: &str,
) -> Result<Permit> {
    let Decision { outcome, is_unanswered, lease } =
        decide(server, &caller.identity, request, version).await;
    if let Some(lease) = lease {
        Arc::make_mut(caller).leases.push(lease);
    }
    outcome.map_err(|denial| refusal(denial, is_unanswered))
}

fn refusal(denial: Denial, is_unanswered: bool) -> ApiError {
    let error = ApiError::from(denial);
    if is_unanswered { error.remarking(UNANSWERED) } else { error }
}

impl Call {
    /// The same caller's access for another request, if that is allowed too.
    pub(crate) async fn redecide(&self, verb: &str, target: Resource) -> Result<Access> {
        let (mut caller, version) = (Arc::clone(self.access.caller()), &self.served().version);
        let permit = authorize(&self.server, &mut caller, Request::new(verb, target), version);
        let permit = permit.await?;
        Ok(self.storage().open(caller, permit, version)?.reporting_to(&self.warnings))
    }
}
