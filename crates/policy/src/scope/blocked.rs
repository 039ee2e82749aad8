//! Which of an account's grants its scope will refuse, foreseen from its roles.

use super::{Objection, confine};
use crate::{Identity, Refusal, Request, State, rbac};

/// A rule stands for the product of its lists, which can be vast.
const MOST_REQUESTS_TRIED: usize = 2000;

/// What the verb `*` is taken to mean.
const VERBS: [&str; 5] = ["get", "list", "create", "update", "delete"];

/// A grant that the defaults refuse.
#[derive(Debug)]
pub struct Blocked {
    pub request: Request,
    /// Whether it passes once it selects or names the node's objects.
    pub is_for_want_of_a_selector: bool,
}

/// The grants of `identity` that fall to the defaults of an enforced scope, and are refused there.
/// What a scope's own rule refuses is left out: its author has chosen that.
pub fn blocked_grants(state: &State, identity: &Identity) -> Vec<Blocked> {
    let granted = rbac::grants_of(state, identity).flat_map(|(home, rule)| rule.requests(home));
    let single = granted.flat_map(for_each_verb);
    let blocked = |request: Request| {
        let mut scopes = state.scopes.holding(identity).filter(|scope| scope.is_enforced);
        let refusal = scopes
            .find_map(|scope| confine(state, scope, identity, &request, &mut Vec::new()).err())?;
        let is_for_want_of_a_selector = match refusal {
            Refusal::OutOfScope(bound, objection) if bound.rule.is_none() => match objection {
                // Which objects will be the node's is not known yet.
                Objection::Unrelated(_) => return None,
                Objection::NoSelector { .. } | Objection::NoName(_) => true,
                _ => false,
            },
            _ => return None,
        };
        Some(Blocked { request, is_for_want_of_a_selector })
    };
    single.take(MOST_REQUESTS_TRIED).filter_map(blocked).collect()
}

/// A granted request, or with the verb `*` one for each verb that it is taken to mean.
pub(super) fn for_each_verb(request: Request) -> impl Iterator<Item = Request> {
    let verbs = match request.resource() {
        _ if request.verb != "*" => vec![request.verb.clone()],
        Some(_) => VERBS.map(str::to_owned).to_vec(),
        None => vec!["get".to_owned()],
    };
    verbs.into_iter().map(move |verb| Request { verb, ..request.clone() })
}
