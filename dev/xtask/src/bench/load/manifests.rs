//! The objects of the load, about as large as those of a real web service.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use objects::meta::Meta;
use serde_json::{Value, json};

const IMAGE: &str = "registry.example/shop/storefront:2.41.7";
const DIGEST: &str = "5f8c1d0b7a3e49c6b2d4e6f8091a2b3c4d5e6f708192a3b4c5d6e7f8091a2b3c";

fn node_address(node: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(172, 16, 0, 1).to_bits() + node as u32)
}

/// Each node has a /24. The range that the controller hands out has room for only 256 of them.
fn pod_address(node: usize, host: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(10, 128, 0, 0).to_bits() + (node * 256 + host) as u32)
}

fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

pub(super) fn node(name: &str, number: usize) -> Value {
    let now = now();
    let condition = |kind: &str, status: &str| {
        json!({
            "type": kind, "status": status, "reason": "Simulated", "message": "the node is simulated",
            "lastHeartbeatTime": now, "lastTransitionTime": now,
        })
    };
    let room = json!({"cpu": "16", "memory": "64Gi", "ephemeral-storage": "200Gi", "pods": "110"});
    let range = format!("{}/24", pod_address(number, 0));
    json!({
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
        }},
        "spec": {"podCIDR": range, "podCIDRs": [range]},
        "status": {
            "capacity": room,
            "allocatable": room,
            "addresses": [
                {"type": "InternalIP", "address": node_address(number).to_string()},
                {"type": "Hostname", "address": name},
            ],
            "conditions": [
                condition("Ready", "True"), condition("MemoryPressure", "False"),
                condition("DiskPressure", "False"), condition("PIDPressure", "False"),
            ],
            "nodeInfo": {
                "architecture": "amd64", "operatingSystem": "linux", "osImage": "Linux",
                "kernelVersion": "6.12.0", "machineID": &DIGEST[..32], "systemUUID": &DIGEST[..36],
                "bootID": &DIGEST[..36], "containerRuntimeVersion": "simulated://1",
                "kubeletVersion": "v1.34.0",
            },
        },
    })
}

/// As the agent writes it.
pub(super) fn lease(name: &str, node_uid: &str) -> Value {
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": node_uid});
    let now = format!("{:.6}", Timestamp::now());
    json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "ownerReferences": [owner]},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": now},
    })
}

pub(super) fn secret(app: &str) -> Value {
    json!({"metadata": {"name": app}, "stringData": {"password": DIGEST, "key": DIGEST.repeat(12)}})
}

pub(super) fn service(app: &str) -> Value {
    let ports = json!([{"name": "http", "port": 80, "targetPort": "http"}]);
    json!({"metadata": {"name": app}, "spec": {"selector": {"app": app}, "ports": ports}})
}

pub(super) fn deployment(app: &str, replicas: usize) -> Value {
    let selector = json!({"matchLabels": {"app": app}});
    let spec = json!({"replicas": replicas, "selector": selector, "template": template(app)});
    json!({"metadata": {"name": app, "labels": {"app": app}}, "spec": spec})
}

/// The one that the Deployment's controller would have made.
pub(super) fn replica_set(deployment: &Value) -> Value {
    let hash = &DIGEST[..10];
    let (mut template, mut selector) =
        (deployment["spec"]["template"].clone(), deployment["spec"]["selector"].clone());
    template["metadata"]["labels"]["pod-template-hash"] = hash.into();
    selector["matchLabels"]["pod-template-hash"] = hash.into();
    json!({
        "metadata": {
            "name": format!("{}-{hash}", deployment.name()),
            "labels": template["metadata"]["labels"],
            "ownerReferences": [owner("Deployment", deployment)],
        },
        "spec": {"replicas": deployment["spec"]["replicas"], "selector": selector, "template": template},
    })
}

/// A pod of the set, bound already.
pub(super) fn pod(app: &str, owner: &Value, name: &str, node: &str) -> Value {
    let mut pod = template(app);
    pod["metadata"]["name"] = name.into();
    pod["metadata"]["labels"]["pod-template-hash"] = DIGEST[..10].into();
    pod["metadata"]["ownerReferences"] = json!([owner]);
    pod["spec"]["nodeName"] = node.into();
    pod
}

pub(super) fn owner(kind: &str, object: &Value) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": kind, "name": object.name(), "uid": object.uid(),
        "controller": true, "blockOwnerDeletion": true,
    })
}

fn template(app: &str) -> Value {
    let probe = |path| json!({"httpGet": {"path": path, "port": "http"}, "periodSeconds": 10});
    let container = json!({
        "name": "main",
        "image": IMAGE,
        "args": ["--listen=:8080", "--metrics=:9090", "--log-format=json"],
        "ports": [{"name": "http", "containerPort": 8080}, {"name": "metrics", "containerPort": 9090}],
        "env": [
            {"name": "LOG_LEVEL", "value": "info"},
            {"name": "DATABASE_HOST", "value": "postgres.storage.svc.cluster.local"},
            {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": app, "key": "password"}}},
        ],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": probe("/ready"),
        "livenessProbe": probe("/live"),
        "securityContext": {"runAsNonRoot": true, "allowPrivilegeEscalation": false},
        "volumeMounts": [{"name": "keys", "mountPath": "/etc/keys", "readOnly": true}],
    });
    json!({
        "metadata": {
            "labels": {"app": app, "app.kubernetes.io/part-of": "shop", "tier": "web"},
            "annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "9090"},
        },
        "spec": {"containers": [container], "volumes": [{"name": "keys", "secret": {"secretName": app}}]},
    })
}

/// The patch by which a node says that its pod in `slot` runs.
pub(super) fn running(node: usize, slot: usize, message: &str) -> Value {
    let now = now();
    let holds = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": now});
    let kinds =
        ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
    let [host, pod] = [node_address(node), pod_address(node, slot + 2)].map(|it| it.to_string());
    json!({"status": {
        "phase": "Running",
        "message": message,
        "conditions": kinds.map(holds),
        "hostIP": host, "hostIPs": [{"ip": host}],
        "podIP": pod, "podIPs": [{"ip": pod}],
        "startTime": now,
        "containerStatuses": [{
            "name": "main", "ready": true, "started": true, "restartCount": 0,
            "image": IMAGE, "imageID": format!("{IMAGE}@sha256:{DIGEST}"),
            "containerID": format!("simulated://{DIGEST}"),
            "state": {"running": {"startedAt": now}},
        }],
    }})
}
