//! Puts needs to a scope, through the code that decides real requests.

use serde_json::json;

use super::draft::Draft;
use super::need::{NODE, Need};
use crate::scope::index::Scope;
use crate::scope::relation::Relation;
use crate::scope::{Bound, Related, confine};
use crate::{Condition, Identity, Request, State, extra};

/// Some rules and then the defaults, on the node that stands for all.
pub(super) struct Trial<'a> {
    state: &'a State,
    scope: Scope,
    caller: Identity,
}

impl<'a> Trial<'a> {
    pub(super) fn new<'r>(state: &'a State, rules: impl IntoIterator<Item = &'r Draft>) -> Self {
        let rules = Vec::from_iter(rules.into_iter().map(Draft::to_value));
        let mut caller = Identity::default();
        caller.note(extra::NODE_NAME, NODE);
        Self { state, scope: Scope::read("", &json!({"spec": {"rules": rules}})), caller }
    }

    /// The bounds within which the need is met, if it is.
    pub(super) fn bounds(&self, need: &Need) -> Option<Vec<Bound>> {
        let (request, mut bounds) = (need.request(), Vec::new());
        confine(self.state, &self.scope, &self.caller, &request, &mut bounds).ok()?;
        let is_met = (bounds.iter().flat_map(|bound| &bound.conditions))
            .all(|condition| self.may_hold(condition, need, &request));
        is_met.then_some(bounds)
    }

    pub(super) fn allows(&self, need: &Need) -> bool {
        self.bounds(need).is_some()
    }

    pub(super) fn refused<'n>(&self, needs: &[&'n Need]) -> Vec<&'n Need> {
        needs.iter().copied().filter(|need| !self.allows(need)).collect()
    }

    /// There is no object to check, so a condition holds unless what is known speaks against it.
    fn may_hold(&self, condition: &Condition, need: &Need, request: &Request) -> bool {
        match condition {
            Condition::Related(related) => !need.is_foreign && self.may_own(related, need, request),
            Condition::NamedAmong(names) => need.name.is_empty() || names.contains(&need.name),
            Condition::OnlyChanges(allowed) => need.changes.as_ref().is_none_or(|changed| {
                let mut free = allowed.iter().filter(|change| change.to.is_none());
                free.any(|it| format!("{changed}/").starts_with(&format!("{}/", it.field)))
            }),
            _ => true,
        }
    }

    fn may_own(&self, related: &Related, need: &Need, request: &Request) -> bool {
        let created = request.resource().filter(|_| need.is_creation() && !need.name.is_empty());
        let by_name = created.and_then(|target| {
            related.relation.by_name(self.state, NODE, &target.clone().named(&need.name))
        });
        // Narrow would answer a list of another node's name with nothing.
        let is_anothers = related.relation.pins_the_name() && need.has_fixed_name();
        // A `nodeIs` is a guess, so the request must bear it out.
        !is_anothers
            && by_name
                .unwrap_or(related.is_proven || !matches!(related.relation, Relation::Custom(_)))
    }
}
