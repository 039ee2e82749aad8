//! Two nodes and a namespace, all of whose accounts are bound to cluster-admin.

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::stock::{Component, Stock};
use testkit::wait;

pub(super) const SHOP: &str = "/api/v1/namespaces/shop";
pub(super) const SECRETS: &str = "/api/v1/namespaces/shop/secrets";
pub(super) const PODS: &str = "/api/v1/namespaces/shop/pods";
pub(super) const SCOPES: &str = "/apis/bulkhead.dev/v1/nodescopes";

pub(super) struct Shop {
    pub(super) admin: Client,
}

impl Shop {
    pub(super) fn open(stock: &Stock) -> Self {
        let admin = stock.admin();
        admin.post("/api/v1/namespaces", &named("shop")).ok();
        for node in ["own", "far"] {
            let mut node = named(node);
            node["metadata"]["labels"] = json!({"name": node.name()});
            admin.post("/api/v1/nodes", &node).ok();
        }
        let binding = json!({
            "metadata": {"name": "shop"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "Group", "name": "system:serviceaccounts:shop"}],
        });
        admin.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding).ok();
        Self { admin }
    }

    /// The pods that stock's own controllers make of a DaemonSet `agent` and a Deployment `web`.
    pub(super) fn real_pods(&self, stock: &Stock) -> Option<[Value; 2]> {
        let flags = ["--controllers=daemonset,deployment,replicaset"];
        let _controllers = Component::controller_manager(&stock.kubeconfig(), &flags)?;
        let workloads = [("daemonsets", "agent"), ("deployments", "web")];
        Some(workloads.map(|(resource, name)| {
            self.account(name);
            let labels = json!({"app": name});
            let mut template = json!({"metadata": {"labels": labels}, "spec": spec(name, "")});
            template["spec"]["nodeSelector"] = json!({"name": "own"});
            template["spec"]["tolerations"] =
                json!([{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}]);
            let mut workload = named(name);
            workload["spec"] = json!({"selector": {"matchLabels": labels}, "template": template});
            self.admin.post(&format!("/apis/apps/v1/namespaces/shop/{resource}"), &workload).ok();
            let pod = wait::until_some("its pod", || {
                self.admin.get(&format!("{PODS}?labelSelector=app={name}")).ok()["items"]
                    .get(0)
                    .cloned()
            });
            let binding = json!({"metadata": {"name": pod.name()}, "target": {"name": "own"}});
            self.admin.post(&format!("{PODS}/{}/binding", pod.name()), &binding).ok();
            pod
        }))
    }

    pub(super) fn account(&self, name: &str) {
        let reply = self.admin.post(&format!("{SHOP}/serviceaccounts"), &named(name));
        assert!(matches!(reply.status, 201 | 409), "{reply:?}");
    }

    /// A pod with an account of its name, and a controller of the kind `owner` unless that is empty.
    pub(super) fn pod(&self, name: &str, node: &str, owner: &str) -> Value {
        self.account(name);
        let mut pod = json!({"metadata": {"name": name}, "spec": spec(name, node)});
        if !owner.is_empty() {
            let owner = json!({"apiVersion": "apps/v1", "kind": owner, "name": "x", "uid": "1", "controller": true});
            pod["metadata"]["ownerReferences"] = json!([owner]);
        }
        self.admin.post(PODS, &pod).ok()
    }

    pub(super) fn orphan(&self, pod: &Value) {
        let patch = json!({"metadata": {"ownerReferences": null, "labels": null}});
        self.admin.merge(&format!("{PODS}/{}", pod.name()), &patch).ok();
    }

    pub(super) fn client_of(&self, pod: &Value) -> Client {
        let bound =
            json!({"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod.name()}});
        self.client("shop", pod.text("/spec/serviceAccountName"), &bound)
    }

    pub(super) fn client(&self, namespace: &str, account: &str, spec: &Value) -> Client {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let minted = self.admin.post(&path, &json!({"spec": spec})).ok();
        self.admin.with_token(minted.text("/status/token"))
    }
}

pub(super) fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

pub(super) fn scope(account: &str, mode: &str, rules: &Value) -> Value {
    json!({
        "apiVersion": "bulkhead.dev/v1", "kind": "NodeScope", "metadata": {"name": account},
        "spec": {"serviceAccounts": [{"namespace": "shop", "name": account}], "mode": mode, "rules": rules},
    })
}

fn spec(account: &str, node: &str) -> Value {
    let containers = json!([{"name": "main", "image": "registry.invalid/app"}]);
    json!({"nodeName": node, "serviceAccountName": account, "containers": containers})
}

/// A write to the own Node that only admission can refuse. It is rehearsed, so it can be repeated.
pub(super) fn relabel(client: &Client) -> testkit::client::Reply {
    client
        .merge("/api/v1/nodes/own?dryRun=All", &json!({"metadata": {"labels": {"trusted": "yes"}}}))
}

/// How a read and a write that are outside the default scope are answered.
pub(super) fn beyond_its_node(client: &Client) -> [u16; 2] {
    [client.get(SECRETS).status, relabel(client).status]
}
