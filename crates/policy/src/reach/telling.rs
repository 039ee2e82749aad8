//! Paths, in words.

use super::asking::title;
use super::graph::{Graph, Hop, NEW_BINDING};
use super::holding::Holding;
use super::probes::Effect;
use super::{Step, StepKind};
use crate::explanation::Reference;
use crate::{Grant, Rules};

/// The binding and the role behind a grant.
pub(super) fn references(grant: &Grant) -> Option<[Reference; 2]> {
    match grant {
        Grant::Binding(it) if it.name != NEW_BINDING => Some([
            Reference::new("RoleBinding", &it.namespace, &it.name),
            Reference::new("Role", &it.role_namespace, &it.role),
        ]),
        _ => None,
    }
}

pub(super) fn steps(graph: &Graph, path: &[Hop]) -> Vec<Step> {
    let name = |id: usize| graph.vertices[id].holding.name(graph.snapshot);
    let mut steps: Vec<Step> = Vec::new();
    for hop in path {
        match (*hop, steps.last_mut()) {
            (Hop::At(id), Some(last)) => last.gains.extend(name(id)),
            (Hop::At(_), None) => {}
            (Hop::Move(id, index), _) => {
                let step = graph.step(id, index);
                let (target, grant) = (&step.leave.target, step.leave.permit.grant());
                let (binding, role) = references(grant).map(|[it, role]| (it, role)).unzip();
                steps.push(Step {
                    kind: step.probe.kind,
                    by: name(id).unwrap_or_default(),
                    action: step.probe.action,
                    verbs: step.verbs.clone(),
                    resource: title(target),
                    namespace: target.namespace.clone(),
                    name: target.name.clone(),
                    grant: match (binding.as_ref().zip(role.as_ref()), grant) {
                        (Some((binding, role)), _) => format!("granted by {binding} of {role}"),
                        (None, Grant::Binding(_)) => "granted by the step before".to_owned(),
                        (None, other) => other.to_string(),
                    },
                    binding,
                    role,
                    gains: Vec::new(),
                });
            }
        }
    }
    steps
}

/// How to take away the first step of a path.
pub(super) fn fix(graph: &Graph, path: &[Hop], first: &Step) -> String {
    let Some(&Hop::Move(id, index)) = path.iter().find(|hop| matches!(hop, Hop::Move(..))) else {
        return String::new();
    };
    let (vertex, step) = (&graph.vertices[id], graph.step(id, index));
    let mut ways = Vec::new();
    if step.probe.effect == Effect::Reshapes {
        ways.push(
            "keep that DaemonSet to its nodes with a label under node-restriction.kubernetes.io/, \
             or with a taint"
                .to_owned(),
        );
    }
    if let Some(bound) = step.leave.permit.bounds().last().filter(|bound| bound.is_enforced)
        && let Some((scope, rule)) = bound.scope.as_ref().zip(bound.rule)
    {
        ways.push(format!("narrow spec.rules[{rule}] of NodeScope {scope:?}"));
    }
    if let Some((binding, role)) = first.binding.as_ref().zip(first.role.as_ref()) {
        ways.push(match first.kind {
            _ if vertex.holding == Holding::Anonymous => {
                format!("take system:anonymous and system:unauthenticated out of {binding}")
            }
            StepKind::Administer => format!("replace {binding} with one for a narrower role"),
            _ => format!("remove {} on {} from {role}", first.verbs.join(", "), first.resource),
        });
    }
    if matches!(vertex.holding, Holding::Token { .. }) && !vertex.is_scoped {
        if graph.rules == Rules::Scoped {
            ways.push("name the account in a NodeScope that is enforced".to_owned());
        }
        ways.push("run its pods only on nodes that you trust".to_owned());
    }
    ways.join(", or ")
}
