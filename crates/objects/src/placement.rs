//! Where a pod may run. The scheduler decides by these rules, and the policy and the node check.

mod choice;
mod taints;
mod usage;

use serde_json::Value;

pub use self::choice::{Candidate, NodeChoice, REQUIRED};
pub use self::taints::{Taint, Toleration};
pub use self::usage::{Demand, Usage};
use crate::meta::Meta;

/// Checks that `node` is one that the pod asks for, and has no taint that keeps the pod out.
pub fn check(pod: &Value, node: &Value) -> Result<(), String> {
    if !NodeChoice::read(pod).allows(node) {
        return Err("the node is outside the pod's node selector or affinity".to_owned());
    }
    let tolerations: Vec<_> = pod.items("/spec/tolerations").iter().map(Toleration::read).collect();
    let mut taints = node.items("/spec/taints").iter().map(Taint::read).filter(Taint::forbids);
    match taints.find(|taint| !tolerations.iter().any(|toleration| toleration.excuses(taint))) {
        Some(taint) => Err(format!("it is a node {taint}")),
        None => Ok(()),
    }
}
