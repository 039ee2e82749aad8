//! The objects that a pod refers to, by itself or through one other: a volume through its claim, a
//! Deployment through its ReplicaSet, a CronJob through its Job.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use objects::meta::Meta;
use serde_json::Value;

use crate::State;
use crate::node::Use;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Referent {
    Direct(Use),
    /// The controller of the pod's controller.
    OwnerOf(Use),
    /// What is bound to one of its claims.
    Volume,
}

impl Referent {
    pub(super) fn of(group: &str, resource: &str) -> Option<Self> {
        Some(match (group, resource) {
            ("", "secrets") => Self::Direct(Use::Secret),
            ("", "configmaps") => Self::Direct(Use::ConfigMap),
            ("", "serviceaccounts") => Self::Direct(Use::ServiceAccount),
            ("", "persistentvolumeclaims") => Self::Direct(Use::Claim),
            ("", "replicationcontrollers") => Self::Direct(Use::ReplicationController),
            ("apps", "daemonsets") => Self::Direct(Use::DaemonSet),
            ("apps", "replicasets") => Self::Direct(Use::ReplicaSet),
            ("apps", "statefulsets") => Self::Direct(Use::StatefulSet),
            ("batch", "jobs") => Self::Direct(Use::Job),
            ("resource.k8s.io", "resourceclaims") => Self::Direct(Use::DeviceClaim),
            ("", "persistentvolumes") => Self::Volume,
            ("apps", "deployments") => Self::OwnerOf(Use::ReplicaSet),
            ("batch", "cronjobs") => Self::OwnerOf(Use::Job),
            _ => return None,
        })
    }

    /// An unfinished pod on `node` that refers to the object.
    pub(super) fn user<'a>(
        self,
        state: &'a State,
        node: &str,
        namespace: &str,
        name: &str,
    ) -> Option<&'a str> {
        match self {
            Self::Direct(what) => state.pods.user_of(node, what, namespace, name),
            Self::OwnerOf(what) => {
                let mut children = state.chains.children.get(&key(what, namespace, name))?.iter();
                children.find_map(|child| state.pods.user_of(node, what, namespace, child))
            }
            Self::Volume => {
                let (namespace, claim) = state.nodes.volumes.claim_of(name)?;
                state.pods.user_of(node, Use::Claim, namespace, claim)
            }
        }
    }
}

/// A controller of controllers: how pods use its children, its namespace and its name.
type Key = (Use, String, String);

fn key(what: Use, namespace: &str, name: &str) -> Key {
    (what, namespace.to_owned(), name.to_owned())
}

/// Which Deployment controls each ReplicaSet, and which CronJob each Job.
#[derive(Debug, Default)]
pub(crate) struct Chains {
    owners: HashMap<Key, String>,
    children: HashMap<Key, BTreeSet<String>>,
}

impl Chains {
    /// Records an object of any resource.
    pub(crate) fn set(
        &mut self,
        resource: (&str, &str),
        namespace: &str,
        name: &str,
        object: Option<&Value>,
    ) {
        let (what, kind) = match resource {
            ("apps", "replicasets") => (Use::ReplicaSet, "Deployment"),
            ("batch", "jobs") => (Use::Job, "CronJob"),
            _ => return,
        };
        let key = |name| key(what, namespace, name);
        if let Some(owner) = self.owners.remove(&key(name))
            && let Entry::Occupied(mut children) =
                self.children.entry((what, namespace.into(), owner))
            && children.get_mut().remove(name)
            && children.get().is_empty()
        {
            children.remove();
        }
        if let Some(owner) = object.and_then(Meta::controller).filter(|it| it["kind"] == kind) {
            self.children.entry(key(owner.text("/name"))).or_default().insert(name.to_owned());
            self.owners.insert(key(name), owner.text("/name").to_owned());
        }
    }
}
