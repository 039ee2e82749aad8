//! Logs that servers wrote.

use std::fs;
use std::path::Path;

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::cluster::Cluster;
use testkit::stock::Stock;
use testkit::{isolation, need, wait};

use super::{command, documents};
use crate::fixtures::{PODS, assert_says, succeed};

const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";

/// The clients of a DaemonSet's pods on the nodes `a` and `b`, whose account is `cluster-admin`.
fn daemons(admin: &Client) -> [Client; 2] {
    let named = |name: &str| json!({"metadata": {"name": name}});
    admin.wait_for("/api/v1/namespaces/default", "there", |_| true);
    admin.post(ACCOUNTS, &named("agent")).ok();
    let mut binding = named("agent");
    binding["roleRef"] = json!({"kind": "ClusterRole", "name": "cluster-admin"});
    binding["subjects"] =
        json!([{"kind": "ServiceAccount", "namespace": "default", "name": "agent"}]);
    admin.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding).ok();
    for (path, name) in [(CONFIG_MAPS, "settings"), (CONFIG_MAPS, "other"), (LEASES, "lock")] {
        admin.post(path, &named(name)).ok();
    }
    ["a", "b"].map(|node| {
        admin.post("/api/v1/nodes", &named(node)).ok();
        let mut pod = named(&format!("agent-{node}"));
        pod["metadata"]["ownerReferences"] = json!([
            {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": true},
        ]);
        let containers = json!([{"name": "main", "image": "registry.invalid/app"}]);
        pod["spec"] = json!({"nodeName": node, "serviceAccountName": "agent", "containers": containers});
        admin.post(PODS, &pod).ok();
        let request = json!({"spec": {"boundObjectRef": {"kind": "Pod", "name": pod.name()}}});
        let path = format!("{ACCOUNTS}/agent/token");
        let token = wait::until_some("a token", || {
            admin.post(&path, &request).json()["status"]["token"].as_str().map(str::to_owned)
        });
        let daemon = admin.with_token(&token);
        daemon.wait_for(&format!("/api/v1/nodes/{node}"), "granted", |_| true);
        daemon
    })
}

/// What the add-on does on `node`, and how each request is answered.
fn work(daemon: &Client, node: &str, zone: &str) -> [u16; 5] {
    let label = json!({"metadata": {"labels": {"example.com/zone": zone}}});
    [
        daemon.get(&format!("/api/v1/nodes?fieldSelector=metadata.name%3D{node}")),
        daemon.get("/api/v1/pods"),
        daemon.get(&format!("{CONFIG_MAPS}/settings")),
        daemon.merge(&format!("{LEASES}/lock"), &json!({"spec": {"holderIdentity": node}})),
        daemon.merge(&format!("/api/v1/nodes/{node}"), &label),
    ]
    .map(|reply| reply.status)
}

/// Entries are written in order, but after the reply.
fn wait_for_the_log(daemon: &Client, file: &Path) {
    daemon.get("/api/v1/pods?fieldManager=last");
    let is_last = |line: &str| line.contains("fieldManager=last") && line.contains("Complete");
    wait::until("the last entry", || {
        fs::read_to_string(file).is_ok_and(|log| log.ends_with('\n') && log.lines().any(is_last))
    });
}

fn shared_rules() -> [Value; 3] {
    [
        json!({"apiGroups": [""], "resources": ["configmaps"], "namespaces": ["default"], "names": ["settings"], "read": "Cluster"}),
        json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "namespaces": ["default"], "names": ["lock"], "write": "Cluster"}),
        json!({"apiGroups": [""], "resources": ["pods"], "read": "Narrow"}),
    ]
}

#[test]
fn scope_from_the_log_allows_the_same_requests_and_refuses_a_neighbours() {
    need!(isolation::enter());
    let cluster = Cluster::start(crate::BULKHEAD, &["--no-node", "--no-controllers"]);
    let (kubectl, admin) = (need!(cluster.kubectl()), cluster.admin());
    let [a, b] = daemons(&admin);
    assert_eq!(work(&a, "a", "0"), [200, 403, 404, 403, 403]);
    assert_eq!(a.get("/api/v1/secrets").status, 403);

    let spec =
        json!({"mode": "Audit", "serviceAccounts": [{"namespace": "default", "name": "agent"}]});
    let metadata = json!({"name": "default.agent"});
    let trial = json!({"apiVersion": "bulkhead.dev/v1", "kind": "NodeScope", "metadata": metadata, "spec": spec});
    kubectl.apply(&trial.to_string());
    assert_eq!([work(&a, "a", "1"), work(&b, "b", "1")], [[200; 5]; 2]);
    let folder = cluster.data_dir().join("audit");
    wait_for_the_log(&b, &folder.join("audit.log"));

    let yaml = succeed(&mut command(&[&"--audit-log", &folder]));
    let scope = documents(&yaml).remove(0);
    let (own, shared): (Vec<_>, Vec<_>) =
        scope.items("/spec/rules").iter().cloned().partition(|rule| rule.has("/mutable"));
    assert_eq!((&shared[..], own.len()), (&shared_rules()[..], 1), "{yaml}");
    kubectl.apply(&yaml);

    assert_eq!([work(&a, "a", "2"), work(&b, "b", "2")], [[200; 5]; 2]);
    assert_eq!(a.get("/api/v1/pods").ok().items("/items").len(), 1);
    let [list, .., label] = work(&a, "b", "3");
    assert_eq!([list, label], [403, 404]);
    let beyond =
        [format!("{PODS}/agent-b"), format!("{CONFIG_MAPS}/other"), "/api/v1/secrets".into()];
    assert_eq!(beyond.map(|path| a.get(&path).status), [404, 404, 403]);
    let another_label = json!({"metadata": {"labels": {"example.com/pool": "trusted"}}});
    assert_eq!(a.merge("/api/v1/nodes/a", &another_label).status, 403);

    // What was only ever refused gets a rule if that is asked for.
    let wider = succeed(&mut command(&[&"--audit-log", &folder, &"--include-refused"]));
    assert_says(&wider, &["resources: [\"secrets\"]"]);
}

#[test]
fn stocks_log_gives_the_same_rules_and_says_what_it_does_not_tell() {
    need!(isolation::enter());
    let scratch = tempfile::tempdir().unwrap();
    let [policy, log] = ["policy.json", "audit.log"].map(|name| scratch.path().join(name));
    let rules = json!([{"level": "RequestResponse"}]);
    let all = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules});
    fs::write(&policy, all.to_string()).unwrap();
    let flags = [("policy-file", &policy), ("log-path", &log)]
        .map(|(flag, path)| format!("--audit-{flag}={}", path.display()));
    let stock = need!(Stock::start(&[&flags[0], &flags[1]]));
    let admin = stock.admin();
    let [a, b] = daemons(&admin);
    assert_eq!([work(&a, "a", "1"), work(&b, "b", "1")], [[200; 5]; 2]);
    let _watch = a.watch("/api/v1/pods?watch=true&fieldSelector=spec.nodeName%3Da");
    let secrets_as = |client: &Client, user| {
        client.request("GET", "/api/v1/secrets").header("Impersonate-User", user).send().status
    };
    assert_eq!(secrets_as(&admin, "system:serviceaccount:default:agent"), 200);
    assert_eq!(secrets_as(&a, "nobody"), 403);
    wait_for_the_log(&b, &log);

    // The server's own entries go on, so the file may end within a line.
    let yaml = succeed(&mut command(&[&"--audit-log", &log]));
    assert_eq!(documents(&yaml)[0].items("/spec/rules"), shared_rules(), "{yaml}");
    let told = yaml.replace("\n#  ", "");
    assert_says(
        &told,
        &["on 2 nodes", "not known: patch nodes", "someone else acted as the account"],
    );
}
