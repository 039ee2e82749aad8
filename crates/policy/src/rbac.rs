//! Role-based access control, as stock Kubernetes has it.

mod escalation;
mod index;
mod roles;
mod rule;
mod signers;
mod subject;

use std::collections::HashSet;

pub(crate) use escalation::{can_escalate, check_escalation};
pub use index::Binding;
pub(crate) use index::Index;
pub(crate) use rule::Gap;
pub use rule::Rule;
pub(crate) use signers::{check_signer, signer_condition};
pub use subject::Subject;

use crate::{Grant, Identity, Request, State};

/// The API group of roles and bindings.
pub const GROUP: &str = "rbac.authorization.k8s.io";

/// The role that allows `request`, or else the webhook's word for it.
pub(crate) fn grant(state: &State, identity: &Identity, request: &Request) -> Option<Grant> {
    let binding = state.rbac.binding_that_allows(identity, request);
    binding.map(Grant::Binding).or_else(|| request.webhook_grant.clone().map(Grant::Webhook))
}

/// The rules that roles give `identity` in `namespace`, cluster-wide ones included. A role counts
/// once, however often it is bound.
pub fn rules_of<'a>(
    state: &'a State,
    identity: &'a Identity,
    namespace: &'a str,
) -> impl Iterator<Item = &'a Rule> {
    let mut seen = HashSet::new();
    state
        .rbac
        .bindings_of(identity, namespace)
        .filter(move |&binding| seen.insert((&binding.role_namespace, &binding.role)))
        .flat_map(|binding| state.rbac.rules_bound_by(binding))
}

/// The rules that roles give `identity` anywhere, each with the namespace that it holds in.
pub(crate) fn grants_of<'a>(
    state: &'a State,
    identity: &'a Identity,
) -> impl Iterator<Item = (&'a str, &'a Rule)> {
    let bindings = state.rbac.held_anywhere(identity);
    bindings.flat_map(|binding| {
        state.rbac.rules_bound_by(binding).iter().map(|rule| (&*binding.namespace, rule))
    })
}
