//! NodeScopes: bounds that hold a pod's token to the node that the pod runs on.
//!
//! The [`index`] says which scopes hold an identity. Each is a list of [`rule`]s, followed by the
//! [`defaults`]. A rule gives a [`Bound`], whose reach is mostly the node's [`own`] objects: those
//! that have a [`relation`] to it, some through a [`chain`] of other objects. [`token`] is what a
//! scoped caller may mint, and [`blocked`] foresees which grants a scope will refuse. [`suggest`]
//! writes a scope from what an account is granted, or was seen to do.

mod blocked;
mod bound;
mod chain;
mod defaults;
mod index;
mod own;
mod relation;
mod rule;
pub mod suggest;
mod token;

use std::sync::Arc;

pub use blocked::{Blocked, blocked_grants};
pub use bound::{Bound, Objection, Reach};
pub(crate) use chain::Chains;
pub(crate) use index::Scopes;
pub use relation::{Fields, Related};
pub(crate) use rule::is_read;
pub use token::Heritage;
pub(crate) use token::check_inherited;

use self::index::Scope;
use self::rule::{Cover, Rule};
use crate::decision::Terms;
use crate::{Change, Condition, Identity, Refusal, Request, State};

/// Subtracts from `terms` what the scopes that hold `identity` do not allow.
pub(crate) fn apply(
    state: &State,
    identity: &Identity,
    request: &Request,
    terms: &mut Terms,
) -> Result<(), Refusal> {
    for scope in state.scopes.holding(identity) {
        let first = terms.bounds.len();
        let verdict = confine(state, scope, identity, request, &mut terms.bounds);
        if scope.is_enforced {
            verdict?;
            let added = terms.bounds[first..].iter().flat_map(|bound| &bound.conditions);
            terms.conditions.extend(added.cloned());
        } else if let Err(refusal) = verdict {
            if let Refusal::OutOfScope(bound, _) = &refusal {
                terms.bounds.push(Bound::clone(bound));
            }
            terms.waived.push(refusal);
        }
    }
    Ok(())
}

/// Walks the rules up to the first that covers the whole request. Those on the way that cover a
/// part of it bind it too, or a list of everything would pass a rule that denies one namespace.
fn confine(
    state: &State,
    scope: &Scope,
    identity: &Identity,
    request: &Request,
    bounds: &mut Vec<Bound>,
) -> Result<(), Refusal> {
    let node = identity.host().unwrap_or_default();
    let new_bound = |rule, reach| Bound {
        scope: scope.name.as_ref().map(Arc::clone),
        rule,
        reach,
        node: node.to_owned(),
        is_enforced: scope.is_enforced,
        conditions: Vec::new(),
        through: None,
    };
    if let Some(objection) = beyond_any_rule(node, request) {
        return Err(new_bound(None, Reach::Deny).refuse(objection));
    }
    let is_read = rule::is_read(request);
    let own = scope.rules.iter().enumerate().map(|(index, rule)| (Some(index), rule));
    for (index, rule) in own.chain(defaults::rules().map(|rule| (None, rule))) {
        let reach = if is_read { rule.read } else { rule.write };
        let Some((reach, cover)) = reach.and_then(|reach| Some((reach, rule.cover(request)?)))
        else {
            continue;
        };
        let mut bound = new_bound(index, reach);
        if let Err(objection) = hold(state, rule, request, &mut bound) {
            return Err(bound.refuse(objection));
        }
        if cover == Cover::Whole || !bound.conditions.is_empty() {
            bounds.push(bound);
        }
        if cover == Cover::Whole {
            return Ok(());
        }
    }
    Err(new_bound(None, Reach::Deny).refuse(Objection::Denied(rule::wanted(request, "Cluster"))))
}

fn beyond_any_rule(node: &str, request: &Request) -> Option<Objection> {
    let asks_for_all = |target: &crate::Resource| {
        [&request.verb, &target.group, &target.resource, &target.subresource]
            .iter()
            .any(|part| *part == "*")
    };
    if node.is_empty() && !defaults::needs_no_node(request) {
        Some(Objection::NoNode)
    } else if request.verb == "impersonate" {
        Some(Objection::Impersonation)
    } else {
        request.resource().is_some_and(asks_for_all).then_some(Objection::Wildcard)
    }
}

/// Gives `bound` the conditions on which `rule` allows the request.
fn hold(state: &State, rule: &Rule, request: &Request, bound: &mut Bound) -> Result<(), Objection> {
    if bound.reach == Reach::Deny {
        return Err(Objection::Denied(rule::wanted(request, "Cluster")));
    }
    let Some(target) = request.resource() else { return Ok(()) };
    if token::is_minted_by(target) {
        bound.conditions = token::conditions(rule, target)?;
        return Ok(());
    }
    if bound.reach != Reach::Cluster {
        own::hold(state, rule, request, target, bound)?;
    }
    if rule::is_nameless_create(request) && !rule.names.is_empty() {
        bound.conditions.push(Condition::NamedAmong(rule.names.clone()));
    }
    if !rule.mutable.is_empty() && !rule::is_read(request) {
        // To delete an object and create it anew would change every field.
        if !matches!(request.verb.as_str(), "update" | "patch") {
            return Err(Objection::OnlyUpdates);
        }
        let fields = rule.mutable.iter().map(|field| Change::any(field));
        bound.conditions.push(Condition::OnlyChanges(fields.collect()));
    }
    Ok(())
}
