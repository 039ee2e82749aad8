//! The warnings that a DaemonSet draws, and the ready scopes that answer them.

use std::fs;
use std::path::Path;

use objects::meta::Meta;
use objects::{codec, kind, node_scope};
use serde_json::{Value, json};
use testkit::{need, needs};

use super::{SCOPES, reads, set_scope, warnings};
use crate::api::{ACCOUNTS, Api, SECRETS, named, pod, rule};

const DAEMON_SETS: &str = "/apis/apps/v1/namespaces/default/daemonsets?dryRun=All";
const BLOCKED: &str = "holds each pod of this DaemonSet";

#[tokio::test]
async fn a_daemon_set_hears_what_its_scope_will_block_and_what_to_run() {
    let api = Api::start().await;
    let mut template = pod("key", "");
    template["metadata"] = json!({"labels": {"app": "agent"}});
    template["spec"]["serviceAccountName"] = "agent".into();
    let spec = json!({"selector": {"matchLabels": {"app": "agent"}}, "template": template});
    let daemon_set = json!({"metadata": {"name": "agent"}, "spec": spec});
    let heard = async || warnings(&api.admin.post(DAEMON_SETS, &daemon_set).await);
    let grant = async |verb: &str, resource: &str| {
        let mut rule = rule(&[verb], resource);
        rule["apiGroups"] = json!([""]);
        api.grant(verb, "system:serviceaccount:default:agent", rule).await;
    };

    grant("get", "nodes").await;
    assert_eq!(heard().await, "");
    grant("list", "pods").await;
    assert!(heard().await.contains("`bulkhead can-i list pods --as-pod default/POD`"));
    set_scope(&api, reads("pods", "Narrow")).await;
    assert_eq!(heard().await, "");
    grant("delete", "x; $(reboot)'").await;
    assert!(heard().await.contains("`bulkhead can-i delete 'x; $(reboot)?' --as-pod"));
    set_scope(&api, json!({"mode": "Audit"})).await;
    assert_eq!(heard().await, "");

    api.admin.create(ACCOUNTS, &named("agent")).await;
    let metadata =
        json!({"name": "key", "annotations": {"kubernetes.io/service-account.name": "agent"}});
    let secret = json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"});
    api.admin.create(SECRETS, &secret).await;
    assert!(heard().await.contains("`kubectl delete secret key -n default`"));
}

fn read(path: &Path) -> Vec<Value> {
    let manifests = codec::manifests(&fs::read(path).unwrap()).unwrap();
    manifests.into_iter().map(|manifest| manifest.value).collect()
}

#[tokio::test]
async fn each_public_daemon_set_that_draws_a_warning_has_a_ready_scope_that_ends_it() {
    let addons = need!(needs::corpus("addons"));
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let docs = fs::read_to_string(root.join("docs/node-scoping.md")).unwrap();
    let (api, kinds, mut used) = (Api::start().await, kind::builtin(), 0);
    let post = async |object: &Value, query: &str| {
        let kind = kinds.iter().find(|kind| object["kind"] == kind.kind).unwrap();
        let home = if kind.namespaced {
            format!("/namespaces/{}", object.namespace())
        } else {
            String::new()
        };
        if kind.namespaced {
            api.admin.post("/api/v1/namespaces", &named(object.namespace())).await;
        }
        let reply = api
            .admin
            .post(&format!("/apis/{}{home}/{}?{query}", kind.api_version(), kind.plural), object)
            .await;
        assert_eq!(reply.code, 201, "{reply:?}");
        warnings(&reply)
    };
    let files = fs::read_dir(addons).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "yaml")) {
        let objects = read(&file);
        let of_kind =
            |end: &'static str| objects.iter().filter(move |it| it.text("/kind").ends_with(end));
        if of_kind("DaemonSet").next().is_none() {
            continue;
        }
        assert!(docs.contains(&format!("{}", file.file_stem().unwrap().display())), "{file:?}");
        let is_rbac = |it: &&Value| it.text("/apiVersion").starts_with("rbac.");
        for object in objects
            .iter()
            .filter(is_rbac)
            .filter(|it| it.text("/kind").starts_with("Cluster") || it.has("/metadata/namespace"))
        {
            post(object, "").await;
        }
        let blocked = async || {
            let mut heard = String::new();
            for daemon_set in of_kind("DaemonSet") {
                heard += &post(daemon_set, "dryRun=All").await;
            }
            heard.lines().filter(|line| line.contains(BLOCKED)).collect::<String>()
        };
        let ready = root.join("scopes").join(file.file_name().unwrap());
        assert_eq!(ready.exists(), !blocked().await.is_empty(), "{ready:?}: {}", blocked().await);
        if ready.exists() {
            used += 1;
            for scope in read(&ready) {
                api.admin.create(&format!("{SCOPES}?fieldValidation=Strict"), &scope).await;
                for (namespace, name) in node_scope::accounts(&scope) {
                    let runs_as = |it: &Value| {
                        (it.namespace(), it.text("/spec/template/spec/serviceAccountName"))
                            == (namespace, name)
                    };
                    assert!(of_kind("DaemonSet").any(runs_as), "{ready:?} names {name}");
                    assert!(of_kind("ServiceAccount").any(|it| it.name() == name));
                }
            }
            assert_eq!(blocked().await, "", "{ready:?}");
        }
    }
    assert_eq!(used, fs::read_dir(root.join("scopes")).unwrap().count());
}
