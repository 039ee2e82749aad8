//! Stock's scheduler and controller manager as clients of `up --no-controllers`.

use std::path::PathBuf;
use std::time::Duration;

use authority::{Authority, Subject};
use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::cluster::Cluster;
use testkit::need;
use testkit::stock::Component;

use crate::credentials;

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/shop/deployments";
const PODS: &str = "/api/v1/namespaces/shop/pods";

#[test]
fn stock_components_turn_a_deployment_into_bound_pods() {
    let cluster = need!(super::bare_cluster());
    let admin = cluster.admin();
    let mut manager = need!(Component::controller_manager(
        &kubeconfig(&cluster, "system:kube-controller-manager"),
        &["--use-service-account-credentials", "--leader-elect", "--node-monitor-grace-period=1h"],
    ));
    let mut scheduler = need!(Component::scheduler(
        &kubeconfig(&cluster, "system:kube-scheduler"),
        &["--leader-elect"]
    ));

    // The server taints a new node as not ready, and the controller manager lifts that.
    let room = json!({"cpu": "4", "memory": "4Gi", "pods": "10"});
    let status = json!({"capacity": room, "conditions": [{"type": "Ready", "status": "True"}]});
    admin.post("/api/v1/nodes", &json!({"metadata": {"name": "edge"}, "status": status})).ok();
    admin.post("/api/v1/namespaces", &json!({"metadata": {"name": "shop"}})).ok();
    let labels = json!({"app": "web"});
    let container = json!({"name": "web", "image": "registry.invalid/web:1"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": 3, "selector": {"matchLabels": labels}, "template": template});
    admin.post(DEPLOYMENTS, &json!({"metadata": {"name": "web"}, "spec": spec})).ok();

    let all_three = |holds: fn(&Value) -> bool| {
        move |pods: &Value| pods.items("/items").iter().map(holds).eq([true; 3])
    };
    admin.wait_for(PODS, "three bound pods", all_three(|pod| pod["spec"]["nodeName"] == "edge"));
    let deployment = format!("{DEPLOYMENTS}/web");
    admin.wait_for(&deployment, "counted", |web| web["status"]["replicas"] == 3);

    // The garbage collector starts only once it can watch every kind in discovery.
    admin.delete(&deployment).ok();
    admin.wait_for(PODS, "three deleted pods", all_three(Meta::is_terminating));

    // The server marks a DaemonSet's pods, whoever's controller makes them.
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    let daemon_set = json!({"metadata": {"name": "agent"}, "spec": spec});
    admin.post("/apis/apps/v1/namespaces/default/daemonsets", &daemon_set).ok();
    let is_scoped = |pods: &Value| objects::node_scope::is_marked(&pods["items"][0]);
    admin.wait_for("/api/v1/namespaces/default/pods", "a scoped pod", is_scoped);

    for component in [&mut manager, &mut scheduler] {
        component.wait_until_ready();
        let log = component.process().stderr();
        let is_refusal =
            |line: &&str| line.contains("Failed to watch") || line.contains("no role grants");
        assert_eq!(log.lines().find(is_refusal), None);
    }
}

/// A kubeconfig whose certificate, from the cluster's own authority, has that name and no group.
fn kubeconfig(cluster: &Cluster, name: &str) -> PathBuf {
    let authority = Authority::open(cluster.data_dir().join("keys")).unwrap();
    let subject = Subject { name: name.to_owned(), groups: Vec::new() };
    let credential = authority.issue_client(&subject, Duration::from_secs(3600)).unwrap();
    credentials::kubeconfig(cluster, &name.replace(':', "-"), credentials::user(&credential))
}
