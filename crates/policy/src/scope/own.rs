//! What `Own` and `Narrow` allow.

use super::relation::{Related, Relation};
use super::rule::{self, Rule, wanted};
use super::{Bound, Objection, Reach};
use crate::{Condition, Request, Resource, State, node};

/// Holds the request to the objects of `bound`'s node.
pub(super) fn hold(
    state: &State,
    rule: &Rule,
    request: &Request,
    target: &Resource,
    bound: &mut Bound,
) -> Result<(), Objection> {
    let is_read = rule::is_read(request);
    let relation = Relation::of(target, rule, is_read)
        .ok_or_else(|| Objection::NoRelation(wanted(request, "Cluster")))?;
    let limits = if is_read { Vec::new() } else { limits(rule, request, target, bound)? };
    if let Relation::Used(referent) = relation {
        let user = referent.user(state, &bound.node, &target.namespace, &target.name);
        bound.through = user.map(str::to_owned);
    }
    let is_proven = match request.verb.as_str() {
        // The name has led to a pod, whatever the verb.
        _ if bound.through.is_some() => true,
        "list" | "watch" | "deletecollection" => of_many(state, &relation, request, target, bound)?,
        // Nothing is hidden by refusing a creation aloud.
        "create" if target.subresource.is_empty() => false,
        _ if target.name.is_empty() => false,
        _ => match relation.by_name(state, &bound.node, target) {
            Some(false) => return Err(Objection::Unrelated(wanted(request, "Cluster"))),
            known => known.is_some(),
        },
    };
    let related = Related { node: bound.node.clone(), relation, is_proven };
    bound.conditions.push(Condition::Related(related));
    bound.conditions.extend(limits);
    Ok(())
}

/// Lets a request for a collection pass, and says whether it proves the relation by itself.
fn of_many(
    state: &State,
    relation: &Relation,
    request: &Request,
    target: &Resource,
    bound: &Bound,
) -> Result<bool, Objection> {
    if relation.is_selected(state, &bound.node, target) {
        // An Event may be about an earlier pod of that name.
        return Ok(relation.is_intrinsic());
    }
    let is_named = !target.name.is_empty();
    if relation.is_intrinsic() {
        // A list of one name is a get, and a watch of it must last to see the object go.
        let is_a_get = is_named && !relation.pins_the_name();
        if is_a_get || bound.reach == Reach::Narrow {
            return Ok(false);
        }
    } else if is_named && relation.by_name(state, &bound.node, target) == Some(true) {
        return Ok(true);
    }
    let rule = wanted(request, if relation.is_intrinsic() { "Narrow" } else { "Cluster" });
    Err(match relation.selector(&bound.node) {
        Some(selector) => Objection::NoSelector { selector, rule },
        None => Objection::NoName(rule),
    })
}

/// What limits a write beyond the relation, since some of a node's own objects lead off the node.
fn limits(
    rule: &Rule,
    request: &Request,
    target: &Resource,
    bound: &Bound,
) -> Result<Vec<Condition>, Objection> {
    let keeps = |field: &str| Condition::Keeps(field.to_owned());
    let beyond_node = || Objection::BeyondNode(wanted(request, "Cluster"));
    let is_update = matches!(request.verb.as_str(), "update" | "patch");
    let mut limits = match (&*target.group, &*target.resource, &*target.subresource, &*request.verb)
    {
        ("", "pods", "", "create")
        | ("", "pods", "binding" | "ephemeralcontainers" | "resize", _)
        | ("storage.k8s.io", "volumeattachments", "", "create") => {
            return Err(Objection::NeedsCluster(wanted(request, "Cluster")));
        }
        ("", "nodes", "" | "status", _) if is_update => node::own_node(&bound.node, Vec::new()),
        ("", "nodes", "", _) => return Err(beyond_node()),
        ("", "pods", "status", _) => node::own_status(&bound.node),
        ("", "pods", "", _) if is_update && rule.mutable.is_empty() => return Err(beyond_node()),
        // Its owner would become one of the node's objects.
        ("", "pods", "", _) if is_update => {
            vec![keeps("/spec"), keeps("/metadata/ownerReferences")]
        }
        _ => Vec::new(),
    };
    if !rule.mutable.is_empty() {
        limits.retain(|limit| !matches!(limit, Condition::OnlyChanges(_)));
    }
    Ok(limits)
}
