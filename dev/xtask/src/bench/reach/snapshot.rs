//! A cluster as `kubectl get -o json` would list it, without the indentation.
//!
//! Each node runs every DaemonSet, and pods of Deployments at random. There is one Deployment for
//! each node, with an account, a role and a Secret of its own, and a few of them are powerful.

use std::io::{self, Write};

use fastrand::Rng;
use serde_json::{Value, json};

const PODS_PER_NODE: usize = 30;
const DEPLOYMENTS_PER_NAMESPACE: usize = 10;
const POOLS: usize = 20;
const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// A name, and the verbs and resources of its ClusterRole. On stock, `drain` can steer any pod.
const DAEMONS: [(&str, &str, &str); 6] = [
    ("network", "get list watch", "nodes pods services endpoints namespaces"),
    ("proxy", "list watch", "nodes services endpoints"),
    ("logs", "get list watch", "pods namespaces"),
    ("metrics", "get", "nodes/metrics nodes/stats"),
    ("health", "get patch", "nodes/status events"),
    ("drain", "get list create", "pods/eviction"),
];

/// The same, for every two hundredth Deployment in turn.
const OPERATORS: [(&str, &str); 4] =
    [("get list", "secrets"), ("create", "pods"), ("delete", "pods"), ("get", "nodes/proxy")];

/// Writes the list, and says how many pods it has.
pub(super) fn write(out: &mut impl Write, nodes: usize) -> io::Result<usize> {
    let mut random = Rng::with_seed(1);
    write!(out, r#"{{"apiVersion":"v1","kind":"List","items":["#)?;
    let admin = json!({"kind": "ClusterRole", "name": "cluster-admin"});
    write!(out, "{}", binding("ClusterRoleBinding", "team-0", "app-1", &admin))?;
    let mut put = |object: Value| write!(out, ",\n{object}");
    for (name, verbs, resources) in DAEMONS {
        grant("ClusterRole", "system", name, verbs, resources)
            .into_iter()
            .try_for_each(&mut put)?;
    }
    for app in 0..nodes {
        let (namespace, name) = names(app);
        put(object("v1", "ServiceAccount", &namespace, &name))?;
        let (kind, (verbs, resources)) = match app {
            _ if app % 200 == 7 => ("ClusterRole", OPERATORS[app / 200 % OPERATORS.len()]),
            _ if app % 50 == 3 => ("Role", ("get create", "pods/exec secrets")),
            _ => ("Role", ("get list watch", "configmaps endpoints pods services")),
        };
        grant(kind, &namespace, &name, verbs, resources).into_iter().try_for_each(&mut put)?;
    }
    for index in 0..nodes {
        let (name, pool) = (format!("node-{index:04}"), index % POOLS);
        let mut node = object("v1", "Node", "", &name);
        node["metadata"]["labels"] =
            json!({"kubernetes.io/hostname": name, "pool": pool.to_string()});
        if pool >= POOLS / 2 {
            node["spec"] = json!({"taints": [{"key": "pool", "value": pool.to_string(), "effect": "NoSchedule"}]});
        }
        put(node)?;
        for (daemon, ..) in DAEMONS {
            put(pod("system", daemon, "DaemonSet", &name, pool, &mut random))?;
        }
        for _ in DAEMONS.len()..PODS_PER_NODE {
            let (namespace, app) = names(random.usize(..nodes.div_ceil(POOLS)) * POOLS + pool);
            put(pod(&namespace, &app, "ReplicaSet", &name, pool, &mut random))?;
        }
    }
    write!(out, "]}}")?;
    Ok(nodes * PODS_PER_NODE)
}

fn names(app: usize) -> (String, String) {
    (format!("team-{}", app / DEPLOYMENTS_PER_NAMESPACE), format!("app-{app}"))
}

fn object(version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let mut metadata = json!({"name": name, "uid": format!("{kind}-{namespace}-{name}")});
    if !namespace.is_empty() && !kind.starts_with("Cluster") {
        metadata["namespace"] = namespace.into();
    }
    json!({"apiVersion": version, "kind": kind, "metadata": metadata})
}

fn grant(kind: &str, namespace: &str, account: &str, verbs: &str, resources: &str) -> [Value; 2] {
    let [verbs, resources] = [verbs, resources].map(|list| Vec::from_iter(list.split(' ')));
    let mut role = object(RBAC, kind, namespace, account);
    role["rules"] = json!([{"apiGroups": [""], "resources": resources, "verbs": verbs}]);
    let reference = json!({"kind": kind, "name": account});
    [role, binding(&format!("{kind}Binding"), namespace, account, &reference)]
}

fn binding(kind: &str, namespace: &str, account: &str, role: &Value) -> Value {
    let mut binding = object(RBAC, kind, namespace, account);
    binding["roleRef"] = role.clone();
    binding["subjects"] =
        json!([{"kind": "ServiceAccount", "namespace": namespace, "name": account}]);
    binding
}

fn pod(
    namespace: &str,
    app: &str,
    owner: &str,
    node: &str,
    pool: usize,
    random: &mut Rng,
) -> Value {
    const TIME: &str = "2026-01-01T00:00:00Z";
    let id = format!("{:032x}", random.u128(..));
    let mut pod = object("v1", "Pod", namespace, &format!("{app}-5d8f7c9b6d-{}", &id[..8]));
    let (access, image) =
        (format!("kube-api-access-{}", &id[..5]), format!("registry.example/{app}:1"));
    let controller =
        if owner == "DaemonSet" { app.to_owned() } else { format!("{app}-5d8f7c9b6d") };
    pod["metadata"]["creationTimestamp"] = TIME.into();
    pod["metadata"]["labels"] = json!({"app": app, "pod-template-hash": "5d8f7c9b6d"});
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": owner, "name": controller, "uid": id, "controller": true}]);
    let secret = json!({"secretKeyRef": {"name": app, "key": "password"}});
    let container = json!({
        "name": "main", "image": image, "imagePullPolicy": "IfNotPresent",
        "env": [{"name": "MODE", "value": "production"}, {"name": "PASSWORD", "valueFrom": secret}],
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10},
        "securityContext": {"privileged": app == "network"},
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
        "volumeMounts": [{"name": access, "readOnly": true, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
    });
    let sources = json!([
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]}},
    ]);
    let stays = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    pod["spec"] = json!({
        "containers": [container], "nodeName": node, "serviceAccount": app, "serviceAccountName": app,
        "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
        "nodeSelector": {"pool": pool.to_string()},
        "tolerations": [
            {"key": "pool", "value": pool.to_string()},
            stays("node.kubernetes.io/not-ready"),
            stays("node.kubernetes.io/unreachable"),
        ],
        "volumes": [{"name": access, "projected": {"defaultMode": 420, "sources": sources}}],
    });
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|kind| json!({"type": kind, "status": "True", "lastProbeTime": null, "lastTransitionTime": TIME}));
    pod["status"] = json!({
        "phase": "Running", "conditions": conditions, "podIP": "10.244.1.2", "startTime": TIME,
        "containerStatuses": [{
            "name": "main", "image": image, "imageID": format!("{image}@sha256:{id}{id}"), "ready": true,
            "containerID": format!("containerd://{id}{id}"), "state": {"running": {"startedAt": TIME}},
        }],
    });
    pod
}
