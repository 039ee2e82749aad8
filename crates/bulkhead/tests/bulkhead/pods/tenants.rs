use serde_json::{Value, json};
use testkit::need;

use super::{IDLE, Node, mounting, variable};
use crate::fixtures::wait_for_log_in;

/// Says what the container has, and then looks for any tenant's value wherever it can read.
const SURVEY: &str = "\
    stat -Lc '%n %u:%g %a' /secret/key /all/* /var/run/secrets/*/*/token; cat /all/name; echo; \
    grep -rhoas 'tenant-[a-z]*' /secret /all /etc /tmp /var /dev/shm /proc/[0-9]*/environ \
    | sort -u; echo done";

#[test]
fn two_tenants_on_one_node_each_get_their_own_files_with_stocks_owners() {
    let node = need!(Node::start());
    for (tenant, context) in
        [("red", json!({"runAsUser": 1000, "fsGroup": 2000})), ("blue", json!({}))]
    {
        let within = |kind| format!("/api/v1/namespaces/{tenant}/{kind}");
        node.admin.post("/api/v1/namespaces", &json!({"metadata": {"name": tenant}})).ok();
        node.admin.wait_for(&within("serviceaccounts/default"), "made", Value::is_object);
        let secret =
            json!({"metadata": {"name": "db"}, "stringData": {"key": format!("tenant-{tenant}")}});
        node.admin.post(&within("secrets"), &secret).ok();
        node.admin
            .post(
                &within("configmaps"),
                &json!({"metadata": {"name": "settings"}, "data": {"mode": "on"}}),
            )
            .ok();

        let mut spec = mounting("db");
        let mut app = spec.as_object_mut().unwrap().remove("app").unwrap();
        spec["volumes"][0]["secret"]["defaultMode"] = 0o400.into();
        let field = json!({"fieldPath": "metadata.namespace"});
        let sources = json!([
            {"secret": {"name": "db", "items": [{"key": "key", "path": "copy", "mode": 0o404}]}},
            {"secret": {"name": "absent", "optional": true}},
            {"configMap": {"name": "settings"}},
            {"downwardAPI": {"items": [{"path": "name", "fieldRef": field}]}},
        ]);
        spec["volumes"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "all", "projected": {"sources": sources}}));
        app["volumeMounts"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "all", "mountPath": "/all"}));
        (app["env"], app["envFrom"]) = (
            variable("db"),
            json!([{"secretRef": {"name": "db"}}, {"configMapRef": {"name": "settings"}}]),
        );
        let script = format!("[ $key/$mode = $VALUE/on ] && {{ {SURVEY}; }}; {IDLE}");
        spec["containers"] = json!([node.container("app", &script, app)]);
        spec["securityContext"] = context;
        node.admin.post(&within("pods"), &json!({"metadata": {"name": "app"}, "spec": spec})).ok();
        node.cluster.wait_for_pod(tenant, "app");
    }

    let token = "/var/run/secrets/kubernetes.io/serviceaccount/token";
    for (tenant, [key, copy, rest, own]) in [
        ("red", ["0:2000 440", "0:2000 444", "0:2000 644", "1000:2000 640"]),
        ("blue", ["0:0 400", "0:0 404", "0:0 644", "0:0 644"]),
    ] {
        let expected = format!(
            "/secret/key {key}\n/all/copy {copy}\n/all/mode {rest}\n/all/name {rest}\n\
             {token} {own}\n{tenant}\ntenant-{tenant}\ndone\n"
        );
        assert_eq!(wait_for_log_in(&node.admin, tenant, "app", "done"), expected);
    }
}

testkit::also_on_containerd!(two_tenants_on_one_node_each_get_their_own_files_with_stocks_owners,);
