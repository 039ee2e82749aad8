//! What a controller's stolen token is good for, even when its account is bound to cluster-admin.

use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::api::{ACCOUNTS, Api, Client, PODS, RBAC, SECRETS, named, pod, rule};

const REPLICA_SETS: &str = "/apis/apps/v1/namespaces/default/replicasets";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const TOKEN_SECRET: &str = "kubernetes.io/service-account-token";

pub(crate) async fn overprivileged(controller: &str) -> (Api, Client) {
    let api = Api::start_with(|config| {
        config.controllers = vec![controller.to_owned(), "job-controller".to_owned()]
    })
    .await;
    let user = format!("system:serviceaccount:kube-system:{controller}");
    api.grant("everything", &user, rule(&["*"], "*")).await;
    let client = api.user(&user);
    (api, client)
}

pub(crate) fn with(object: &Value, pointer: &str, value: Value) -> Value {
    let mut object = object.clone();
    object.set(pointer, value);
    object
}

fn replica_set() -> Value {
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "main", "image": "example.test/app"}]}});
    json!({"metadata": {"name": "web"}, "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": template}})
}

#[tokio::test]
async fn a_workload_controller_creates_only_what_a_template_describes() {
    let (api, controller) = overprivileged("replicaset-controller").await;
    let owner = api.admin.create(REPLICA_SETS, &replica_set()).await;
    let mut child = owner["spec"]["template"].clone();
    child.set("/metadata/generateName", "web-");
    let reference = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": owner.uid(), "controller": true, "blockOwnerDeletion": true});
    child.set("/metadata/ownerReferences", json!([reference]));
    let created = controller.create(PODS, &child).await;
    assert!(created.has("/spec/volumes/0/projected"), "mutation follows the check");

    for (pointer, value) in [
        ("/spec/serviceAccountName", json!("admin")),
        ("/spec/nodeName", json!("a")),
        ("/spec/hostPID", json!(true)),
        ("/spec/volumes", json!([{"name": "loot", "secret": {"secretName": "db"}}])),
        ("/spec/containers", json!([{"name": "main", "image": "example.test/other"}])),
        ("/metadata/labels/role", json!("db")),
        ("/metadata/ownerReferences", Value::Null),
        ("/metadata/ownerReferences", json!([with(&reference, "/uid", json!("other"))])),
    ] {
        let refusal = controller.post(PODS, &with(&child, pointer, value)).await;
        assert_eq!(
            (refusal.code, refusal.body.text("/details/causes/0/reason")),
            (403, "ConditionUnmet"),
            "{pointer}"
        );
    }
    controller
        .post(REPLICA_SETS, &with(&replica_set(), "/metadata/name", json!("mine")))
        .await
        .expect(403);
    controller.post(&format!("{ACCOUNTS}/default/token"), &json!({})).await.expect(403);
}

#[tokio::test]
async fn a_workload_controller_changes_neither_a_template_nor_a_child() {
    let (api, controller) = overprivileged("deployment-controller").await;
    api.admin.create(REPLICA_SETS, &replica_set()).await;
    api.admin.create(PODS, &pod("web", "")).await;
    let (set, pod) = (format!("{REPLICA_SETS}/web"), format!("{PODS}/web"));
    let (scale, status) = (format!("{set}/scale"), format!("{set}/status"));
    let containers = json!({"containers": [{"name": "main", "image": "example.test/other"}]});
    for (path, patch, code) in [
        (&set, json!({"spec": {"replicas": 3}}), 200),
        (&status, json!({"status": {"replicas": 3}}), 200),
        (&pod, json!({"metadata": {"finalizers": ["example.test/keep"]}}), 200),
        (&set, json!({"spec": {"template": {"spec": containers}}}), 403),
        (&scale, json!({"spec": {"replicas": 4}}), 403),
        (&status, json!({"metadata": {"annotations": {"a": "b"}}}), 403),
        (&pod, json!({"spec": containers}), 403),
        (&pod, json!({"metadata": {"labels": {"role": "db"}}}), 403),
    ] {
        assert_eq!(controller.merge(path, &patch).await.code, code, "{path} {patch}");
    }
}

#[tokio::test]
async fn the_scheduler_binds_only_where_the_pod_may_run() {
    let (api, scheduler) = overprivileged("scheduler").await;
    for (name, zone, taints) in [
        ("fits", "a", json!([])),
        ("elsewhere", "b", json!([])),
        ("tainted", "a", json!([{"key": "edge", "effect": "NoSchedule"}])),
    ] {
        api.admin
            .create("/api/v1/nodes", &json!({"metadata": {"name": name, "labels": {"zone": zone}}}))
            .await;
        api.admin
            .merge(&format!("/api/v1/nodes/{name}"), &json!({"spec": {"taints": taints}}))
            .await
            .expect(200);
    }
    api.admin
        .create(PODS, &with(&pod("web", ""), "/spec/nodeSelector", json!({"zone": "a"})))
        .await;
    let binding = |node| json!({"metadata": {"name": "web"}, "target": {"name": node}});
    let path = format!("{PODS}/web/binding");
    for node in ["elsewhere", "tainted", "absent"] {
        scheduler.post(&path, &binding(node)).await.expect(403);
        scheduler.post("/api/v1/namespaces/default/bindings", &binding(node)).await.expect(403);
    }
    scheduler
        .post(&path, &with(&binding("fits"), "/metadata/annotations", json!({"a": "b"})))
        .await
        .expect(403);
    scheduler.create(&path, &binding("fits")).await;
}

#[tokio::test]
async fn the_collector_learns_nothing_of_a_secrets_contents() {
    let (api, collector) = overprivileged("generic-garbage-collector").await;
    let metadata = json!({"name": "db", "finalizers": ["example.test/keep"], "annotations": {LAST_APPLIED: "hunter2"}});
    let stored = api
        .admin
        .create(SECRETS, &json!({"metadata": metadata, "stringData": {"passphrase": "hunter2"}}))
        .await;
    let path = format!("{SECRETS}/db");
    let table = collector.with("accept", "application/json;as=Table;g=meta.k8s.io;v=v1");
    let mut watch = collector.watch(SECRETS, "").await;

    let mut seen = vec![watch.expect("ADDED db").await];
    for client in [&collector, &table] {
        seen.push(client.get(&format!("{path}?includeObject=Object")).await.expect(200));
        seen.push(client.get(&format!("{SECRETS}?includeObject=Object")).await.expect(200));
    }
    for guess in [stored.text("/data/passphrase"), "d3Jvbmc="] {
        seen.push(collector.merge(&path, &json!({"data": {"passphrase": guess}})).await.expect(403)["code"].take());
        let test = json!([{"op": "test", "path": "/data/passphrase", "value": guess}]);
        collector
            .with("content-type", "application/json-patch+json")
            .send("PATCH", &path, test.to_string())
            .await
            .expect(422);
    }
    seen.push(
        collector.merge(&path, &json!({"metadata": {"finalizers": ["orphan"]}})).await.expect(200),
    );
    seen.push(collector.delete(&path).await.expect(200));
    seen.push(collector.delete(SECRETS).await.expect(200));
    let seen = Value::from(seen).to_string();
    for leak in ["hunter2", stored.text("/data/passphrase"), "passphrase"] {
        assert!(!seen.contains(leak), "{seen}");
    }

    let after = api.admin.get(&path).await.expect(200);
    assert_eq!(
        (&after["data"], after.annotation(LAST_APPLIED)),
        (&stored["data"], Some("hunter2"))
    );
    assert_eq!(after["metadata"]["finalizers"], json!(["orphan"]));
}

#[tokio::test]
async fn the_collector_reads_a_pod_but_reaches_none_of_its_containers() {
    let (api, collector) = overprivileged("generic-garbage-collector").await;
    api.admin.create(PODS, &pod("web", "")).await;
    collector.get(&format!("{PODS}/web")).await.expect(200);
    for subresource in ["log", "exec", "attach", "portforward", "proxy"] {
        let answer = collector.get(&format!("{PODS}/web/{subresource}")).await;
        assert_eq!(answer.code, 403, "{subresource}");
    }
}

#[tokio::test]
async fn a_protection_controller_cannot_hand_a_claim_to_the_collector() {
    let (api, controller) = overprivileged("pvc-protection-controller").await;
    let claims = "/api/v1/namespaces/default/persistentvolumeclaims";
    let resources = json!({"requests": {"storage": "1Gi"}});
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": resources});
    api.admin.create(claims, &with(&named("data"), "/spec", spec)).await;
    let gone = json!({"apiVersion": "v1", "kind": "Pod", "name": "gone", "uid": "gone"});
    for (metadata, code) in
        [(json!({"ownerReferences": [gone]}), 403), (json!({"finalizers": null}), 200)]
    {
        let patch = json!({"metadata": metadata});
        assert_eq!(controller.merge(&format!("{claims}/data"), &patch).await.code, code, "{patch}");
    }
}

#[tokio::test]
async fn the_token_controller_mints_only_what_a_token_secret_asks_for() {
    let (api, controller) = overprivileged("token-controller").await;
    let asking = |account: &str| json!({"metadata": {"name": account, "annotations": {"kubernetes.io/service-account.name": account}}, "type": TOKEN_SECRET});
    api.admin.create(SECRETS, &asking("default")).await;
    api.admin.create(SECRETS, &named("db")).await;
    api.admin.create(ACCOUNTS, &named("admin")).await;
    api.admin.create("/api/v1/namespaces/kube-system/secrets", &asking("job-controller")).await;
    api.admin
        .create("/api/v1/namespaces/kube-system/serviceaccounts", &named("job-controller"))
        .await;

    assert_eq!(controller.names(SECRETS).await, ["default"]);
    controller.get(&format!("{SECRETS}/db")).await.expect(404);
    controller.delete(&format!("{SECRETS}/db")).await.expect(404);
    controller
        .merge(&format!("{SECRETS}/default"), &json!({"data": {"token": "dA=="}}))
        .await
        .expect(200);
    let retarget =
        json!({"metadata": {"annotations": {"kubernetes.io/service-account.name": "admin"}}});
    controller.merge(&format!("{SECRETS}/default"), &retarget).await.expect(403);

    for (account, secret, code) in [
        ("default/serviceaccounts/default", "default", 201),
        ("default/serviceaccounts/admin", "default", 403),
        ("default/serviceaccounts/admin", "db", 403),
        ("kube-system/serviceaccounts/job-controller", "job-controller", 403),
    ] {
        let request = json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": secret}}});
        assert_eq!(
            controller.post(&format!("/api/v1/namespaces/{account}/token"), &request).await.code,
            code,
            "{account}"
        );
    }
    controller.post(&format!("{ACCOUNTS}/default/token"), &json!({})).await.expect(403);
}

#[tokio::test]
async fn role_aggregation_writes_only_the_union() {
    let (api, controller) = overprivileged("clusterrole-aggregation-controller").await;
    let roles = format!("{RBAC}/clusterroles");
    let (read, all) = (rule(&["get"], "pods"), rule(&["*"], "*"));
    api.admin
        .create(
            &roles,
            &json!({"metadata": {"name": "part", "labels": {"into": "sum"}}, "rules": [read]}),
        )
        .await;
    let selectors = json!({"clusterRoleSelectors": [{"matchLabels": {"into": "sum"}}]});
    api.admin
        .create(&roles, &json!({"metadata": {"name": "sum"}, "aggregationRule": selectors}))
        .await;
    for (role, patch, code) in [
        ("sum", json!({"rules": [read, all]}), 403),
        ("sum", json!({"aggregationRule": {"clusterRoleSelectors": [{}]}}), 403),
        ("part", json!({"rules": [all]}), 403),
        ("sum", json!({"rules": [read]}), 200),
    ] {
        assert_eq!(
            controller.merge(&format!("{roles}/{role}"), &patch).await.code,
            code,
            "{patch}"
        );
    }
}
