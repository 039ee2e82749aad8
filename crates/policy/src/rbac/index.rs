//! Roles and bindings, indexed so that a decision reads only the caller's own.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use objects::meta::Meta;
use serde_json::Value;

use super::Rule;
use super::roles::{RoleId, Roles};
use crate::identity::service_account_user;
use crate::{Identity, Request};

/// The namespace of ClusterRoles and ClusterRoleBindings.
const CLUSTER: &str = "";

/// A RoleBinding, or with no namespace a ClusterRoleBinding.
#[derive(Debug, PartialEq, Eq)]
pub struct Binding {
    pub namespace: String,
    pub name: String,
    /// The role's namespace: empty for a ClusterRole.
    pub role_namespace: String,
    pub role: String,
    /// Sorted, as are the groups.
    pub(super) users: Vec<String>,
    pub(super) groups: Vec<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Index {
    roles: Roles,
    namespaces: HashMap<String, Namespace>,
}

#[derive(Debug, Default)]
struct Namespace {
    bindings: HashMap<String, Arc<Binding>>,
    by_user: BySubject,
    by_group: BySubject,
}

#[derive(Debug, Default)]
struct BySubject(HashMap<String, Vec<Held>>);

/// A role that a subject holds. It is weighed once, through however many bindings it comes.
#[derive(Debug)]
struct Held {
    role: RoleId,
    bindings: Vec<Arc<Binding>>,
}

impl Binding {
    pub(super) fn read(namespace: &str, name: &str, object: &Value) -> Self {
        let (mut users, mut groups) = (Vec::new(), Vec::new());
        for subject in object.items("/subjects") {
            let name = subject.text("/name");
            match (subject.text("/kind"), subject.text("/namespace")) {
                ("User", _) => users.push(name.to_owned()),
                ("Group", _) => groups.push(name.to_owned()),
                ("ServiceAccount", "") => users.push(service_account_user(namespace, name)),
                ("ServiceAccount", home) => users.push(service_account_user(home, name)),
                _ => {}
            }
        }
        // Each repeat would be weighed again in every decision, and searched for on removal.
        for subjects in [&mut users, &mut groups] {
            subjects.sort_unstable();
            subjects.dedup();
        }
        let role_namespace =
            if object.text("/roleRef/kind") == "Role" { namespace } else { CLUSTER };
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            role_namespace: role_namespace.to_owned(),
            role: object.text("/roleRef/name").to_owned(),
            users,
            groups,
        }
    }

    /// Whether it counts where `request` is aimed.
    pub(crate) fn holds_for(&self, request: &Request) -> bool {
        [CLUSTER, namespace_of(request)].contains(&self.namespace.as_str())
    }
}

impl Index {
    /// Stores or removes a role, and says whether it replaced one.
    pub(crate) fn set_role(&mut self, namespace: &str, name: &str, role: Option<&Value>) -> bool {
        self.roles.set(namespace, name, role.map(Rule::all_of))
    }

    /// Stores or removes a binding, and says whether it replaced one.
    pub(crate) fn set_binding(
        &mut self,
        namespace: &str,
        name: &str,
        binding: Option<&Value>,
    ) -> bool {
        let index = self.namespaces.entry(namespace.to_owned()).or_default();
        let old = index.bindings.remove(name);
        if let Some(old) = &old {
            let role = self.roles.unbind(&old.role_namespace, &old.role);
            index.by_user.remove(&old.users, role, old);
            index.by_group.remove(&old.groups, role, old);
        }
        if let Some(binding) = binding {
            let binding = Arc::new(Binding::read(namespace, name, binding));
            let role = self.roles.bind(&binding.role_namespace, &binding.role);
            index.by_user.add(&binding.users, role, &binding);
            index.by_group.add(&binding.groups, role, &binding);
            index.bindings.insert(name.to_owned(), binding);
        } else if index.bindings.is_empty() {
            self.namespaces.remove(namespace);
        }
        old.is_some()
    }

    pub(super) fn binding_that_allows(
        &self,
        identity: &Identity,
        request: &Request,
    ) -> Option<Arc<Binding>> {
        let allows = self.roles.allowing(request);
        let mut held = self.around(namespace_of(request)).flat_map(|index| index.held_by(identity));
        held.find(|held| allows(held.role))?.bindings.first().cloned()
    }

    /// The bindings that name `identity`, cluster-wide and in `namespace`.
    pub(super) fn bindings_of<'a>(
        &'a self,
        identity: &'a Identity,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Arc<Binding>> + use<'a> {
        let held = self.around(namespace).flat_map(|index| index.held_by(identity));
        held.flat_map(|held| &held.bindings)
    }

    /// One binding for each role that `identity` holds, in each place where it holds it.
    pub(crate) fn held_anywhere<'a>(
        &'a self,
        identity: &'a Identity,
    ) -> impl Iterator<Item = &'a Arc<Binding>> {
        let held = self.namespaces.values().flat_map(|index| index.held_by(identity));
        held.filter_map(|held| held.bindings.first())
    }

    /// The bindings that give `request` to their subjects.
    pub(crate) fn bindings_that_allow(
        &self,
        request: &Request,
    ) -> impl Iterator<Item = &Arc<Binding>> {
        let bindings = self.around(namespace_of(request)).flat_map(|index| index.bindings.values());
        bindings
            .filter(|binding| self.rules_bound_by(binding).iter().any(|rule| rule.allows(request)))
    }

    /// The rules of the role that `binding` names, if that role exists.
    pub(crate) fn role_bound_by(&self, binding: &Binding) -> Option<&[Rule]> {
        self.roles.named(&binding.role_namespace, &binding.role)
    }

    pub(crate) fn rules_bound_by(&self, binding: &Binding) -> &[Rule] {
        self.role_bound_by(binding).unwrap_or_default()
    }

    /// The bindings that count in `namespace`: the cluster's, and its own.
    fn around(&self, namespace: &str) -> impl Iterator<Item = &Namespace> + use<'_> {
        let local = self.namespaces.get(namespace).filter(|_| namespace != CLUSTER);
        self.namespaces.get(CLUSTER).into_iter().chain(local)
    }
}

fn namespace_of(request: &Request) -> &str {
    request.resource().map_or(CLUSTER, |resource| &resource.namespace)
}

impl Namespace {
    fn held_by<'a>(&'a self, identity: &'a Identity) -> impl Iterator<Item = &'a Held> {
        let by_groups = identity.groups.iter().flat_map(|group| self.by_group.of(group));
        self.by_user.of(&identity.name).iter().chain(by_groups)
    }
}

impl BySubject {
    /// In the order of the roles' numbers.
    fn of(&self, subject: &str) -> &[Held] {
        self.0.get(subject).map_or(&[], Vec::as_slice)
    }

    fn add(&mut self, subjects: &[String], role: RoleId, binding: &Arc<Binding>) {
        for subject in subjects {
            let held = self.0.entry(subject.clone()).or_default();
            match held.binary_search_by_key(&role, |held| held.role) {
                Ok(at) => held[at].bindings.push(Arc::clone(binding)),
                Err(at) => held.insert(at, Held { role, bindings: vec![Arc::clone(binding)] }),
            }
        }
    }

    fn remove(&mut self, subjects: &[String], role: RoleId, binding: &Arc<Binding>) {
        for subject in subjects {
            let Some(held) = self.0.get_mut(subject) else { continue };
            let Ok(at) = held.binary_search_by_key(&role, |held| held.role) else { continue };
            held[at].bindings.retain(|other| !Arc::ptr_eq(other, binding));
            if held[at].bindings.is_empty() {
                held.remove(at);
            }
            if held.is_empty() {
                self.0.remove(subject);
            }
        }
    }
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scope = |namespace: &str| if namespace == CLUSTER { "Cluster" } else { "" };
        let (binding_scope, role_scope) = (scope(&self.namespace), scope(&self.role_namespace));
        write!(f, "{binding_scope}RoleBinding {:?} of {role_scope}Role {:?}", self.name, self.role)
    }
}
