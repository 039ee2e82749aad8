//! A running Bulkhead.

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::cluster::Cluster;
use testkit::{isolation, need};

use super::{command, findings, node, report, run};
use crate::fixtures::{assert_says, refusal};
use crate::{BULKHEAD, credentials};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const SCOPES: &str = "/apis/bulkhead.dev/v1/nodescopes";
const SECRETS: &str = "/api/v1/secrets";

#[test]
fn bulkhead_is_judged_by_its_own_rules_and_a_scope_that_can_be_edited_is_none() {
    need!(isolation::enter());
    let cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    let (admin, kubeconfig) = (cluster.admin(), cluster.kubeconfig());
    let named = |name: &str| json!({"metadata": {"name": name}});
    // The account that matters is on the second page of its list.
    let accounts = "/api/v1/namespaces/default/serviceaccounts";
    for index in 0..1000 {
        admin.post(accounts, &named(&format!("a{index}"))).ok();
    }
    admin
        .post(
            accounts,
            &json!({"metadata": {"name": "quiet"}, "automountServiceAccountToken": false}),
        )
        .ok();
    admin.post(accounts, &named("agent")).ok();
    let subjects = ["agent", "quiet"]
        .map(|it| json!({"kind": "ServiceAccount", "namespace": "default", "name": it}));
    let role = json!({"kind": "ClusterRole", "name": "cluster-admin"});
    let binding = json!({"metadata": {"name": "agents"}, "roleRef": role, "subjects": subjects});
    admin.post(&format!("{RBAC}/clusterrolebindings"), &binding).ok();
    admin.post("/api/v1/nodes", &named("edge")).ok();
    let containers = json!([{"name": "main", "image": "registry.invalid/main"}]);
    let template = json!({
        "metadata": {"labels": {"app": "agent"}},
        "spec": {"serviceAccountName": "agent", "nodeName": "edge", "containers": containers, "tolerations": [{"operator": "Exists"}]},
    });
    let spec = json!({"selector": {"matchLabels": {"app": "agent"}}, "template": template});
    admin
        .post(
            "/apis/apps/v1/namespaces/default/daemonsets",
            &json!({"metadata": {"name": "agent"}, "spec": spec}),
        )
        .ok();
    let pods = "/api/v1/namespaces/default/pods";
    let made = admin.wait_for(pods, "made", |list| list.has("/items/0"));
    let spec = json!({"serviceAccountName": "quiet", "nodeName": "edge", "containers": containers, "tolerations": [{"operator": "Exists"}]});
    admin.post(pods, &json!({"metadata": {"name": "quiet"}, "spec": spec})).ok();
    let token = |account: &str, spec: Value| {
        let issued =
            admin.post(&format!("{accounts}/{account}/token"), &json!({"spec": spec})).ok();
        issued.text("/status/token").to_owned()
    };
    let pod = json!({"kind": "Pod", "name": made["items"][0].name()});
    let agent = admin.with_token(&token("agent", json!({"boundObjectRef": pod})));

    let held = report(&[&"--kubeconfig", &kubeconfig]);
    assert_eq!((held.text("/rules"), held.text("/verdict")), ("scoped", "contained"));
    assert_eq!(findings(&held["stock"], "edge"), [("admin", "administer")]);
    assert_eq!(node(&held["scoped"], "edge")["unjudged"], false);
    assert_eq!([agent.get(SECRETS).status, agent.get(SCOPES).status], [403; 2]);
    let stock = run(&[&"edge", &"--kubeconfig", &kubeconfig, &"--stock", &"--fail-on", &"admin"]);
    assert_eq!(stock.code, Some(1));

    let rule =
        json!({"apiGroups": ["bulkhead.dev"], "resources": ["nodescopes"], "write": "Cluster"});
    let spec =
        json!({"serviceAccounts": [{"namespace": "default", "name": "agent"}], "rules": [rule]});
    admin.post(SCOPES, &json!({"metadata": {"name": "agent"}, "spec": spec})).ok();
    let loose = report(&[&"--kubeconfig", &kubeconfig]);
    assert_eq!(findings(&loose["scoped"], "edge")[0], ("admin", "edit-scope"));
    assert_says(loose.text("/scoped/findings/0/fix"), &[r#"spec.rules[0] of NodeScope "agent""#]);
    agent.merge(&format!("{SCOPES}/agent"), &json!({"spec": {"mode": "Audit"}})).ok();
    assert_eq!(agent.get(SECRETS).status, 200);

    assert_says(&refusal(&mut command(&[&"egde", &"--kubeconfig", &kubeconfig])), &["no node"]);
    let nobody =
        credentials::kubeconfig(&cluster, "nobody", json!({"token": token("a0", json!({}))}));
    let blind = run(&[&"--kubeconfig", &nobody, &"--fail-on", &"admin"]);
    assert_eq!(blind.code, Some(2));
    assert_says(&blind.stdout, &["It may be worse", "cannot list pods", "cannot list nodescopes"]);
}
