//! The roles that a cluster starts with, for Bulkhead's controllers or for stock's.

use apiserver::Config;
use serde_json::{Value, json};

use crate::api::{Api, CONFIG_MAPS, PODS, RBAC, SECRETS, rule};

const SCHEDULER: &str = "system:serviceaccount:kube-system:scheduler";
const COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";

/// Two controllers that may only list pods. The second has a namesake among stock's.
fn own_controllers(config: &mut Config) {
    for account in ["scheduler", "generic-garbage-collector"] {
        let name = format!("system:controller:{account}");
        let object = |kind| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": name}});
        let (mut role, mut binding) = (object("ClusterRole"), object("ClusterRoleBinding"));
        role["rules"] = json!([rule(&["list"], "pods")]);
        binding["roleRef"] = json!({"kind": "ClusterRole", "name": name});
        binding["subjects"] =
            json!([{"kind": "ServiceAccount", "namespace": "kube-system", "name": account}]);
        config.install.extend([role, binding]);
    }
}

fn stock_controllers(config: &mut Config) {
    config.stock_controllers = true;
}

async fn restart(api: Api, configure: fn(&mut Config)) -> Api {
    Api::open(api.stop().await, configure).await.unwrap()
}

async fn expect_rights(api: &Api, own: u16, stock: u16) {
    api.user(SCHEDULER).get(PODS).await.expect(own);
    api.user(COLLECTOR).get(PODS).await.expect(200);
    api.user(COLLECTOR).get(CONFIG_MAPS).await.expect(stock);
    api.user("system:kube-scheduler").get(PODS).await.expect(stock);
    api.user("system:kube-controller-manager").get(SECRETS).await.expect(stock);
    api.user("system:serviceaccount:kube-system:kube-scheduler").get(LEASES).await.expect(stock);
}

#[tokio::test]
async fn a_change_of_controllers_leaves_none_of_the_other_ones_rights() {
    let api = Api::start_with(own_controllers).await;
    expect_rights(&api, 200, 403).await;
    let api = restart(api, stock_controllers).await;
    expect_rights(&api, 403, 200).await;

    // Neither a finalizer nor opting out of updates keeps them.
    let held = json!({"metadata": {
        "finalizers": ["example.com/hold"],
        "annotations": {"rbac.authorization.kubernetes.io/autoupdate": "false"},
    }});
    for path in [
        "clusterrolebindings/system:kube-scheduler",
        "clusterroles/system:kube-scheduler",
        "clusterroles/system:controller:generic-garbage-collector",
    ] {
        api.admin.merge(&format!("{RBAC}/{path}"), &held).await.expect(200);
    }
    expect_rights(&restart(api, own_controllers).await, 200, 403).await;
}

#[tokio::test]
async fn a_copy_of_a_controllers_role_outlasts_the_original() {
    let api = Api::start_with(stock_controllers).await;
    let original = format!("{RBAC}/clusterroles/system:kube-scheduler");
    let mut copy = api.admin.get(&original).await.expect(200);
    copy["metadata"]["name"] = "second-scheduler".into();
    copy["metadata"]["resourceVersion"] = Value::Null;
    api.admin.create(&format!("{RBAC}/clusterroles"), &copy).await;

    let api = restart(api, own_controllers).await;
    api.admin.get(&original).await.expect(404);
    api.admin.get(&format!("{RBAC}/clusterroles/second-scheduler")).await.expect(200);
}

#[tokio::test]
async fn a_restart_with_the_same_controllers_writes_nothing() {
    for controllers in [own_controllers, stock_controllers] {
        let api = Api::start_with(controllers).await;
        let before = api.store.barrier().await.unwrap();
        assert_eq!(restart(api, controllers).await.store.barrier().await.unwrap(), before);
    }
}

#[tokio::test]
async fn view_edit_and_admin_work_without_a_controller_to_aggregate_them() {
    let api = Api::start().await;
    let bindings = format!("{RBAC}/namespaces/default/rolebindings");
    for (role, codes) in [("view", [200, 403, 403]), ("edit", [200, 200, 403]), ("admin", [200; 3])]
    {
        let binding = json!({
            "metadata": {"name": role},
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "User", "name": role}],
        });
        api.admin.create(&bindings, &binding).await;
        for (path, code) in [PODS, SECRETS, &bindings].into_iter().zip(codes) {
            api.user(role).get(path).await.expect(code);
        }
    }
}
