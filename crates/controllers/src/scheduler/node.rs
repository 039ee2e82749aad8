//! What the scheduler keeps of a node. Heartbeats do not change it.

use std::collections::BTreeMap;

use objects::meta::Meta;
use objects::placement::{Candidate, Taint};
use objects::quantity::Quantity;
use objects::volumes::local;
use serde_json::Value;

use crate::labels::Labels;

#[derive(PartialEq)]
pub(super) struct Node {
    pub(super) name: String,
    pub(super) labels: Labels,
    /// Being cordoned or not ready is a taint too, so that a pod can tolerate it.
    pub(super) taints: Vec<Taint>,
    /// Whether it keeps node-local folders.
    pub(super) has_store: bool,
    allocatable: BTreeMap<String, Quantity>,
}

impl Node {
    pub(super) fn read(node: &Value) -> Self {
        let not_ready = (!node.condition_holds("Ready")).then(Taint::not_ready);
        let cordoned = node.flag("/spec/unschedulable").then(Taint::cordoned);
        let declared = node.items("/spec/taints").iter().map(Taint::read);
        let allocatable = objects::pod::amounts(node.at("/status/allocatable"));
        Self {
            name: node.name().into(),
            labels: Labels::of(node),
            taints: not_ready.into_iter().chain(cordoned).chain(declared).collect(),
            has_store: node.annotation(local::STORE).is_some(),
            allocatable: allocatable.map(|(name, amount)| (name.into(), amount)).collect(),
        }
    }

    pub(super) fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    pub(super) fn allocatable(&self, resource: &str) -> Quantity {
        self.allocatable.get(resource).copied().unwrap_or_default()
    }
}

impl Candidate for Node {
    fn node_name(&self) -> &str {
        &self.name
    }

    fn node_label(&self, key: &str) -> Option<&str> {
        self.label(key)
    }
}
