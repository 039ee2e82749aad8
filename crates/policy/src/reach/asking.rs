//! Puts questions to the decision on behalf of one credential.
//!
//! Roles and scopes only suggest which questions are worth asking. Every answer is the decision's.

use std::collections::BTreeSet;
use std::sync::Arc;

use objects::kind;
use objects::meta::Meta;
use serde_json::Value;

use super::holding::{Anchor, HERE, Holding};
use super::snapshot::Snapshot;
use crate::decision::Terms;
use crate::identity::account_of;
use crate::rbac::{self, Gap, Rule};
use crate::{
    Condition, Identity, NoObjects, Objection, Permit, Refusal, Request, Resource, State, decide,
    node,
};

/// Stands for a namespace or a name that no rule lists, and so for nearly all of them.
pub(super) const UNLISTED: &str = "(any)";

pub(super) struct Asker<'a> {
    pub(super) state: &'a State,
    pub(super) identity: &'a Arc<Identity>,
    /// Its roles' rules, each with the namespace that it holds in.
    pub(super) grants: Vec<(&'a str, &'a Rule)>,
    pub(super) is_scoped: bool,
    pub(super) scope_rules: Vec<&'a Value>,
    /// Whether the opponent chooses the node that it is held to.
    roams: bool,
}

/// A request that is allowed.
#[derive(Clone)]
pub(super) struct Leave {
    pub(super) permit: Permit,
    /// What it is for. An empty namespace or name stands for any.
    pub(super) target: Resource,
    /// Whether it reaches only the lost node's own objects.
    pub(super) is_own: bool,
}

impl<'a> Asker<'a> {
    pub(super) fn new(
        snapshot: &'a Snapshot,
        state: &'a State,
        holding: &Holding,
        identity: &'a Arc<Identity>,
    ) -> Self {
        let is_scoped = state.is_scoped(identity);
        let users = [Some(&*identity.name), identity.carried_scope()].into_iter().flatten();
        let accounts: Vec<_> = users.filter(|_| is_scoped).filter_map(account_of).collect();
        let is_loose =
            matches!(holding, Holding::Token { issue, .. } if issue.anchor == Anchor::Anywhere);
        let grants = rbac::grants_of(state, identity);
        Self {
            state,
            identity,
            grants: grants.filter(|(_, rule)| !rule.resources.is_empty()).collect(),
            is_scoped,
            scope_rules: snapshot.roles.scope_rules(&accounts),
            roams: is_scoped && is_loose,
        }
    }

    /// The rules that list a resource, whatever their verbs and names.
    pub(super) fn rules_on(&self, resource: &Resource) -> Vec<(&'a str, &'a Rule)> {
        let request = Request::new("", resource.clone());
        let lists = |rule: &Rule| rule.gaps(&request).all(|it| matches!(it, Gap::Verb | Gap::Name));
        self.grants.iter().copied().filter(|(_, rule)| lists(rule)).collect()
    }

    /// The parts of a resource about which answers can differ, the widest first.
    pub(super) fn targets(&self, resource: &Resource) -> Vec<Resource> {
        let listed = |field| self.scope_rules.iter().flat_map(move |rule| rule.texts(field));
        let mut parts = BTreeSet::new();
        for (home, rule) in self.rules_on(resource) {
            let mut namespaces = vec![home];
            if is_cluster_scoped(resource) {
                namespaces.retain(|it| it.is_empty());
            } else if home.is_empty() {
                namespaces.extend(listed("/namespaces"));
                // The right to bind or escalate may hold in fewer places than the right to write.
                let homes = self.grants.iter().map(|(home, _)| *home);
                namespaces.extend(homes.filter(|_| resource.group == rbac::GROUP));
            }
            let mut names: Vec<_> = rule.resource_names.iter().map(String::as_str).collect();
            if names.is_empty() {
                names.extend(listed("/names").chain([""]));
            }
            for namespace in namespaces {
                parts.extend(names.iter().map(|name| (namespace, *name)));
            }
        }
        let target = |(namespace, name)| resource.clone().within(namespace).named(name);
        parts.into_iter().map(target).collect()
    }

    /// Where `verb` is allowed and `is_wanted`, without the parts of what is already among them.
    pub(super) fn widest(
        &self,
        verb: &str,
        targets: &[Resource],
        is_wanted: impl Fn(&Leave) -> bool,
    ) -> Vec<Leave> {
        let mut found: Vec<Leave> = Vec::new();
        for target in targets {
            if !found.iter().any(|it| !it.is_own && covers(&it.target, target)) {
                found.extend(self.ask(verb, target).filter(&is_wanted));
            }
        }
        found
    }

    pub(super) fn ask(&self, verb: &str, target: &Resource) -> Option<Leave> {
        let mut asked = target.clone();
        if asked.namespace.is_empty() && !is_cluster_scoped(target) {
            asked.namespace = UNLISTED.to_owned();
        }
        if self.roams && target.resource == "nodes" && target.name.is_empty() {
            asked.name = HERE.to_owned();
        } else if asked.name.is_empty() && (verb != "create" || !target.subresource.is_empty()) {
            asked.name = UNLISTED.to_owned();
        }
        let request = Request::new(verb, asked);
        let (permit, is_own) = match decide(self.state, Arc::clone(self.identity), request) {
            Ok(permit) => {
                let is_own = permit.conditions().iter().any(ties_to_the_node);
                (permit, is_own)
            }
            Err(denial) if is_for_own_objects(&denial.refusal) => {
                let grant = rbac::grant(self.state, self.identity, &denial.request)?;
                let terms =
                    Terms { grant, conditions: Vec::new(), bounds: Vec::new(), waived: Vec::new() };
                (Permit { identity: denial.identity, request: *denial.request, terms }, true)
            }
            Err(_) => return None,
        };
        Some(Leave { permit, target: target.clone(), is_own: is_own && !self.roams })
    }

    /// Whether RBAC's own checks, such as that against escalation, let `object` be written.
    pub(super) fn accepts(&self, leave: &Leave, object: &Value) -> bool {
        let mut checks = leave.permit.conditions().iter().filter(|it| !it.bounds_a_caller());
        checks.all(|it| it.check(self.state, &NoObjects, &leave.permit, None, Some(object)).is_ok())
    }
}

impl Leave {
    /// Whether it can be used freely on `field`, or some part of that. `""` is the whole object.
    pub(super) fn reaches(&self, field: &str) -> bool {
        let is_within = |part: &str, whole: &str| {
            part.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.permit.conditions().iter().all(|condition| match condition {
            Condition::OnlyChanges(allowed) => allowed.iter().any(|change| {
                change.to.is_none()
                    && (is_within(field, &change.field) || is_within(&change.field, field))
            }),
            Condition::Keeps(kept) => !is_within(field, kept),
            Condition::KubeletLabels => (field.strip_prefix("/metadata/labels/"))
                .is_none_or(|key| node::stock::is_kubelets(&key.replace("~1", "/"))),
            // A controller's bounds. What they leave is not judged.
            Condition::MetadataOnly
            | Condition::ChildOf(_)
            | Condition::Placeable
            | Condition::AggregatedRules
            | Condition::TokenForSecret
            | Condition::TokenForKubeconfig => false,
            _ => true,
        })
    }
}

/// Whether all of `part` is in `whole`.
pub(super) fn covers(whole: &Resource, part: &Resource) -> bool {
    ["", &part.namespace].contains(&&*whole.namespace) && ["", &part.name].contains(&&*whole.name)
}

/// Reads as `deployments.apps/scale`.
pub(super) fn title(resource: &Resource) -> String {
    let Resource { group, resource, subresource, .. } = resource;
    let mark = |part: &str, mark| if part.is_empty() { "" } else { mark };
    format!("{resource}{}{group}{}{subresource}", mark(group, "."), mark(subresource, "/"))
}

fn is_cluster_scoped(target: &Resource) -> bool {
    matches!(&*target.resource, "users" | "groups" | "signers")
        || target.group == "admissionregistration.k8s.io"
        || kind::is_cluster_scoped(&target.group, &target.resource)
}

fn ties_to_the_node(condition: &Condition) -> bool {
    matches!(
        condition,
        Condition::Related(_)
            | Condition::OnNode(_)
            | Condition::MadeFor(_)
            | Condition::Named(_)
            | Condition::EventOfNode(_)
            | Condition::TokenForPodOn(_)
    )
}

/// Whether the request would have passed, had it named one of the node's objects.
fn is_for_own_objects(refusal: &Refusal) -> bool {
    use Objection::{NoName, NoSelector, Unrelated};
    matches!(refusal, Refusal::OutOfScope(_, Unrelated(_) | NoSelector { .. } | NoName(_)))
}
