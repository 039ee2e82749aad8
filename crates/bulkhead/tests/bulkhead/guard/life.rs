//! A guard's life on one stock cluster: audit, enforce, an outage, a cold boot and the way back.

use std::fs;

use objects::codec::{self, Format};
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::process::Signal;
use testkit::stock::Stock;
use testkit::{isolation, need, wait};

use super::shop::{PODS, SCOPES, SECRETS, Shop, beyond_its_node, named, relabel, scope};
use super::{Guard, rules};
use crate::fixtures::assert_says;

const FREE: [u16; 2] = [200, 200];
const HELD: [u16; 2] = [403, 403];
/// Stock answers 500 when an authorizer that fails closed cannot be asked.
const CLOSED: [u16; 2] = [500, 500];

#[track_caller]
fn wait_until(client: &Client, expected: [u16; 2]) {
    let mut last = [0; 2];
    wait::at_most(wait::PATIENCE, || {
        last = beyond_its_node(client);
        (last == expected).then_some(())
    });
    assert_eq!(last, expected);
}

#[test]
fn guard_audits_enforces_and_fails_closed_for_scoped_callers_alone() {
    need!(isolation::enter());
    let guard = Guard::on_a_free_port();
    guard.init(&["--advertise", &guard.listen.replace("127.0.0.1", "localhost")]);
    let mut stock = need!(guard.start_stock());
    let shop = Shop::open(&stock);
    let [agent, web] = need!(shop.real_pods(&stock));
    let made_by_hand = shop.pod("made-by-hand", "own", "DaemonSet");
    let [daemon, web, odd] = [&agent, &web, &made_by_hand].map(|pod| shop.client_of(pod));
    // No guard ever sees this one's owner.
    shop.orphan(&agent);

    let mut early = guard.spawn(&stock.kubeconfig_for("bulkhead-guard", "nobody"));
    early.wait_for_line("apply install.yaml");
    need!(guard.install(&stock));
    early.wait_for_line("Guarding in audit mode");
    wait::until("a warning", || relabel(&daemon).headers.contains_key("warning"));
    wait::until("a report", || {
        assert_eq!([&daemon, &web].map(beyond_its_node), [FREE; 2]);
        early.stderr().contains(
            r#"would refuse: user "system:serviceaccount:shop:agent" cannot list secrets"#,
        )
    });
    assert!(!early.stderr().contains("shop:web"));
    early.signal(Signal::TERM);
    assert_eq!(early.finish().code, Some(0));
    assert_eq!(beyond_its_node(&daemon), FREE, "audit mode refuses nothing in an outage");

    shop.orphan(&made_by_hand);
    guard.init(&["--mode", "enforce"]);
    need!(guard.install(&stock));
    let mut running = guard.run(&stock);
    wait_until(&daemon, HELD);
    assert_eq!([&odd, &web].map(beyond_its_node), [HELD, FREE]);
    running
        .wait_for_line(r#"refused: user "system:serviceaccount:shop:agent" cannot list secrets"#);
    only_the_api_server_is_answered(&guard, &stock);
    rules::hold(&shop, &daemon);
    no_object_stops_the_guard(&stock, &shop, &daemon);

    let [named, audited] =
        [("named", "Enforce", ""), ("audited", "Audit", "DaemonSet")].map(|(name, mode, owner)| {
            shop.admin.post(SCOPES, &scope(name, mode, &json!([]))).ok();
            shop.client_of(&shop.pod(name, "own", owner))
        });
    let unbound = shop.client("shop", "named", &json!({}));
    wait_until(&named, HELD);
    wait::until("a warning", || relabel(&audited).headers.contains_key("warning"));
    assert_eq!([&unbound, &audited].map(beyond_its_node), [HELD, FREE]);
    wait::until("the roster", || {
        fs::read_to_string(guard.path("authorization.yaml")).unwrap().contains("shop:audited")
    });

    running.signal(Signal::STOP);
    wait::until("a hanging guard to be passed over", || web.answers(SECRETS));
    drop(running);
    let newcomer = shop.client_of(&shop.pod("new-x7k2p", "own", "DaemonSet"));
    let bare = shop.client_of(&shop.pod("db-0", "own", ""));
    let outage = |stock: &Stock| {
        for scoped in [&named, &unbound, &daemon, &odd, &newcomer] {
            wait_until(scoped, CLOSED);
        }
        for spared in [&web, &bare, &audited] {
            wait_until(spared, FREE);
        }
        people_nodes_and_controllers_work(stock, &shop);
    };
    outage(&stock);
    stock.restart_apiserver();
    outage(&stock);

    let impostor = Guard::on(&guard.listen);
    impostor.init(&["--managed", "--advertise", &guard.listen.replace("127.0.0.1", "localhost")]);
    let running = impostor.run(&stock);
    assert_says(&daemon.get(SECRETS).text(), &["unknown authority"]);
    drop(running);

    let running = guard.run(&stock);
    wait_until(&newcomer, HELD);
    drop(running);
    guard.init(&["--mode", "audit"]);
    need!(guard.install(&stock));
    wait_until(&daemon, FREE);

    managed_cluster_has_its_writes_guarded(&stock, &daemon, &web);
}

/// These objects stay, so every later guard has to list them too.
fn no_object_stops_the_guard(stock: &Stock, shop: &Shop, daemon: &Client) {
    let deep = (0..200).fold(json!({}), |inner, _| json!({"f:a": inner}));
    let patch = json!({"metadata": {"managedFields": [{
        "manager": "m", "operation": "Update", "apiVersion": "v1", "time": "9999-12-31T23:59:59Z",
        "fieldsType": "FieldsV1", "fieldsV1": deep,
    }]}});
    let node = Client::from_kubeconfig(&stock.kubeconfig_for("system:node:far", "system:nodes"));
    shop.pod("deep", "own", "");
    let pod = format!("{PODS}/deep");
    for (writer, path) in [(&node, "/api/v1/nodes/far"), (&shop.admin, &pod)] {
        assert_eq!(writer.merge(path, &patch).text().matches("f:a").count(), 200);
    }
    shop.pod("later", "own", "");
    assert_eq!(daemon.get(&format!("{PODS}/later")).status, 200);
    assert_eq!(daemon.get(&format!("{PODS}/stranger")).status, 403);
}

fn people_nodes_and_controllers_work(stock: &Stock, shop: &Shop) {
    let binding = json!({
        "metadata": {"name": "staff"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [
            {"kind": "Group", "name": "staff"},
            {"kind": "ServiceAccount", "namespace": "kube-system", "name": "job-controller"},
        ],
    });
    shop.admin.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding);
    shop.admin.post("/api/v1/namespaces/kube-system/serviceaccounts", &named("job-controller"));
    wait_until(&Client::from_kubeconfig(&stock.kubeconfig_for("alice", "staff")), FREE);
    assert_eq!(beyond_its_node(&shop.client("kube-system", "job-controller", &json!({}))), FREE);
    let node = Client::from_kubeconfig(&stock.kubeconfig_for("system:node:own", "system:nodes"));
    node.merge("/api/v1/nodes/own/status", &json!({"status": {"phase": "Running"}})).ok();
    let own = shop.client("kube-system", "bulkhead-guard", &json!({}));
    assert_eq!(own.get("/api/v1/pods").status, 200);
}

/// A client of the guard, as this `user` of a kubeconfig.
fn client_of_guard(guard: &Guard, user: Option<&Value>) -> Client {
    let mut kubeconfig = read_yaml(&guard.path("authorization.kubeconfig"));
    if let Some(user) = user {
        kubeconfig["users"][0]["user"] = user.clone();
    }
    let file = guard.parent.path().join("kubeconfig");
    fs::write(&file, kubeconfig.to_string()).unwrap();
    Client::from_kubeconfig(&file)
}

fn read_yaml(path: &std::path::Path) -> Value {
    codec::decode(&fs::read(path).unwrap(), Format::Yaml).unwrap().value
}

fn only_the_api_server_is_answered(guard: &Guard, stock: &Stock) {
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
        "spec": {"user": "alice", "nonResourceAttributes": {"verb": "get", "path": "/"}},
    });
    let server = client_of_guard(guard, None);
    assert_eq!(server.post("/authorize", &review).ok()["status"], json!({"allowed": false}));
    assert_eq!(server.post("/admit", &review).status, 400);
    assert_eq!(
        server.request("POST", "/authorize").body("application/json", "{").send().status,
        400
    );
    assert_eq!(server.get("/authorize").status, 404);

    let administrator = read_yaml(&stock.kubeconfig());
    for stranger in [&json!({}), &administrator["users"][0]["user"]] {
        let stranger = client_of_guard(guard, Some(stranger));
        assert!(stranger.request("POST", "/authorize").json(&review).try_send().is_err());
    }
}

/// The API server's flags still name the first guard, which is down and only audits.
fn managed_cluster_has_its_writes_guarded(stock: &Stock, daemon: &Client, web: &Client) {
    let guard = Guard::on_a_free_port();
    guard.init(&["--managed", "--mode", "enforce"]);
    guard.install(stock);
    let running = guard.run(stock);
    wait_until(daemon, [200, 403]);
    assert_eq!(beyond_its_node(web), FREE);
    assert_eq!(daemon.post(SECRETS, &named("planted")).status, 403);

    let path =
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/bulkhead-guard";
    let wrong = format!("https://{}/admit/{}", guard.listen, "0".repeat(32));
    let patch = json!([{"op": "add", "path": "/webhooks/0/clientConfig/url", "value": wrong}]);
    let admin = stock.admin();
    admin.request("PATCH", path).body("application/json-patch+json", patch.to_string()).send().ok();
    wait::until("the password to be refused", || {
        relabel(web).text().contains("no webhook is served")
    });
    drop(running);
}
