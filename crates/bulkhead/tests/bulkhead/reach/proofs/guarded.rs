//! The one step that stock has only with the guard.

use objects::meta::Meta;
use serde_json::json;
use testkit::{isolation, need, wait};

use super::scene::{RBAC, assert_admin, binding, pod_spec, subject};
use crate::guard::Guard;
use crate::reach::{findings, report};

const SCOPES: &str = "/apis/bulkhead.dev/v1/nodescopes";
const SHOP: &str = "/api/v1/namespaces/shop";

#[test]
fn a_scope_that_can_be_edited_is_lifted_on_stock_with_the_guard() {
    need!(isolation::enter());
    let guard = Guard::on_a_free_port();
    guard.init(&["--mode", "enforce"]);
    let stock = need!(guard.start_stock());
    need!(guard.install(&stock));
    let _running = guard.run(&stock);

    let (admin, named) = (stock.admin(), |name| json!({"metadata": {"name": name}}));
    admin.post("/api/v1/nodes", &named("edge")).ok();
    admin.post("/api/v1/namespaces", &named("shop")).ok();
    admin.post(&format!("{SHOP}/serviceaccounts"), &named("agent")).ok();
    let spec = json!({"serviceAccounts": [{"namespace": "shop", "name": "agent"}]});
    let scope = json!({
        "apiVersion": "bulkhead.dev/v1", "kind": "NodeScope", "metadata": {"name": "agent"}, "spec": spec,
    });
    admin.post(SCOPES, &scope).ok();
    let everything = binding("agent", "cluster-admin", &subject("shop", "agent"));
    admin.post(&format!("{RBAC}/clusterrolebindings"), &everything).ok();
    let pod = json!({"metadata": {"name": "agent"}, "spec": pod_spec("agent", "edge")});
    admin.post(&format!("{SHOP}/pods"), &pod).ok();
    let request = json!({"spec": {"boundObjectRef": {"kind": "Pod", "name": "agent"}}});
    let issued = admin.post(&format!("{SHOP}/serviceaccounts/agent/token"), &request).ok();
    let agent = admin.with_token(issued.text("/status/token"));

    let (scope, kubeconfig) = (format!("{SCOPES}/agent"), stock.kubeconfig());
    let judge = || report(&[&"--kubeconfig", &kubeconfig]);
    let lift = || agent.merge(&scope, &json!({"spec": {"mode": "Audit"}}));
    let is_held = || agent.get("/api/v1/secrets").text().contains(r#"NodeScope \"agent\""#);
    wait::until("the scope to hold", is_held);
    let held = judge();
    assert_eq!((held.text("/rules"), held.text("/scoped/verdict")), ("stock", "contained"));
    assert_eq!(lift().status, 403);

    let rule =
        json!({"apiGroups": ["bulkhead.dev"], "resources": ["nodescopes"], "write": "Cluster"});
    admin.merge(&scope, &json!({"spec": {"rules": [rule]}})).ok();
    assert_eq!(findings(&judge()["scoped"], "edge")[0], ("admin", "edit-scope"));
    wait::until("the rule to hold", || lift().status == 200);
    assert_admin(&agent);
}
