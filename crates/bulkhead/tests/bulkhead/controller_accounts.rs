//! Controllers act under accounts of their own.

use objects::meta::Meta;
use serde_json::json;
use testkit::client::Client;
use testkit::cluster::Cluster;
use testkit::process::Signal;
use testkit::{isolation, need};

use crate::BULKHEAD;

const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
const ACCOUNTS: &str = "/api/v1/namespaces/kube-system/serviceaccounts";
const PUBLISHER: &str = "root-ca-cert-publisher";

/// Makes a namespace, and returns the paths of what two different controllers put in it.
fn new_namespace(admin: &Client, name: &str) -> [String; 2] {
    admin.post("/api/v1/namespaces", &json!({"metadata": {"name": name}})).ok();
    ["serviceaccounts/default", "configmaps/kube-root-ca.crt"]
        .map(|object| format!("/api/v1/namespaces/{name}/{object}"))
}

#[test]
fn each_controller_has_its_own_account_and_role_and_nothing_more() {
    need!(isolation::enter());
    let cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    let admin = cluster.admin();
    for name in ::controllers::all().iter().map(|controller| controller.name) {
        let binding = admin.get(&format!("{BINDINGS}/system:controller:{name}")).ok();
        assert_eq!(binding.text("/roleRef/name"), format!("system:controller:{name}"));
        let account = json!({"kind": "ServiceAccount", "namespace": "kube-system", "name": name});
        assert_eq!(binding["subjects"], json!([account]));
    }
    let granted = admin.post(&format!("{ACCOUNTS}/{PUBLISHER}/token"), &json!({"spec": {}})).ok();
    let publisher = admin.with_token(granted.text("/status/token"));
    assert_eq!(publisher.get("/api/v1/namespaces").status, 200);
    assert_eq!(publisher.get("/api/v1/secrets").status, 403);
}

#[test]
fn controller_without_its_binding_stops_alone_and_catches_up_when_it_returns() {
    need!(isolation::enter());
    let mut cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    let admin = cluster.admin();
    let path = format!("{BINDINGS}/system:controller:{PUBLISHER}");
    let mut binding = admin.get(&path).ok();
    admin.delete(&path).ok();

    let [account, certificate] = new_namespace(&admin, "meanwhile");
    admin.wait_for(&account, "there", |_| true);
    cluster.process().wait_for_line(&format!("system:serviceaccount:kube-system:{PUBLISHER}"));
    assert_eq!(admin.get(&certificate).status, 404);

    binding["metadata"] = json!({"name": binding.name()});
    admin.post(BINDINGS, &binding).ok();
    admin.wait_for(&certificate, "there", |_| true);
}

#[test]
fn controller_whose_account_is_deleted_gets_a_new_one() {
    need!(isolation::enter());
    let cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    let admin = cluster.admin();
    let path = format!("{ACCOUNTS}/{PUBLISHER}");
    let old = admin.get(&path).ok();
    admin.delete(&path).ok();
    let [_, certificate] = new_namespace(&admin, "afterwards");
    admin.wait_for(&certificate, "there", |_| true);
    assert_ne!(admin.get(&path).ok().uid(), old.uid());
}

#[test]
fn widened_role_is_put_right_at_the_next_start() {
    need!(isolation::enter());
    let mut cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    let path =
        format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/system:controller:{PUBLISHER}");
    let declared = cluster.admin().get(&path).ok()["rules"].take();
    let everything = json!({"rules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}]});
    cluster.admin().merge(&path, &everything).ok();
    cluster.stop(Signal::TERM);
    cluster.up();
    assert_eq!(cluster.admin().get(&path).ok()["rules"], declared);
}

#[test]
fn without_controllers_their_accounts_are_not_made() {
    need!(isolation::enter());
    let cluster = Cluster::start(BULKHEAD, &["--no-node", "--no-controllers"]);
    assert_eq!(cluster.admin().get("/api/v1/serviceaccounts").ok()["items"], json!([]));
}
