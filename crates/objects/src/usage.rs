//! What a node says that it and its containers consume, and the objects that `kubectl top` reads.
//!
//! A [`Report`] is the node's word. The objects take only numbers from it: every name and label comes
//! from the stored Node or Pod.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::edit::Edit;
use crate::meta::Meta;
use crate::pod;
use crate::table::format;

/// The API group of NodeMetrics and PodMetrics.
pub const GROUP: &str = "metrics.k8s.io";
pub(crate) const API_VERSION: &str = "metrics.k8s.io/v1beta1";

/// Where an agent serves its report, on its tunnel.
pub const PATH: &str = "/usage";

/// One node's measurements.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The time over which the use of the processors is averaged.
    pub window_millis: u32,
    /// The whole machine.
    pub node: Usage,
    /// The running containers, by the uid of their pod and then by name.
    pub pods: HashMap<String, HashMap<String, Usage>>,
}

/// What a machine or a container consumes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// Billionths of a processor.
    pub nanocores: u64,
    /// The working set.
    pub memory_bytes: u64,
}

impl Usage {
    fn to_value(self) -> Value {
        let cpu = if self.nanocores == 0 { "0".into() } else { format!("{}n", self.nanocores) };
        json!({"cpu": cpu, "memory": format!("{}Ki", self.memory_bytes / 1024)})
    }
}

impl Report {
    /// The NodeMetrics of the `node` that sent this at the time `received`.
    pub fn node_metrics(&self, node: &Value, received: Timestamp) -> Value {
        let mut metrics = self.outline("NodeMetrics", node, received);
        metrics["usage"] = self.node.to_value();
        metrics
    }

    /// The PodMetrics of one of that node's pods, if any of its containers runs.
    pub fn pod_metrics(&self, pod: &Value, received: Timestamp) -> Option<Value> {
        let running = self.pods.get(pod.uid()).filter(|_| !pod::is_finished(pod))?;
        let measured = |container: &Value| {
            let name = container.text("/name");
            Some(json!({"name": name, "usage": running.get(name)?.to_value()}))
        };
        let containers = Vec::from_iter(pod::containers(pod).filter_map(measured));
        (!containers.is_empty()).then(|| {
            let mut metrics = self.outline("PodMetrics", pod, received);
            metrics["containers"] = containers.into();
            metrics
        })
    }

    fn outline(&self, kind: &str, subject: &Value, received: Timestamp) -> Value {
        let time = format::timestamp(received);
        let mut metrics = json!({
            "apiVersion": API_VERSION,
            "kind": kind,
            "metadata": {"name": subject.name(), "creationTimestamp": time},
            "timestamp": time,
            "window": format!("{}s", f64::from(self.window_millis) / 1000.0),
        });
        metrics.copy("/metadata/namespace", subject);
        metrics.copy("/metadata/labels", subject);
        metrics
    }
}
