//! Where a grant comes from.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::rbac::{Binding, Rule, Subject};
use crate::{Grant, Identity, Permit, Request, State};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "kind")]
pub enum Source {
    Role {
        binding: Reference,
        /// The binding's subject that stands for the caller.
        subject: Option<Subject>,
        role: Reference,
        /// `None` only in a miss, for a role that does not exist.
        rule: Option<Box<Rule>>,
    },
    /// This pod, on the node, refers to the object.
    Pod { namespace: String, name: String },
    /// A grant that no object holds.
    Other { reason: String },
}

/// A role or a binding.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Reference {
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl Source {
    pub(super) fn of_permit(state: &State, permit: &Permit) -> Self {
        Self::of(state, permit.identity(), permit.request(), permit.grant())
    }

    pub(super) fn of(state: &State, identity: &Identity, request: &Request, grant: &Grant) -> Self {
        match (grant, request.resource()) {
            (Grant::Binding(binding), _) => {
                let mut rules = state.rbac.rules_bound_by(binding).iter();
                Self::role(binding, identity, rules.find(|rule| rule.allows(request)))
            }
            (Grant::UsedByPod(name), Some(target)) => {
                Self::Pod { namespace: target.namespace.clone(), name: name.clone() }
            }
            _ => Self::Other { reason: grant.to_string() },
        }
    }

    pub(super) fn role(binding: &Binding, identity: &Identity, rule: Option<&Rule>) -> Self {
        Self::Role {
            binding: Reference::new("RoleBinding", &binding.namespace, &binding.name),
            subject: binding.subject_for(identity),
            role: Reference::new("Role", &binding.role_namespace, &binding.role),
            rule: rule.cloned().map(Box::new),
        }
    }
}

impl Reference {
    pub(crate) fn new(kind: &str, namespace: &str, name: &str) -> Self {
        let scope = if namespace.is_empty() { "Cluster" } else { "" };
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        Self { kind: format!("{scope}{kind}"), namespace, name }
    }
}

/// Reads as `RoleBinding shop/readers`.
impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, namespace, name } = self;
        let slash = if namespace.is_empty() { "" } else { "/" };
        write!(f, "{kind} {namespace}{slash}{}", name.escape_debug())
    }
}
