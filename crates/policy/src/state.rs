//! The index of the objects that decisions depend on.

use objects::{kind, node_scope};
use serde::Serialize;
use serde_json::Value;

use crate::{Identity, controllers, node, rbac, scope};

/// Everything that [`decide`](crate::decide) looks at, besides the request.
#[derive(Debug, Default)]
pub struct State {
    pub(crate) rules: Rules,
    pub(crate) rbac: rbac::Index,
    pub(crate) pods: node::Pods,
    pub(crate) nodes: node::Index,
    pub(crate) scopes: scope::Scopes,
    pub(crate) chains: scope::Chains,
    /// The names of the controllers' service accounts.
    pub(crate) controllers: Vec<String>,
}

/// Whose rules a decision follows. RBAC is the same under both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Rules {
    /// Bulkhead's.
    #[default]
    Scoped,
    /// Stock's: there are no NodeScopes, a node is held by NodeRestriction alone, and anonymous
    /// callers can have roles. Only what a node can gain by that is modelled, not its wider reads
    /// or its mirror pods.
    Stock,
}

impl Rules {
    /// Whether a node may have the Secrets and the token of a pod, or the Secrets of a volume.
    pub(crate) fn serve(self, is_finished: bool) -> bool {
        !is_finished || self == Self::Stock
    }
}

/// The stored objects, for the few conditions that compare a write with another object.
pub trait Objects {
    fn get(&self, group: &str, resource: &str, namespace: &str, name: &str) -> Option<Value>;
    fn all(&self, group: &str, resource: &str) -> Vec<Value>;
}

/// For checking the conditions of RBAC and of scopes. Only those on nodes and controllers look at
/// other objects.
pub struct NoObjects;

impl Objects for NoObjects {
    fn get(&self, _: &str, _: &str, _: &str, _: &str) -> Option<Value> {
        None
    }

    fn all(&self, _: &str, _: &str) -> Vec<Value> {
        Vec::new()
    }
}

/// Whose rights a change may have narrowed, so that their open streams can be checked again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Narrowed {
    Nobody,
    Node(String),
    Anyone,
}

impl State {
    /// An empty state, in which decisions follow `rules`.
    pub fn under(rules: Rules) -> Self {
        Self { rules, ..Self::default() }
    }

    /// An empty state, in which these service accounts of `kube-system` have the controllers' bounds.
    pub fn with_controllers(controllers: Vec<String>) -> Self {
        Self { controllers, ..Self::default() }
    }

    /// Keeps nodes from claiming an address in `range`, parts of which later nodes will be given.
    pub fn reserve_for_pods(&mut self, range: ipnet::Ipv4Net) {
        self.nodes.network.pod_range = Some(range.into());
    }

    /// The controller that `identity` is.
    pub fn controller<'a>(&self, identity: &'a Identity) -> Option<&'a str> {
        let (namespace, name) = identity.as_service_account()?;
        (namespace == controllers::NAMESPACE && self.controllers.iter().any(|own| own == name))
            .then_some(name)
    }

    /// Whether a NodeScope, or the default one, subtracts from what `identity` is granted.
    pub fn is_scoped(&self, identity: &Identity) -> bool {
        self.rules == Rules::Scoped && self.scopes.hold_back(identity)
    }

    /// Records that an object now reads as `object`, or is gone. Most resources change nothing.
    pub fn apply(
        &mut self,
        group: &str,
        resource: &str,
        namespace: &str,
        name: &str,
        object: Option<&Value>,
    ) -> Narrowed {
        self.chains.set((group, resource), namespace, name, object);
        let replaced = match (group, resource) {
            ("", "pods") => {
                return self
                    .pods
                    .set(self.rules, namespace, name, object)
                    .map_or(Narrowed::Nobody, Narrowed::Node);
            }
            (kind::OWN_GROUP, node_scope::RESOURCE) => self.scopes.set(name, object),
            (rbac::GROUP, "roles" | "clusterroles") => self.rbac.set_role(namespace, name, object),
            (rbac::GROUP, "rolebindings" | "clusterrolebindings") => {
                self.rbac.set_binding(namespace, name, object)
            }
            other => return self.nodes.apply(self.rules, other, name, object),
        };
        if replaced { Narrowed::Anyone } else { Narrowed::Nobody }
    }
}
