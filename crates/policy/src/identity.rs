//! Who is asking.

use std::collections::BTreeMap;

use objects::meta::Meta;
use objects::node_scope;
use serde_json::Value;

/// Groups with a fixed meaning.
pub mod group {
    /// Everyone who showed a valid credential.
    pub const AUTHENTICATED: &str = "system:authenticated";
    /// Everyone who showed none.
    pub const UNAUTHENTICATED: &str = "system:unauthenticated";
    /// Administrators whom no RBAC change can lock out.
    pub const MASTERS: &str = "system:masters";
    /// Every node.
    pub const NODES: &str = "system:nodes";
    /// Every service account.
    pub const SERVICE_ACCOUNTS: &str = "system:serviceaccounts";
}

/// Keys of [`Identity::extra`] that decisions read.
pub mod extra {
    /// The pod that a token is bound to.
    pub const POD_NAME: &str = "authentication.kubernetes.io/pod-name";
    pub(crate) const POD_UID: &str = "authentication.kubernetes.io/pod-uid";
    /// That pod's node, or the node that the token is bound to.
    pub const NODE_NAME: &str = "authentication.kubernetes.io/node-name";
    /// The token is node-scoped for life: by this user's NodeScope, or else by the default one.
    pub const NODE_SCOPE: &str = "bulkhead.dev/node-scope";
}

const ANONYMOUS: &str = "system:anonymous";
const NODE_PREFIX: &str = "system:node:";
const INVITED_PREFIX: &str = "system:invited:";
const DIALLER_PREFIX: &str = "system:apiserver:dialling:";
const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";

/// A caller, as authentication established it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub name: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

impl Identity {
    /// A user with `groups`, who is also in the group that says whether they are anonymous.
    pub fn new(name: impl Into<String>, groups: impl IntoIterator<Item: Into<String>>) -> Self {
        let groups = groups.into_iter().map(Into::into).collect();
        let mut identity = Self { name: name.into(), groups, ..Self::default() };
        let implied =
            if identity.is_anonymous() { group::UNAUTHENTICATED } else { group::AUTHENTICATED };
        if !identity.is_in(implied) {
            identity.groups.push(implied.to_owned());
        }
        identity
    }

    /// A caller who showed no credential.
    pub fn anonymous() -> Self {
        Self::new(ANONYMOUS, [group::UNAUTHENTICATED])
    }

    /// The agent of the node `name`.
    pub fn node(name: &str) -> Self {
        Self::new(format!("{NODE_PREFIX}{name}"), [group::NODES])
    }

    /// The holder of an invitation for the node `name`.
    pub fn invited(name: &str) -> Self {
        Self::new(format!("{INVITED_PREFIX}{name}"), [group::AUTHENTICATED])
    }

    /// A server, as the kubelet of the node `name` sees it.
    pub fn dialler(name: &str) -> Self {
        Self::new(format!("{DIALLER_PREFIX}{name}"), [group::AUTHENTICATED])
    }

    /// The service account `namespace/name`.
    pub fn service_account(namespace: &str, name: &str) -> Self {
        let groups = [
            group::SERVICE_ACCOUNTS.to_owned(),
            format!("{}:{namespace}", group::SERVICE_ACCOUNTS),
        ];
        Self::new(service_account_user(namespace, name), groups)
    }

    /// Whom the token of this stored pod stands for.
    pub fn of_pod(pod: &Value) -> Self {
        let account = pod.at("/spec/serviceAccountName").as_str().unwrap_or("default");
        let mut identity = Self::service_account(pod.namespace(), account);
        identity.note(extra::POD_NAME, pod.name());
        identity.note(extra::POD_UID, pod.uid());
        identity.note(extra::NODE_NAME, pod.text("/spec/nodeName"));
        if node_scope::is_marked(pod) {
            identity.carry_scope_of(pod.namespace(), account);
        }
        identity
    }

    /// Sets an extra field, unless the value is empty.
    pub fn note(&mut self, key: &str, value: &str) {
        if !value.is_empty() {
            self.extra.insert(key.to_owned(), vec![value.to_owned()]);
        }
    }

    /// Puts this identity under the scope of the service account `namespace/name`.
    pub fn carry_scope_of(&mut self, namespace: &str, name: &str) {
        self.note(extra::NODE_SCOPE, &service_account_user(namespace, name));
    }

    /// The node that this identity's token was issued for.
    pub fn host(&self) -> Option<&str> {
        self.only(extra::NODE_NAME)
    }

    /// The name and the uid of the pod that this identity's token is bound to.
    pub fn pod(&self) -> Option<(&str, &str)> {
        Some((self.only(extra::POD_NAME)?, self.only(extra::POD_UID).unwrap_or_default()))
    }

    /// The user whose scope the token carries. A value that cannot be read names nobody, and so
    /// means the default scope.
    pub(crate) fn carried_scope(&self) -> Option<&str> {
        self.extra.get(extra::NODE_SCOPE).map(|_| self.only(extra::NODE_SCOPE).unwrap_or_default())
    }

    /// The value of an extra field that has just one.
    pub(crate) fn only(&self, key: &str) -> Option<&str> {
        match self.extra.get(key)?.as_slice() {
            [value] => Some(value),
            _ => None,
        }
    }

    pub fn is_anonymous(&self) -> bool {
        self.name == ANONYMOUS || self.is_in(group::UNAUTHENTICATED)
    }

    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    /// The node that this identity is. It takes both the name and the group.
    pub fn as_node(&self) -> Option<&str> {
        self.name
            .strip_prefix(NODE_PREFIX)
            .filter(|node| !node.is_empty() && self.is_in(group::NODES))
    }

    /// The node that this identity is invited to become.
    pub fn as_invited(&self) -> Option<&str> {
        self.name.strip_prefix(INVITED_PREFIX)
    }

    /// The node whose kubelet this identity is for dialling.
    pub(crate) fn as_dialler(&self) -> Option<&str> {
        self.name.strip_prefix(DIALLER_PREFIX)
    }

    /// The namespace and name of the service account that this identity is.
    pub fn as_service_account(&self) -> Option<(&str, &str)> {
        account_of(&self.name)
    }
}

pub(crate) fn account_of(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix(SERVICE_ACCOUNT_PREFIX)?.split_once(':')
}

pub(crate) fn service_account_user(namespace: &str, name: &str) -> String {
    format!("{SERVICE_ACCOUNT_PREFIX}{namespace}:{name}")
}
