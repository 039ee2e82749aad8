//! A simulated node's object and its heartbeat.

use std::thread;
use std::time::Duration;

use objects::meta::Meta;
use serde_json::{Value, json};

use super::{Shared, State, now};

const NODES_PER_THREAD: usize = 4;
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

pub(super) fn path(name: &str) -> String {
    format!("/api/v1/nodes/{name}")
}

pub(super) fn manifest(name: &str, labels: &[(&str, &str)], taints: &[Value]) -> Value {
    let own = [("kubernetes.io/hostname", name), ("kubernetes.io/os", "linux")];
    let labels: Value = own.iter().chain(labels).copied().collect();
    let room = json!({"cpu": "8", "memory": "32Gi", "pods": "110"});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": taints},
        "status": {"capacity": room, "allocatable": room, "conditions": [ready()]},
    })
}

fn ready() -> Value {
    json!({
        "type": "Ready",
        "status": "True",
        "reason": "Simulated",
        "message": "",
        "lastHeartbeatTime": now(),
        "lastTransitionTime": now(),
    })
}

pub(super) fn takes_pods(node: &Value) -> bool {
    let mut keys = node.items("/spec/taints").iter().map(|taint| taint.text("/key"));
    node.condition_holds("Ready") && !keys.any(|key| key.starts_with("node.kubernetes.io/"))
}

pub(super) fn note(state: &mut State, node: Value) {
    if !node.condition_holds("Ready") {
        state.doubted.insert(node.name().to_owned());
    }
}

/// Has every live node beat once in each `heartbeat`.
pub(super) fn beat(shared: &Shared, heartbeat: Duration) {
    while shared.pause(heartbeat) {
        let live = Vec::from_iter(shared.state().live.iter().cloned());
        // Real nodes do not queue behind each other, so a slow server must not silence the last.
        thread::scope(|scope| {
            for names in live.chunks(NODES_PER_THREAD) {
                scope.spawn(|| names.iter().for_each(|name| beat_once(shared, name)));
            }
        });
    }
}

/// Renews the node's Lease, and says that it is Ready if it was taken for lost.
fn beat_once(shared: &Shared, name: &str) {
    let time = format!("{:.6}", jiff::Timestamp::now());
    let spec = json!({"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": time});
    let lease = json!({"metadata": {"name": name}, "spec": spec});
    if shared.send("PATCH", &format!("{LEASES}/{name}"), &lease) == Some(404) {
        shared.send("POST", LEASES, &lease);
    }
    if shared.state().doubted.remove(name) {
        let status = json!({"status": {"conditions": [ready()]}});
        shared.send("PATCH", &format!("{}/status", path(name)), &status);
    }
}
