//! Names for kinds of objects, and for single objects.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use objects::meta::Meta;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::shared::Text;

const UNSAFE_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// A kind of object, as the API names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Resource {
    pub(crate) group: &'static str,
    pub(crate) version: &'static str,
    pub(crate) kind: &'static str,
    pub(crate) plural: &'static str,
}

impl Resource {
    pub(crate) const CLAIMS: Self = Self::v1("", "PersistentVolumeClaim", "persistentvolumeclaims");
    pub(crate) const CONFIG_MAPS: Self = Self::v1("", "ConfigMap", "configmaps");
    pub(crate) const CRON_JOBS: Self = Self::v1("batch", "CronJob", "cronjobs");
    pub(crate) const DAEMON_SETS: Self = Self::v1("apps", "DaemonSet", "daemonsets");
    pub(crate) const DEPLOYMENTS: Self = Self::v1("apps", "Deployment", "deployments");
    pub(crate) const EVENTS: Self = Self::v1("", "Event", "events");
    pub(crate) const JOBS: Self = Self::v1("batch", "Job", "jobs");
    pub(crate) const NAMESPACES: Self = Self::v1("", "Namespace", "namespaces");
    pub(crate) const NODES: Self = Self::v1("", "Node", "nodes");
    pub(crate) const PODS: Self = Self::v1("", "Pod", "pods");
    pub(crate) const REPLICA_SETS: Self = Self::v1("apps", "ReplicaSet", "replicasets");
    pub(crate) const REPLICATION_CONTROLLERS: Self =
        Self::v1("", "ReplicationController", "replicationcontrollers");
    pub(crate) const REVISIONS: Self =
        Self::v1("apps", "ControllerRevision", "controllerrevisions");
    pub(crate) const SECRETS: Self = Self::v1("", "Secret", "secrets");
    pub(crate) const SERVICE_ACCOUNTS: Self = Self::v1("", "ServiceAccount", "serviceaccounts");
    pub(crate) const SERVICES: Self = Self::v1("", "Service", "services");
    pub(crate) const STATEFUL_SETS: Self = Self::v1("apps", "StatefulSet", "statefulsets");
    pub(crate) const STORAGE_CLASSES: Self =
        Self::v1("storage.k8s.io", "StorageClass", "storageclasses");
    pub(crate) const VOLUMES: Self = Self::v1("", "PersistentVolume", "persistentvolumes");

    pub(crate) const fn v1(group: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self { group, version: "v1", kind, plural }
    }

    /// A resource found at run time. Each distinct name is kept once, for good, which costs a few
    /// bytes for each custom resource ever defined and lets a resource be `Copy`.
    pub(crate) fn discovered(group: &str, version: &str, kind: &str, plural: &str) -> Self {
        static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut names = NAMES.lock();
        let [group, version, kind, plural] = [group, version, kind, plural].map(|name| {
            let kept = names.get(name).copied().unwrap_or_else(|| String::from(name).leak());
            names.insert(kept);
            kept
        });
        Self { group, version, kind, plural }
    }

    pub(crate) fn api_version(self) -> String {
        let separator = if self.group.is_empty() { "" } else { "/" };
        format!("{}{separator}{}", self.group, self.version)
    }

    /// The URL path of an object or, where the key has no name, of its collection.
    pub(crate) fn path(self, key: &Key) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let step = |prefix, name: &str| match name {
            "" => String::new(),
            name => format!("{prefix}/{}", utf8_percent_encode(name, UNSAFE_IN_PATH)),
        };
        let (namespace, name) = (step("/namespaces", &key.namespace), step("", &key.name));
        format!("/{root}/{}{namespace}/{}{name}", self.api_version(), self.plural)
    }
}

/// Which object. The namespace is empty for one that has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub(crate) namespace: Text,
    pub(crate) name: Text,
}

impl Key {
    pub(crate) fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub(crate) fn of(object: &Value) -> Self {
        Self::new(object.namespace(), object.name())
    }

    /// The object of that name in the same namespace.
    pub(crate) fn sibling(&self, name: &str) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }
}

impl Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() || self.name.is_empty() { "" } else { "/" };
        write!(f, "{}{separator}{}", self.namespace, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_fit_the_scope_and_keep_names_as_text() {
        let widgets = Resource::discovered("example.com", "v2", "Widget", "widgets");
        let cases = [
            (Resource::NODES, "", "", "/api/v1/nodes"),
            (Resource::JOBS, "shop", "", "/apis/batch/v1/namespaces/shop/jobs"),
            (Resource::PODS, "shop", "a.b-c", "/api/v1/namespaces/shop/pods/a.b-c"),
            (widgets, "", "a?b #", "/apis/example.com/v2/widgets/a%3Fb%20%23"),
        ];
        for (resource, namespace, name, path) in cases {
            assert_eq!(resource.path(&Key::new(namespace, name)), path);
        }
    }
}
