//! All that a credential can read and change, and which of its writes no move accounts for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use objects::kind;
use objects::meta::Meta;

use super::Right;
use super::asking::{Asker, Leave, UNLISTED, covers, title};
use super::moves::{Move, parts};
use super::probes::Effect;
use super::telling::references;
use crate::{Resource, scope};

const VERBS: [&str; 8] =
    ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];

/// The group and the name of every built-in resource and subresource.
static BUILT_IN: LazyLock<BTreeSet<(String, String)>> = LazyLock::new(|| {
    let mut all = BTreeSet::new();
    for kind in kind::builtin() {
        let below = kind.subresources.iter().map(|it| format!("{}/{}", kind.plural, it.name));
        all.extend(below.chain([kind.plural.clone()]).map(|name| (kind.group.clone(), name)));
    }
    all
});

pub(super) fn of(asker: &Asker, moves: &[Move]) -> Vec<Right> {
    let mut rights = BTreeMap::new();
    for resource in resources(asker) {
        let targets = asker.targets(&resource);
        let listed = asker.rules_on(&resource).into_iter().flat_map(|(_, rule)| &rule.verbs);
        let listed: BTreeSet<_> = listed.map(String::as_str).collect();
        let usual = VERBS.into_iter().filter(|verb| listed.contains(verb) || listed.contains("*"));
        let others = listed.iter().copied().filter(|verb| !VERBS.contains(verb) && *verb != "*");
        for verb in usual.chain(others) {
            for leave in asker.widest(verb, &targets, |_| true) {
                let right = right(&leave, moves);
                let key = (
                    [&right.resource, &right.namespace, &right.name].map(String::clone),
                    (right.own_only, right.unjudged),
                    right.binding.as_ref().map(ToString::to_string),
                );
                rights.entry(key).or_insert(right).verbs.push(verb.to_owned());
            }
        }
    }
    rights.into_values().collect()
}

fn right(leave: &Leave, moves: &[Move]) -> Right {
    let (request, target) = (leave.permit.request(), &leave.target);
    let is_explained = |by: &Move| {
        by.probe.effect != Effect::Reshapes
            && parts(&by.leave.target)[..3] == parts(target)[..3]
            && by.verbs.contains(&request.verb)
            && covers(&by.leave.target, target)
    };
    // The last lets a node renew its own certificate.
    let is_harmless = target.resource == "events"
        || target.resource.ends_with("reviews")
        || target.subresource == "selfnodeclient";
    let is_harmless = is_harmless && kind::is_builtin_group(&target.group);
    Right {
        verbs: Vec::new(),
        resource: title(target).replace(UNLISTED, "*"),
        namespace: target.namespace.clone(),
        name: target.name.clone(),
        own_only: leave.is_own,
        unjudged: !(leave.is_own
            || scope::is_read(request)
            || is_harmless
            || moves.iter().any(is_explained)),
        binding: references(leave.permit.grant()).map(|[binding, _]| binding),
    }
}

/// The resources that its roles list. A scope answers for one at a time, so under one a wildcard
/// becomes every resource that the scope can tell apart.
fn resources(asker: &Asker) -> Vec<Resource> {
    let mut all = BTreeSet::new();
    for (_, rule) in &asker.grants {
        for group in &rule.api_groups {
            all.extend(rule.resources.iter().map(|resource| (&**group, &**resource)));
        }
    }
    if asker.is_scoped && all.iter().any(|(group, name)| *group == "*" || name.starts_with('*')) {
        all.extend(BUILT_IN.iter().map(|(group, name)| (&**group, &**name)));
        for rule in &asker.scope_rules {
            for group in rule.texts("/apiGroups") {
                all.extend(rule.texts("/resources").map(|resource| (group, resource)));
            }
        }
    }
    let shown =
        |part: &str| if asker.is_scoped { part.replace('*', UNLISTED) } else { part.into() };
    // Everyone may ask about themselves.
    let telling = all.into_iter().filter(|(_, name)| !name.starts_with("selfsubject"));
    telling.map(|(group, name)| Resource::new(&shown(group), &shown(name))).collect()
}
