//! What a webhook cannot do, however it answers.

use base64::prelude::{BASE64_STANDARD, Engine};
use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::cluster::Cluster;
use testkit::webhook::{Answer, Webhook, self_signed};
use testkit::{isolation, need, wait};

use super::{CONFIG_MAPS, MUTATING, VALIDATING, configure, hook, rule};
use crate::BULKHEAD;
use crate::fixtures::{PODS, assert_says, client_command, succeed};

const MARK: &str = "bulkhead.dev/node-scoped";
const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";

fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

fn key_request() -> String {
    BASE64_STANDARD.encode(authority::certificate::OwnKey::generate().unwrap().request().unwrap())
}

fn as_node(admin: &Client, method: &str, path: &str, body: &Value) -> testkit::client::Reply {
    let request = admin.request(method, path).header("impersonate-user", "system:node:a");
    request.header("impersonate-group", "system:nodes").json(body).send()
}

#[test]
fn mutation_passes_templates_but_no_condition_and_changes_nothing_that_the_server_owns() {
    need!(isolation::enter());
    let server = Webhook::start(|path, review| {
        let patch = match (path, review.text("/request/operation")) {
            ("/pods", "CREATE") => json!([
                add("/spec/containers/-", json!({"name": "sidecar", "image": "example.test/side"})),
                add("/metadata/ownerReferences", json!([])),
                add("/metadata/annotations", json!({})),
                add("/metadata/namespace", "kube-system".into()),
                add("/metadata/uid", "chosen".into()),
            ]),
            ("/pods", "UPDATE") => json!([add("/metadata/annotations", json!({"seen": "yes"}))]),
            ("/nodes", "CREATE") => json!([add("/spec/taints", json!([]))]),
            ("/nodes", "UPDATE") => json!([add("/metadata/labels", json!({"trusted": "yes"}))]),
            ("/certificatesigningrequests", _) => json!([
                add("/spec/request", key_request().into()),
                add("/metadata/labels", json!({"seen": "yes"})),
            ]),
            _ => Value::Null,
        };
        Answer::patch(review, &patch)
    });
    let cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    let admin = cluster.admin();
    let hooks = ["pods", "nodes", "certificatesigningrequests"]
        .map(|name| hook(&server, name, name, &json!({"rules": [rule("*", "v1", name)]})));
    configure(&admin, MUTATING, "meddler", &hooks);

    let spec = json!({"signerName": "example.com/a", "usages": ["any"], "request": key_request()});
    let asked = json!({"metadata": {"name": "a"}, "spec": spec});
    let stored = admin.post("/apis/certificates.k8s.io/v1/certificatesigningrequests", &asked).ok();
    assert_eq!(
        [stored.text("/spec/request"), stored.text("/metadata/labels/seen")],
        [spec.text("/request"), "yes"]
    );

    succeed(&mut client_command(&cluster, &["invite", "a", "--taint", "trust=low:NoSchedule"]));
    let node = as_node(&admin, "POST", "/api/v1/nodes", &named("a")).ok();
    assert_eq!(node.text("/spec/taints/0/key"), "trust");
    let refusal = as_node(&admin, "PUT", "/api/v1/nodes/a", &{
        let mut node = node.clone();
        node["metadata"]["resourceVersion"] = "".into();
        node
    });
    assert!(
        refusal.status == 403 && refusal.text().contains("/metadata/labels/trusted"),
        "{refusal:?}"
    );

    let spec = json!({"containers": [{"name": "main", "image": "example.test/app"}], "tolerations": [{"operator": "Exists"}]});
    let template = json!({"metadata": {"labels": {"app": "agent"}}, "spec": spec});
    let spec = json!({"selector": {"matchLabels": {"app": "agent"}}, "template": template});
    let set = json!({"metadata": {"name": "agent"}, "spec": spec});
    admin.post("/apis/apps/v1/namespaces/default/daemonsets", &set).ok();
    let pods = admin.wait_for(PODS, "made", |pods| pods.has("/items/0"));
    let pod = &pods["items"][0];
    assert!(pod.text("/spec/containers/1/volumeMounts/0/name").starts_with("kube-api-access-"));
    assert!(pod.annotation(MARK).is_some() && pod.uid() != "chosen", "{pod}");
    let pod = admin.merge(&format!("{PODS}/{}", pod.name()), &json!({})).ok();
    assert_eq!([pod.annotation(MARK), pod.annotation("seen")], [Some("true"), Some("yes")]);
}

#[test]
fn a_webhook_that_refuses_everything_stops_no_enrolment_revocation_start_or_repair() {
    need!(isolation::enter());
    let server = Webhook::start(|_, review| {
        let status = json!({"code": 401, "message": "\u{1b}[2Jno"});
        Answer::to(review, json!({"allowed": false, "status": status}))
    });
    let mut cluster = Cluster::start(BULKHEAD, &["--no-node"]);
    let admin = cluster.admin();
    let mut everything = [hook(&server, "no", "", &json!({"rules": [rule("*", "*", "*/*")]}))];
    admin.post("/api/v1/nodes", &named("a")).ok();
    let spec =
        json!({"nodeName": "a", "containers": [{"name": "main", "image": "example.test/app"}]});
    admin.post(PODS, &json!({"metadata": {"name": "web"}, "spec": spec})).ok();
    configure(&admin, VALIDATING, "no", &everything);
    everything[0]["reinvocationPolicy"] = "IfNeeded".into();
    configure(&admin, MUTATING, "no", &everything);
    let refusal = admin.post(CONFIG_MAPS, &named("any"));
    assert_eq!(refusal.status, 403);
    assert!(refusal.json().text("/message").ends_with("denied the request:  [2Jno"));

    cluster.stop(rustix::process::Signal::TERM);
    let stopped = jiff::Timestamp::now();
    cluster.up();
    let admin = cluster.admin();
    let leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
    let is_renewed = |lease: &Value| lease.time("/spec/renewTime") > Some(stopped);
    admin.wait_for(&format!("{leases}/bulkhead-controllers"), "renewed", is_renewed);
    assert_eq!(admin.post(leases, &named("any")).status, 403);
    let token = succeed(&mut client_command(&cluster, &["invite", "a"]));
    let key = authority::certificate::OwnKey::generate().unwrap();
    let request = json!({"spec": {"request": key.request().unwrap()}});
    let certificate = "/apis/bulkhead.dev/v1/enrolments/a/certificate";
    admin.with_token(token.trim()).post(certificate, &request).ok();
    assert_says(&succeed(&mut client_command(&cluster, &["revoke", "a"])), &["is revoked"]);
    assert_eq!(
        [admin.get("/api/v1/nodes/a").status, admin.get(&format!("{PODS}/web")).status],
        [404; 2]
    );

    let review = json!({"spec": {"token": "a-secret-token"}});
    admin.post("/apis/authentication.k8s.io/v1/tokenreviews", &review).ok();
    assert!(!json!(server.take_asked()).to_string().contains("a-secret-token"));
    for kind in [MUTATING, VALIDATING] {
        admin.delete(&format!("{kind}/no")).ok();
    }
    admin.post(CONFIG_MAPS, &named("any")).ok();
}

#[test]
fn only_a_bounded_answer_from_the_trusted_server_counts_and_only_while_the_permit_does() {
    need!(isolation::enter());
    let cluster = Cluster::start(BULKHEAD, &["--no-node", "--no-controllers"]);
    let (admin, inside) = (cluster.admin(), cluster.admin());
    let allow = |_: &str, review: &Value| Answer::to(review, json!({"allowed": true}));
    let (other, misnamed) = (
        Webhook::start(allow),
        Webhook::showing("127.0.0.1:0", &self_signed(&["elsewhere"]), allow),
    );
    let elsewhere = other.config("/").text("/url").to_owned();
    let server = Webhook::start(move |path, review| match path {
        "/redirect" => Answer::Redirect(elsewhere.clone()),
        "/endless" => Answer::to(review, json!({"allowed": true, "padding": "x".repeat(7 << 20)})),
        _ => {
            inside.delete(&format!("{BINDINGS}/ann"));
            allow(path, review)
        }
    });
    let service = json!({"url": null, "service": {"namespace": "default", "name": "absent"}});
    for (name, more, why) in [
        ("redirect", json!({}), "307"),
        ("endless", json!({}), "longer than"),
        ("untrusted", json!({"clientConfig": {"url": other.config("/")["url"]}}), "certificate"),
        ("misnamed", json!({"clientConfig": misnamed.config("/")}), "not valid for name"),
        ("unbundled", json!({"clientConfig": {"caBundle": null}}), "certificate"),
        ("service", json!({"clientConfig": service}), "Service default/absent does not exist"),
    ] {
        configure(&admin, VALIDATING, name, &[hook(&server, name, "configmaps", &more)]);
        let reply = admin.post(CONFIG_MAPS, &named("any"));
        assert_eq!(reply.status, 500, "{name}");
        assert_says(&reply.text(), &["failed calling webhook", why]);
        admin.delete(&format!("{VALIDATING}/{name}")).ok();
    }
    assert!(other.take_asked().is_empty() && misnamed.take_asked().is_empty());

    let unserved = json!({"matchConditions": [{"name": "a", "expression": "isIP('a')"}]});
    let unserved = json!({"metadata": {"name": "cel"}, "webhooks": [hook(&server, "cel", "secrets", &unserved)]});
    assert_says(
        admin.post(VALIDATING, &unserved).headers["warning"].to_str().unwrap(),
        &["calls isIP()"],
    );
    assert_eq!(admin.post(crate::fixtures::SECRETS, &named("any")).status, 403);

    let role = json!({"kind": "ClusterRole", "name": "cluster-admin"});
    let binding = json!({"metadata": {"name": "ann"}, "roleRef": role, "subjects": [{"kind": "User", "name": "ann"}]});
    admin.post(BINDINGS, &binding).ok();
    configure(&admin, VALIDATING, "slow", &[hook(&server, "slow", "configmaps", &json!({}))]);
    let request = admin.request("POST", CONFIG_MAPS).header("impersonate-user", "ann");
    assert_eq!(request.json(&named("late")).send().status, 403);
    wait::until("the call", || server.take_asked().iter().any(|(path, _)| path == "/slow"));
    assert_eq!(admin.get(&format!("{CONFIG_MAPS}/late")).status, 404);
}
