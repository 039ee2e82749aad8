//! An outside authorizer as a source of grants.
//!
//! Asking it is I/O, and so is left to the server: when a denial [wants only a
//! grant](Denial::wants_only_a_grant) the server asks, and on a yes has the request decided again
//! [with that grant](Request::granted_by_webhook). Bounds then apply as they do to any role.

use std::sync::Arc;

use crate::decision::judge;
use crate::{Condition, Denial, Identity, Permit, Refusal, Request, State, decide};

/// What the bounds alone make of a request, for a cluster whose own RBAC grants or refuses it.
pub fn confine(state: &State, identity: Arc<Identity>, request: Request) -> Result<Permit, Denial> {
    let mut permit = decide(state, identity, request.granted_by_webhook(""))?;
    let is_rbac =
        |it: &Condition| matches!(it, Condition::NoEscalation | Condition::RightOnSigner(_));
    permit.terms.conditions.retain(|condition| !is_rbac(condition));
    Ok(permit)
}

impl Request {
    /// The same request, which the webhook has allowed for `reason`.
    #[must_use]
    pub fn granted_by_webhook(self, reason: impl Into<String>) -> Self {
        Self { webhook_grant: Some(reason.into()), ..self }
    }
}

impl Denial {
    /// Whether one more grant would allow the request. None gets past a bound.
    pub fn wants_only_a_grant(&self, state: &State) -> bool {
        self.despite_a_grant(state).is_none()
    }

    /// The bound that would refuse the request even if it were granted.
    pub(crate) fn despite_a_grant(&self, state: &State) -> Option<Refusal> {
        let supposed = Request::clone(&self.request).granted_by_webhook("");
        judge(state, &self.identity, &supposed).err()
    }
}
