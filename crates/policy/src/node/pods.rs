//! Which pods each node has, and what they use.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};

use objects::meta::Meta;
use objects::pod::{self, Referent};
use serde_json::Value;

use crate::Rules;

/// What a pod can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Use {
    Secret,
    ConfigMap,
    ServiceAccount,
    /// A PersistentVolumeClaim.
    Claim,
    /// A ResourceClaim.
    DeviceClaim,
    // Its controller.
    DaemonSet,
    Job,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
}

/// The pods that are bound to a node.
#[derive(Debug, Default)]
pub(crate) struct Pods {
    by_namespace: HashMap<String, HashMap<String, Pod>>,
    /// The names of the pods that use an object on a node, under a hash of both, so that looking
    /// allocates nothing. Each pod that is found is checked, so a collision grants nothing.
    users: HashMap<u64, BTreeSet<String>>,
    hasher: RandomState,
}

/// What decisions need to know of a pod.
#[derive(Debug, PartialEq)]
pub(crate) struct Pod {
    pub(crate) uid: String,
    /// The audiences of its projected tokens; empty stands for the API server's.
    pub(crate) audiences: Vec<String>,
    node: String,
    /// Nothing, once it has finished.
    uses: Vec<(Use, String)>,
}

impl Pod {
    fn read(rules: Rules, object: &Value) -> Option<Self> {
        let node = Some(object.text("/spec/nodeName")).filter(|node| !node.is_empty())?;
        let referenced = pod::references(object).into_iter().map(|reference| match reference.to {
            Referent::Secret => (Use::Secret, reference.name),
            Referent::ConfigMap => (Use::ConfigMap, reference.name),
            Referent::VolumeClaim => (Use::Claim, reference.name),
        });
        let devices = ["/spec/resourceClaims", "/status/resourceClaimStatuses"]
            .into_iter()
            .flat_map(|list| object.items(list))
            .chain([object.at("/status/extendedResourceClaimStatus")])
            .filter_map(|claim| {
                Some((Use::DeviceClaim, claim["resourceClaimName"].as_str()?.to_owned()))
            });
        let account = (Use::ServiceAccount, object.text("/spec/serviceAccountName").to_owned());
        let uses = if rules.serve(pod::is_finished(object)) {
            referenced.chain(devices).chain([account]).chain(controller(object)).collect()
        } else {
            Vec::new()
        };
        let audiences = (object.items("/spec/volumes").iter())
            .flat_map(|volume| volume.items("/projected/sources"))
            .filter_map(|source| source.get("serviceAccountToken"))
            .map(|token| token.text("/audience").to_owned())
            .collect();
        Some(Self { uid: object.uid().to_owned(), audiences, node: node.to_owned(), uses })
    }

    /// Whether it is unfinished and runs as this service account.
    pub(crate) fn runs_as(&self, account: &str) -> bool {
        self.uses(Use::ServiceAccount, account)
    }

    fn uses(&self, what: Use, name: &str) -> bool {
        self.uses.iter().any(|(own, named)| *own == what && named == name)
    }
}

impl Pods {
    /// Stores or removes a pod, and names the node whose links that may have cut.
    pub(crate) fn set(
        &mut self,
        rules: Rules,
        namespace: &str,
        name: &str,
        object: Option<&Value>,
    ) -> Option<String> {
        let new = object.and_then(|object| Pod::read(rules, object));
        if self.get(namespace, name) == new.as_ref() {
            return None;
        }
        let links = |pod: &Pod| {
            Vec::from_iter(
                pod.uses.iter().map(|(what, used)| self.link(&pod.node, *what, namespace, used)),
            )
        };
        let [cut, made] = [self.get(namespace, name), new.as_ref()].map(|pod| pod.map(links));
        for link in cut.into_iter().flatten() {
            if let Some(users) = self.users.get_mut(&link) {
                users.remove(name);
                if users.is_empty() {
                    self.users.remove(&link);
                }
            }
        }
        for link in made.into_iter().flatten() {
            self.users.entry(link).or_default().insert(name.to_owned());
        }
        let pods = self.by_namespace.entry(namespace.to_owned()).or_default();
        let old = pods.remove(name);
        if let Some(new) = new {
            pods.insert(name.to_owned(), new);
        } else if pods.is_empty() {
            self.by_namespace.remove(namespace);
        }
        old.map(|old| old.node)
    }

    pub(crate) fn on_node(&self, node: &str, namespace: &str, name: &str) -> Option<&Pod> {
        self.get(namespace, name).filter(|pod| pod.node == node)
    }

    /// An unfinished pod on `node` that uses the object.
    pub(crate) fn user_of(
        &self,
        node: &str,
        what: Use,
        namespace: &str,
        name: &str,
    ) -> Option<&str> {
        let users = self.users.get(&self.link(node, what, namespace, name))?;
        let is_user = |pod: &&String| {
            self.on_node(node, namespace, pod).is_some_and(|pod| pod.uses(what, name))
        };
        users.iter().find(is_user).filter(|_| !name.is_empty()).map(String::as_str)
    }

    fn link(&self, node: &str, what: Use, namespace: &str, name: &str) -> u64 {
        self.hasher.hash_one((node, what, namespace, name))
    }

    fn get(&self, namespace: &str, name: &str) -> Option<&Pod> {
        self.by_namespace.get(namespace)?.get(name)
    }
}

fn controller(pod: &Value) -> Option<(Use, String)> {
    let owner = pod.controller()?;
    let what = match (owner.text("/apiVersion"), owner.text("/kind")) {
        ("apps/v1", "DaemonSet") => Use::DaemonSet,
        ("apps/v1", "ReplicaSet") => Use::ReplicaSet,
        ("apps/v1", "StatefulSet") => Use::StatefulSet,
        ("batch/v1", "Job") => Use::Job,
        ("v1", "ReplicationController") => Use::ReplicationController,
        _ => return None,
    };
    Some((what, owner.text("/name").to_owned()))
}
