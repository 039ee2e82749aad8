//! What an object counts for, under each name that a quota may limit.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use crate::kinds::{resources, storage};
use crate::meta::Meta;
use crate::pod;
use crate::quantity::Quantity;

/// Amounts by the names of `spec.hard`, such as `requests.cpu` or `count/jobs.batch`.
pub type Usage = BTreeMap<String, Quantity>;

/// The resource of the API that an object belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource<'a> {
    /// The API group; empty for the core group.
    pub group: &'a str,
    /// The plural, such as `pods`.
    pub plural: &'a str,
}

impl Resource<'static> {
    /// Pods.
    pub const PODS: Self = Self { group: "", plural: "pods" };
    /// PersistentVolumeClaims.
    pub const CLAIMS: Self = Self { group: "", plural: "persistentvolumeclaims" };
}

/// Everything that the object counts for at this time.
pub fn usage(resource: Resource, object: &Value, now: Timestamp) -> Usage {
    let Resource { group, plural } = resource;
    let mut usage = Usage::new();
    let mut count = |name: String, amount: Quantity| _ = usage.insert(name, amount);
    count(format!("count/{plural}{}{group}", if group.is_empty() { "" } else { "." }), 1.into());
    match (group, plural) {
        ("", "pods") if is_live(object, now) => of_pod(object, count),
        ("", "services") => of_service(object, count),
        ("", "persistentvolumeclaims") => of_claim(object, count),
        ("", "configmaps" | "replicationcontrollers" | "resourcequotas" | "secrets") => {
            count(plural.to_owned(), 1.into())
        }
        _ => {}
    }
    usage
}

/// A pod that is stuck on a lost node stops counting a grace period after it should have gone.
fn is_live(pod: &Value, now: Timestamp) -> bool {
    let deletion = pod
        .time("/metadata/deletionTimestamp")
        .zip(pod.integer("/metadata/deletionGracePeriodSeconds"));
    !pod::is_finished(pod)
        && deletion.is_none_or(|(due, grace)| now.duration_since(due).as_secs() <= grace)
}

/// Whether two versions of a pod ask for different resources.
pub(super) fn differs_in_resources(old: &Value, new: &Value) -> bool {
    pod::requests(old) != pod::requests(new) || pod::limits(old) != pod::limits(new)
}

fn of_pod(pod: &Value, mut count: impl FnMut(String, Quantity)) {
    count("pods".to_owned(), 1.into());
    for (name, amount) in pod::requests(pod) {
        count(format!("requests.{name}"), amount);
        if resources::is_compute(name) {
            count(name.to_owned(), amount);
        }
    }
    for (name, amount) in
        pod::limits(pod).into_iter().filter(|(name, _)| resources::is_compute(name))
    {
        count(format!("limits.{name}"), amount);
    }
}

fn of_service(service: &Value, mut count: impl FnMut(String, Quantity)) {
    let kind = service.text("/spec/type");
    let allocates = service.at("/spec/allocateLoadBalancerNodePorts") != false;
    let is_on_nodes = |port: &&Value| {
        matches!(kind, "NodePort" | "LoadBalancer") && (allocates || port.has("/nodePort"))
    };
    let node_ports =
        service.items("/spec/ports").iter().filter(is_on_nodes).map(|_| Quantity::from(1));
    count("services".to_owned(), 1.into());
    count("services.loadbalancers".to_owned(), i64::from(kind == "LoadBalancer").into());
    count("services.nodeports".to_owned(), node_ports.sum());
}

fn of_claim(claim: &Value, mut count: impl FnMut(String, Quantity)) {
    // A request that was lowered again still holds what had been allocated for it.
    let sizes = ["/spec/resources/requests/storage", "/status/allocatedResources/storage"];
    let size = sizes
        .iter()
        .filter_map(|size| Quantity::from_value(claim.at(size)).ok())
        .max()
        .unwrap_or_default();
    let size = if size.is_whole() { size } else { size.ceil().into() };
    let class = Some(storage::class_name(claim)).filter(|class| !class.is_empty());
    let of_class = class.map(|class| format!("{class}.storageclass.storage.k8s.io/"));
    for prefix in std::iter::once("").chain(of_class.as_deref()) {
        count(format!("{prefix}persistentvolumeclaims"), 1.into());
        count(format!("{prefix}requests.storage"), size);
    }
}
