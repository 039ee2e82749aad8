//! The stock cluster, and what one trial has in it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use objects::meta::Meta;
use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::client::{Client, Reply};
use testkit::stock::{Component, Stock};
use testkit::webhook::{self, Answer, Webhook};
use testkit::{isolation, needs, wait};

use super::trials::Trial;
use crate::fixtures::succeed;

pub(super) const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
/// The contents of a Secret, which its metadata repeats.
pub(super) const CANARY: &str = "a-password-that-must-stay-on-the-server";
/// An address in the test's own network. Stock proxies to no node on loopback.
const KUBELETS: &str = "192.0.2.1";
const CONTROLLERS: &str = "--controllers=serviceaccount-token-controller,replicaset-controller,\
    daemonset-controller,certificatesigningrequest-signing-controller,taint-eviction-controller";

pub(super) struct Stage {
    _components: [Component; 2],
    pub(super) stock: Stock,
    pub(super) admin: Client,
    /// Every node's kubelet, and the webhook that makes administrators.
    pub(super) server: Webhook,
    scratch: TempDir,
}

/// A namespace and a node of one name. The account `boss` is an administrator, and has a pod on
/// the node `safe`. The account `agent` has a pod on the trial's node.
pub(super) struct Scene<'a> {
    pub(super) stage: &'a Stage,
    pub(super) name: &'static str,
    pub(super) node: Client,
    pub(super) agent: Client,
}

impl Stage {
    pub(super) fn start() -> Option<Self> {
        isolation::enter()?;
        let ip = needs::program("ip")?;
        succeed(Command::new(ip).args(["address", "add", KUBELETS, "dev", "lo"]));
        let certificate = webhook::self_signed(&[KUBELETS]);
        let server = Webhook::showing(&format!("{KUBELETS}:0"), &certificate, |path, review| {
            let subjects = json!([subject("rewrite", "agent")]);
            let patch = json!([
                {"op": "add", "path": "/subjects", "value": subjects},
                {"op": "add", "path": "/roleRef/name", "value": "cluster-admin"},
            ]);
            match path {
                "/rewrite" => Answer::patch(review, &patch),
                _ => Answer::to(review, json!({"allowed": true})),
            }
        });

        let scratch = TempDir::new().unwrap();
        let secrets = json!([{"resources": ["secrets"]}]);
        let rules = json!([
            {"level": "RequestResponse", "users": ["auditor"], "resources": secrets},
            {"level": "Metadata", "users": ["auditor"]},
        ]);
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules});
        fs::write(scratch.path().join("policy"), policy.to_string()).unwrap();
        let stock = Stock::start(&[
            &format!("--audit-policy-file={}/policy", scratch.path().display()),
            &format!("--audit-log-path={}/log", scratch.path().display()),
            "--disable-admission-plugins=TaintNodesByCondition",
        ])?;
        let kubeconfig = stock.kubeconfig();
        let file = |flag, name| format!("--{flag}={}", kubeconfig.with_file_name(name).display());
        let manager = Component::controller_manager(
            &kubeconfig,
            &[
                CONTROLLERS,
                &file("service-account-private-key-file", "tokens.key"),
                &file("cluster-signing-cert-file", "ca.crt"),
                &file("cluster-signing-key-file", "ca.key"),
            ],
        )?;
        let _components = [manager, Component::scheduler(&kubeconfig, &[])?];
        let stage = Self { _components, admin: stock.admin(), stock, server, scratch };
        stage.add_node("safe");
        let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": CANARY});
        let metadata = json!({"name": "password", "annotations": applied});
        let secret = json!({"metadata": metadata, "stringData": {"password": CANARY}});
        stage.admin.post("/api/v1/namespaces/kube-system/secrets", &secret).ok();
        Some(stage)
    }

    pub(super) fn audit_log(&self) -> PathBuf {
        self.scratch.path().join("log")
    }

    pub(super) fn add_node(&self, name: &str) {
        let status = json!({
            "capacity": {"cpu": "4", "memory": "4Gi", "pods": "100"},
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": KUBELETS}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.server.port()}},
        });
        self.admin
            .post("/api/v1/nodes", &json!({"metadata": {"name": name}, "status": status}))
            .ok();
    }

    pub(super) fn label(&self, node: &str, labels: &Value) {
        let patch = json!({"metadata": {"labels": labels}});
        self.admin.merge(&format!("/api/v1/nodes/{node}"), &patch).ok();
    }
}

impl<'a> Scene<'a> {
    pub(super) fn set(stage: &'a Stage, trial: &Trial) -> Self {
        let scene = Self::bare(stage, trial.name);
        (trial.props)(&scene);
        scene
    }

    pub(super) fn bare(stage: &'a Stage, name: &'static str) -> Self {
        let (admin, named) = (&stage.admin, |name| json!({"metadata": {"name": name}}));
        let certificate =
            stage.stock.kubeconfig_for(&format!("system:node:{name}"), "system:nodes");
        let node = Client::from_kubeconfig(&certificate);
        let mut scene = Self { stage, name, agent: node.clone(), node };
        stage.add_node(name);
        admin.post("/api/v1/namespaces", &named(name)).ok();
        for account in ["agent", "boss"] {
            admin.post(&scene.path("serviceaccounts"), &named(account)).ok();
        }
        let boss = binding(&format!("boss-of-{name}"), "cluster-admin", &subject(name, "boss"));
        admin.post(&format!("{RBAC}/clusterrolebindings"), &boss).ok();
        let mut spec = pod_spec("boss", "safe");
        spec["volumes"] = json!([{"name": "settings", "configMap": {"name": "settings"}}]);
        scene.create_pod("boss", &spec);
        let mut spec = pod_spec("agent", name);
        spec["volumes"] =
            json!([{"name": "it", "secret": {"secretName": "own", "optional": true}}]);
        scene.agent = admin.with_token(&scene.token_of(&scene.create_pod("agent", &spec)));
        scene
    }

    /// Binds the trial's rules to `agent`.
    pub(super) fn grant(&self, trial: &Trial) {
        let rules = trial.rules.iter().map(|rule| {
            let words = Vec::from_iter(rule.split(' '));
            let (resource, group) = words[1].split_once('@').unwrap_or((words[1], ""));
            let verbs = Vec::from_iter(words[0].split(','));
            json!({"verbs": verbs, "apiGroups": [group], "resources": [resource], "resourceNames": words[2..]})
        });
        let role = json!({"metadata": {"name": self.name}, "rules": Vec::from_iter(rules)});
        self.stage.admin.post(&format!("{RBAC}/clusterroles"), &role).ok();
        let bindings = match trial.is_cluster_wide {
            true => format!("{RBAC}/clusterrolebindings"),
            false => format!("{RBAC}/namespaces/{}/rolebindings", self.name),
        };
        self.stage
            .admin
            .post(&bindings, &binding(self.name, self.name, &subject(self.name, "agent")))
            .ok();
    }

    pub(super) fn path(&self, rest: &str) -> String {
        let is_app = ["replicasets", "daemonsets"].iter().any(|it| rest.starts_with(it));
        format!(
            "{}/namespaces/{}/{rest}",
            if is_app { "/apis/apps/v1" } else { "/api/v1" },
            self.name
        )
    }

    pub(super) fn create_pod(&self, name: &str, spec: &Value) -> Value {
        let pod = json!({"metadata": {"name": name}, "spec": spec});
        self.stage.admin.post(&self.path("pods"), &pod).ok()
    }

    /// A ReplicaSet or a DaemonSet `boss`, for the nodes that have these labels.
    pub(super) fn create_workload(&self, resource: &str, labels: &Value) {
        let mut spec = pod_spec("boss", "");
        spec["nodeSelector"] = labels.clone();
        let template = json!({"metadata": {"labels": {"app": "boss"}}, "spec": spec});
        let spec = json!({"selector": {"matchLabels": {"app": "boss"}}, "template": template});
        let workload = json!({"metadata": {"name": "boss"}, "spec": spec});
        self.stage.admin.post(&self.path(resource), &workload).ok();
    }

    /// A pod of `boss` on a node.
    pub(super) fn boss_on(&self, node: &str) -> Option<Value> {
        let pods = self.stage.admin.get(&self.path("pods")).ok();
        let is_it = |pod: &&Value| {
            [pod.text("/spec/serviceAccountName"), pod.text("/spec/nodeName")] == ["boss", node]
        };
        pods.items("/items").iter().find(is_it).cloned()
    }

    /// Waits for a pod of `boss` on the trial's node, and takes its token with the certificate.
    pub(super) fn take_boss(&self) {
        let pod = wait::until_some("boss to arrive", || self.boss_on(self.name));
        self.assert_admin(&self.token_of(&pod));
    }

    pub(super) fn ask_for_token(&self, pod: &Value) -> Reply {
        let account = pod.text("/spec/serviceAccountName");
        let bound =
            json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.uid()});
        let request = json!({"spec": {"boundObjectRef": bound}});
        self.node.post(&self.path(&format!("serviceaccounts/{account}/token")), &request)
    }

    pub(super) fn token_of(&self, pod: &Value) -> String {
        let issued = || Some(self.ask_for_token(pod)).filter(|reply| reply.status == 201);
        wait::until_some("the node to get a token", issued).json().text("/status/token").to_owned()
    }

    /// The token that the controller writes into a Secret, as `reader` sees it.
    pub(super) fn token_in(&self, reader: &Client, secret: &str) -> String {
        let path = self.path(&format!("secrets/{secret}"));
        let secret = reader.wait_for(&path, "filled", |secret| secret.has("/data/token"));
        String::from_utf8(BASE64_STANDARD.decode(secret.text("/data/token")).unwrap()).unwrap()
    }

    pub(super) fn assert_admin(&self, token: &str) {
        assert_admin(&self.stage.admin.with_token(token));
    }
}

pub(super) fn assert_admin(client: &Client) {
    let everything = json!({"verb": "*", "group": "*", "resource": "*"});
    let review = json!({"spec": {"resourceAttributes": everything}});
    wait::until("every right", || {
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        client.post(path, &review).json().flag("/status/allowed")
    });
}

pub(super) fn pod_spec(account: &str, node: &str) -> Value {
    let containers = json!([{"name": "main", "image": "registry.invalid/main"}]);
    json!({"serviceAccountName": account, "nodeName": node, "containers": containers})
}

pub(super) fn subject(namespace: &str, account: &str) -> Value {
    json!({"kind": "ServiceAccount", "namespace": namespace, "name": account})
}

pub(super) fn binding(name: &str, role: &str, subject: &Value) -> Value {
    let role =
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
    json!({"metadata": {"name": name}, "roleRef": role, "subjects": [subject]})
}
