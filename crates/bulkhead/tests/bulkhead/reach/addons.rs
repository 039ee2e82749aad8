//! The verdict on each public add-on, as reasoned from its manifest.

use std::fs;
use std::path::Path;

use objects::codec;
use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::{need, needs};

use super::report;

const CONTAINED: &str = "contained";
const OTHER_NODES: &str = "other-nodes";
const SECRETS: &str = "secrets";
const ADMIN: &str = "admin";

/// An add-on, its namespace, and the verdicts on stock, under the default scope and under its
/// ready one. All its workloads are on the node, and only DaemonSets are scoped by default.
type Row = (&'static str, &'static str, [&'static str; 3]);

const WHOLE: [Row; 21] = [
    // The controller, a Deployment, creates volumes, and a volume can name any Secret.
    ("aws-ebs-csi-driver", "kube-system", [SECRETS; 3]),
    // The CA injector, a Deployment, updates any mutating webhook.
    ("cert-manager", "cert-manager", [ADMIN; 3]),
    // The operator reads every Secret, and creates DaemonSets in kube-system. On stock those can
    // run as the role aggregation controller. Scoped, their pods are held to their nodes.
    ("cilium", "kube-system", [ADMIN, SECRETS, SECRETS]),
    // It lists Services, endpoints, pods and namespaces.
    ("coredns", "kube-system", [CONTAINED; 3]),
    // The cluster agent, a Deployment, creates mutating webhooks.
    ("datadog", "datadog", [ADMIN; 3]),
    // It updates the ConfigMap that it reads on every node, and its ready scope keeps that.
    ("falco", "falco", [OTHER_NODES, CONTAINED, OTHER_NODES]),
    // It patches any node's status.
    ("flannel", "kube-flannel", [OTHER_NODES, CONTAINED, CONTAINED]),
    // These three only read pods, nodes, namespaces and Services, and write Events.
    ("fluent-bit", "logging", [CONTAINED; 3]),
    ("istio-cni", "istio-system", [CONTAINED; 3]),
    ("kube-proxy", "kube-system", [CONTAINED; 3]),
    // It updates leases in all namespaces, and so other nodes' heartbeats.
    ("kube-router", "kube-system", [OTHER_NODES, CONTAINED, CONTAINED]),
    // It patches its own DaemonSet, which can then run as any account of kube-system. Its ready
    // scope leaves it one annotation.
    ("kured", "kube-system", [ADMIN, CONTAINED, CONTAINED]),
    // A Deployment that creates pods in its namespace, where no account has more than its own.
    ("local-path-provisioner", "local-path-storage", [SECRETS; 3]),
    // Every verb on ClusterRoles and their bindings, for Deployments too. Its scope allows it all.
    ("longhorn", "longhorn-system", [ADMIN; 3]),
    // The controller reads all Secrets of its namespace. It edits a validating webhook, but no
    // mutating one.
    ("metallb", "metallb-system", [SECRETS; 3]),
    // It has no role, and no token.
    ("node-exporter", "monitoring", [CONTAINED; 3]),
    // The collector, a Deployment, has nodes/proxy and so enters any pod.
    ("node-feature-discovery", "node-feature-discovery", [SECRETS; 3]),
    // It patches any node's status.
    ("node-problem-detector", "kube-system", [OTHER_NODES, CONTAINED, CONTAINED]),
    // It runs as kube-system's default account, which has no role.
    ("nvidia-device-plugin", "kube-system", [CONTAINED; 3]),
    // It reads nodes/stats, which opens no pod.
    ("opentelemetry-collector", "otel", [CONTAINED; 3]),
    // It has nodes/proxy.
    ("promtail", "logging", [SECRETS, CONTAINED, CONTAINED]),
];

/// The same for a node that runs only the DaemonSets of those that have other workloads too.
const DAEMON_SETS: [Row; 6] = [
    // The node plugin patches any node.
    ("aws-ebs-csi-driver", "kube-system", [OTHER_NODES, CONTAINED, CONTAINED]),
    // The agent reads the Secrets of cilium-secrets, and its ready scope keeps that.
    ("cilium", "kube-system", [SECRETS, CONTAINED, SECRETS]),
    // The agent has nodes/proxy.
    ("datadog", "datadog", [SECRETS, CONTAINED, CONTAINED]),
    // The manager has the Deployments' account.
    ("longhorn", "longhorn-system", [ADMIN, CONTAINED, ADMIN]),
    // Both read the Secrets of their namespace, and their ready scopes keep that.
    ("metallb", "metallb-system", [SECRETS, CONTAINED, SECRETS]),
    // The worker writes only custom resources.
    ("node-feature-discovery", "node-feature-discovery", [CONTAINED; 3]),
];

#[test]
fn every_add_on_gets_the_verdict_that_its_manifest_implies() {
    let corpus = need!(needs::corpus("addons"));
    let files = fs::read_dir(&corpus).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names =
        Vec::from_iter(files.filter_map(|it| Some(it.to_str()?.strip_suffix(".yaml")?.to_owned())));
    names.sort();
    assert_eq!(names, WHOLE.map(|row| row.0));

    let (scratch, mut wrong) = (tempfile::tempdir().unwrap(), Vec::new());
    for (name, namespace, expected) in WHOLE {
        let mut judge = |manifest: &Path, expected| {
            let found = verdicts(name, namespace, manifest);
            wrong.extend((found != expected).then(|| format!("{manifest:?} is {found:?}")));
        };
        let manifest = corpus.join(format!("{name}.yaml"));
        judge(&manifest, expected);
        if let Some((.., expected)) = DAEMON_SETS.iter().find(|row| row.0 == name) {
            let all = codec::manifests(&fs::read(&manifest).unwrap()).unwrap().into_iter();
            let is_kept = |it: &Value| {
                !["Deployment", "Job", "CustomResourceDefinition"].contains(&it.text("/kind"))
            };
            let items = Vec::from_iter(all.map(|it| it.value).filter(is_kept));
            let part = scratch.path().join(format!("daemon-sets-of-{name}.json"));
            fs::write(&part, json!({"kind": "List", "items": items}).to_string()).unwrap();
            judge(&part, *expected);
        }
    }
    assert_eq!(wrong, [""; 0]);
}

/// The first two are found without being told the namespace.
fn verdicts(name: &str, namespace: &str, manifest: &Path) -> [String; 3] {
    let bare = report(&[&"-f", &manifest]);
    let scope = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../scopes/{name}.yaml"));
    let ready =
        scope.exists().then(|| report(&[&"-f", &manifest, &"-f", &scope, &"-n", &namespace]));
    let ready = ready.as_ref().unwrap_or(&bare);
    assert_eq!(ready["stock"]["verdict"], bare["stock"]["verdict"], "{name}");
    [&bare["stock"], &bare["scoped"], &ready["scoped"]].map(|it| it.text("/verdict").to_owned())
}
