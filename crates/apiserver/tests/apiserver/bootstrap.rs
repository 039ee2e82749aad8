//! Nothing that was done through the API keeps the server from starting, or makes a start unsafe.

use objects::meta::Meta;
use serde_json::json;

use crate::api::{Api, RBAC, SECRETS};

const SERVICES: &str = "/api/v1/namespaces/default/services";

async fn restart(api: Api) -> Api {
    Api::open(api.stop().await, |_| {}).await.unwrap()
}

#[tokio::test]
async fn a_built_in_bindings_subjects_never_get_another_role() {
    let api = Api::start().await;
    let path = format!("{RBAC}/clusterrolebindings/system:discovery");
    api.admin.delete(&path).await.expect(200);
    let binding = json!({
        "metadata": {"name": "system:discovery"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "User", "name": "root"}],
    });
    api.admin.put(&path, &binding).await.expect(201);

    let api = restart(api).await;
    api.user("ann").get(SECRETS).await.expect(403);
    api.user("ann").get("/api").await.expect(200);
}

#[tokio::test]
async fn a_built_in_object_that_cannot_be_put_right_is_replaced() {
    let api = Api::start().await;
    let path = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
    let before = api.admin.get(path).await.expect(200);
    let frozen = json!({"immutable": true, "data": {"client-ca-file": "another"}});
    api.admin.merge(path, &frozen).await.expect(200);

    let api = restart(api).await;
    assert_eq!(api.admin.get(path).await.expect(200)["data"], before["data"]);
}

#[tokio::test]
async fn a_full_quota_does_not_stop_a_start() {
    let api = Api::start().await;
    let quotas = "/api/v1/namespaces/default/resourcequotas";
    let none = json!({"services": "0"});
    api.admin.create(quotas, &json!({"metadata": {"name": "q"}, "spec": {"hard": none}})).await;
    let status = json!({"status": {"hard": none, "used": none}});
    api.admin.merge(&format!("{quotas}/q/status"), &status).await.expect(200);
    api.admin.delete(&format!("{SERVICES}/kubernetes")).await.expect(200);

    let api = restart(api).await;
    assert_eq!(api.admin.names(SERVICES).await, ["kubernetes"]);
}

#[tokio::test]
async fn no_other_service_gets_the_api_servers_address() {
    let api = Api::start().await;
    let own = api.admin.delete(&format!("{SERVICES}/kubernetes")).await.expect(200);
    let service = |name| json!({"metadata": {"name": name}, "spec": {"clusterIP": own.text("/spec/clusterIP"), "ports": [{"port": 443}]}});
    api.admin.post(SERVICES, &service("other")).await.expect(422);
    api.admin
        .post("/api/v1/namespaces/kube-public/services", &service("kubernetes"))
        .await
        .expect(422);
    api.admin.create(SERVICES, &service("kubernetes")).await;
}
