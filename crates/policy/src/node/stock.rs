//! What stock's NodeRestriction lets a node do, where Bulkhead does not.

use objects::meta::Meta;
use serde_json::Value;

use crate::{Condition, Resource};

/// The reserved labels that a kubelet may set all the same.
const WELL_KNOWN: [&str; 10] = [
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];

/// Whether a node's writes to the resource are restricted, whatever its roles say.
pub(super) fn restricts(target: &Resource) -> bool {
    match (&*target.group, &*target.resource, &*target.subresource) {
        (_, _, "attach" | "exec" | "portforward" | "proxy") => false,
        ("", "pods" | "nodes" | "persistentvolumeclaims", _)
        | ("", "serviceaccounts", "token")
        | ("coordination.k8s.io", "leases", _)
        | ("resource.k8s.io", "resourceslices", _)
        | ("storage.k8s.io", "csinodes", _) => true,
        _ => false,
    }
}

/// A node may label and uncordon itself.
pub(super) fn own_node() -> Vec<Condition> {
    let kept = ["/spec/taints", "/metadata/ownerReferences"].map(str::to_owned);
    kept.map(Condition::Keeps).into_iter().chain([Condition::KubeletLabels]).collect()
}

pub(crate) fn is_kubelets(label: &str) -> bool {
    let prefix = label.split_once('/').map_or("", |(prefix, _)| prefix);
    let is_under = |domain| {
        prefix.strip_suffix(domain).is_some_and(|rest: &str| rest.is_empty() || rest.ends_with('.'))
    };
    WELL_KNOWN.contains(&label)
        || ["kubelet.kubernetes.io", "node.kubernetes.io"].into_iter().any(is_under)
        || !["kubernetes.io", "k8s.io"].into_iter().any(is_under)
}

pub(crate) fn check_labels(old: &Value, new: &Value) -> Result<(), String> {
    let mut keys = old.labels().chain(new.labels()).map(|(key, _)| key);
    match keys.find(|key| old.label(key) != new.label(key) && !is_kubelets(key)) {
        Some(key) => Err(format!("{key:?} would")),
        None => Ok(()),
    }
}
