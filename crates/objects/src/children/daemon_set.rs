//! A DaemonSet's pods.

use serde_json::{Value, json};

use super::{revision, set_label};
use crate::edit::Edit;
use crate::meta::Meta;

const TERMS: &str =
    "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

/// The node's troubles that a daemon stays through. The last is for the host's network only.
const TOLERATED: [(&str, &str); 7] = [
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
    ("network-unavailable", "NoSchedule"),
];

/// The pod for one node, marked with the hash of the current revision.
pub fn pod(set: &Value, node: &str, hash: &str) -> Value {
    let mut pod = super::pod(set, set.at("/spec/template"));
    set_label(&mut pod, revision::LABEL, hash);
    if let Some(generation) = set.annotation("deprecated.daemonset.template.generation") {
        set_label(&mut pod, "pod-template-generation", generation);
    }
    pod.set("/spec/tolerations", tolerations(set));

    // The name narrows the template's terms, where stock replaces them: the scheduler then holds
    // the pod to the template's choice of nodes, whatever node the controller names.
    let this_node = json!({"key": "metadata.name", "operator": "In", "values": [node]});
    if !pod.has(TERMS) {
        pod.set(TERMS, json!([{"matchFields": [this_node]}]));
        return pod;
    }
    pod.each(&format!("{TERMS}/*"), |term| {
        // An empty term selects no node, and must go on doing so.
        if term.has("/matchExpressions") || term.has("/matchFields") {
            term.push("/matchFields", this_node.clone());
        }
    });
    pod
}

/// The template's tolerations, and those that every daemon has.
pub fn tolerations(set: &Value) -> Vec<Value> {
    let spec = set.at("/spec/template/spec");
    let mut all = spec.items("/tolerations").to_vec();
    for (name, effect) in &TOLERATED[..TOLERATED.len() - usize::from(!spec.flag("/hostNetwork"))] {
        let key = format!("node.kubernetes.io/{name}");
        let ours = json!({"key": key, "operator": "Exists", "effect": effect});
        let is_alike = |given: &&mut Value| {
            ["key", "operator", "effect"].iter().all(|at| given[at] == ours[at])
        };
        match all.iter_mut().find(is_alike) {
            Some(given) => *given = ours,
            None => all.push(ours),
        }
    }
    all
}

/// The node that a daemon's pod is on, or is meant for.
pub fn node_of(pod: &Value) -> Option<&str> {
    let meant = || pod.items(TERMS).iter().find_map(|term| term.items("/matchFields").last());
    pod.at("/spec/nodeName").as_str().or_else(|| meant()?.at("/values/0").as_str())
}
