//! The needs that an account's roles stand for.

use std::collections::BTreeSet;

use objects::kind;

use super::need::{Need, summary};
use super::{Account, KINDS, Suggestion, counted, some_of};
use crate::scope::blocked::for_each_verb;
use crate::{Identity, Request, State, rbac};

/// A rule stands for the product of its lists, which can be vast.
const MOST_GRANTS: usize = 20_000;

/// One need for each request that the account's roles grant.
pub(super) fn needs(state: &State, account: &Account, result: &mut Suggestion) -> BTreeSet<Need> {
    let identity = Identity::service_account(&account.namespace, &account.name);
    let bindings = Vec::from_iter(state.rbac.held_anywhere(&identity));
    let unknown = bindings.iter().filter(|binding| state.rbac.role_bound_by(binding).is_none());
    let unknown = BTreeSet::from_iter(unknown.map(ToString::to_string));
    if bindings.is_empty() {
        result.gaps.push("Nothing in the manifests binds a role to the account.".to_owned());
    } else if !unknown.is_empty() {
        let unknown = some_of(unknown, ", ");
        result.gaps.push(format!("These bind roles that are not in the manifests: {unknown}."));
    }

    let mut granted = rbac::grants_of(state, &identity)
        .flat_map(|(home, rule)| rule.requests(home).map(move |request| (home, request)));
    let (mut needs, mut vague) = (BTreeSet::new(), BTreeSet::new());
    let mut overlong = 0;
    for (home, request) in granted.by_ref().take(MOST_GRANTS) {
        // Each need has a copy of the name.
        if Need::of(&request).is_overlong() {
            overlong += 1;
            continue;
        }
        let groups = groups_meant(&request);
        if groups.is_empty() {
            vague.insert(Need::of(&request));
        }
        for request in for_each_verb(request) {
            let each = groups.iter().map(|it| Need { group: it.clone(), ..Need::of(&request) });
            needs.extend(each.filter(|need| can_be_made(need, home)));
        }
    }
    if overlong > 0 {
        let grants = counted(overlong, "grant");
        result.gaps.push(format!("Left out: {grants} with an overlong name."));
    }
    if granted.next().is_some() {
        result.gaps.push(format!("Only the first {MOST_GRANTS} grants were judged."));
    }
    if !vague.is_empty() {
        result.gaps.push(format!(
            "These grants do not tell what is used, and rules for them would lift the scope. They \
             are left to the defaults; suggest from an audit log: {}.",
            summary(&vague)
        ));
    }
    needs
}

/// The groups that a grant is for. There are none if it is too wide to write a rule for.
fn groups_meant(request: &Request) -> Vec<Option<String>> {
    let Some(target) = request.resource() else {
        let path = Need::of(request).what;
        let is_vague = path.ends_with('*') && matches!(path.trim_end_matches('*'), "" | "/");
        return Vec::from_iter((!is_vague).then_some(None));
    };
    if target.group == "*" {
        let kinds = KINDS.iter().filter(|kind| kind.plural == target.resource);
        return kinds.map(|kind| Some(kind.group.clone())).collect();
    }
    let is_vague = target.resource == "*" && kind::is_builtin_group(&target.group);
    Vec::from_iter((!is_vague).then(|| Some(target.group.clone())))
}

/// Roles multiply their lists out, and so also grant requests that no server takes. `home` is the
/// namespace of the binding.
fn can_be_made(need: &Need, home: &str) -> bool {
    let request = need.request();
    let Some(target) = request.resource() else { return home.is_empty() };
    let is_of_many = matches!(&*need.verb, "list" | "watch" | "deletecollection");
    let is_global =
        target.resource != "namespaces" && kind::is_cluster_scoped(&target.group, &target.resource);
    (!is_of_many || target.subresource.is_empty()) && (!is_global || home.is_empty())
}
