//! What the containment suite leaves out: ways around the guard, and a NodeScope's own rules.

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::wait;

use super::Guard;
use super::shop::{PODS, SCOPES, SECRETS, SHOP, Shop, named, relabel, scope};
use crate::fixtures::assert_says;

const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

/// `daemon` is on the node `own`, under the default scope.
pub(super) fn hold(shop: &Shop, daemon: &Client) {
    shop.pod("stranger", "far", "");
    no_way_leads_around(daemon);
    access_reviews_apply_the_scope(shop, daemon);
    new_pods_count_at_once(shop, daemon);
    scope_widens_no_further_than_it_says(shop);
}

fn no_way_leads_around(daemon: &Client) {
    for (what, reply) in [
        ("exec", daemon.get(&format!("{PODS}/stranger/exec?command=id&stdout=true"))),
        ("proxy", daemon.get("/api/v1/nodes/far/proxy/pods")),
        ("--as", daemon.request("GET", SECRETS).header("impersonate-user", "admin").send()),
        ("token", daemon.post(&format!("{SHOP}/serviceaccounts/agent/token"), &json!({}))),
        ("webhook", daemon.delete(&format!("{WEBHOOKS}/bulkhead-guard"))),
        ("scope", daemon.post(SCOPES, &scope("agent", "Audit", &json!([])))),
        ("old watch", daemon.get("/api/v1/watch/pods?fieldSelector=spec.nodeName=own")),
    ] {
        assert_eq!(reply.status, 403, "{what}: {reply:?}");
        assert_says(&reply.text(), &["the default NodeScope"]);
    }
    for own in ["/api/v1/nodes/own", &format!("{PODS}/made-by-hand")] {
        let reply = daemon.get(&format!("{own}/proxy/pods"));
        assert_eq!(reply.status, 403, "{reply:?}");
        assert_says(&reply.text(), &["can report any address"]);
    }
    assert_says(&relabel(daemon).text(), &["/metadata/labels/trusted would change"]);
}

fn access_reviews_apply_the_scope(shop: &Shop, daemon: &Client) {
    let user = daemon.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", &json!({})).ok();
    let user = &user["status"]["userInfo"];
    let may = |resource: &str, subresource: &str, name: &str| {
        let namespace = if resource == "pods" { "shop" } else { "" };
        let review = json!({"spec": {
            "user": user["username"], "groups": user["groups"], "extra": user["extra"],
            "resourceAttributes": {
                "verb": "get", "resource": resource, "subresource": subresource,
                "namespace": namespace, "name": name,
            },
        }});
        let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        shop.admin.post(reviews, &review).ok().flag("/status/allowed")
    };
    assert_eq!(["own", "far", ""].map(|node| may("nodes", "proxy", node)), [true, false, false]);
    let pods = ["made-by-hand", "stranger", ""];
    assert_eq!(pods.map(|pod| may("pods", "exec", pod)), [true, false, false]);
}

/// Neither the guard's view nor an earlier answer may be relied on.
fn new_pods_count_at_once(shop: &Shop, daemon: &Client) {
    let path = format!("{PODS}/fresh");
    assert_eq!(daemon.get(&path).status, 403);
    let pod = shop.pod("fresh", "own", "DaemonSet");
    assert_eq!(daemon.get(&path).status, 200);
    assert_eq!(shop.client_of(&pod).get(SECRETS).status, 403);
    assert_eq!(shop.client_of(&shop.pod("plain", "own", "")).get(SECRETS).status, 200);
}

fn scope_widens_no_further_than_it_says(shop: &Shop) {
    let client = shop.client_of(&shop.pod("wide", "own", "DaemonSet"));
    define_widgets(shop);
    let rule = |group: &str, resource: &str, mut more: Value| {
        (more["apiGroups"], more["resources"]) = (json!([group]), json!([resource]));
        more
    };
    let node_is = json!({"fields": ["metadata.name", "spec.host"]});
    let rules = json!([
        rule("", "pods", json!({"read": "Narrow"})),
        rule("", "secrets", json!({"write": "Cluster"})),
        rule("", "nodes/proxy", json!({"write": "Cluster"})),
        rule("", "serviceaccounts/token", json!({"write": "Own", "names": ["web"]})),
        rule("example.test", "widgets", json!({"read": "Own", "write": "Own", "nodeIs": node_is})),
        rule(
            "admissionregistration.k8s.io",
            "*",
            json!({"write": "Cluster", "mutable": ["/metadata/labels"]})
        ),
        rule("", "nodes", json!({"write": "Own", "mutable": ["/metadata/labels/trusted"]})),
    ]);
    let invalid = json!([rule("", "secrets", json!({"read": "Cluster", "names": []}))]);
    let invalid = shop.admin.post(SCOPES, &scope("wide", "Enforce", &invalid));
    assert_eq!(invalid.status, 422);
    assert_says(&invalid.text(), &["spec.rules[0].names"]);
    shop.admin.post(SCOPES, &scope("wide", "Enforce", &rules)).ok();
    wait::until("the scope", || relabel(&client).status == 200);

    client.get(&format!("{PODS}?fieldSelector=spec.nodeName=own")).ok();
    client.post(SECRETS, &named("plain")).ok();
    assert_says(&client.get("/api/v1/nodes/own/proxy/pods").text(), &["no preferred addresses"]);
    let token = json!({
        "metadata": {"name": "token", "annotations": {"kubernetes.io/service-account.name": "web"}},
        "type": "kubernetes.io/service-account-token",
    });
    let unhook = json!({"webhooks": []});
    for (reply, why) in [
        (client.get(PODS), "only a Bulkhead server can narrow"),
        (client.post(SECRETS, &token), "good on every node"),
        (client.post(&format!("{SHOP}/serviceaccounts/web/token"), &json!({})), "inherit nothing"),
        (client.merge(&format!("{WEBHOOKS}/bulkhead-guard"), &unhook), "no object to check"),
    ] {
        assert_eq!(reply.status, 403, "{reply:?}");
        assert_says(&reply.text(), &[why]);
    }
    custom_resources_are_looked_up(shop, &client);
}

fn custom_resources_are_looked_up(shop: &Shop, client: &Client) {
    let (widgets, own) = ("/apis/example.test/v1/widgets", "/apis/example.test/v1/widgets/own");
    assert_says(&client.get(own).text(), &["aggregate-to-guard"]);
    // Stock tries a patch before admission, and its errors quote the object.
    assert_says(&client.merge(own, &json!({})).text(), &["aggregate-to-guard"]);
    Guard::let_read(&shop.admin, "example.test", "widgets");
    wait::until("the guard's new right", || client.get(own).status == 404);

    let widget = |host: &str| json!({"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": "own"}, "spec": {"host": host}});
    assert_eq!(["far", "own"].map(|host| client.post(widgets, &widget(host)).status), [403, 201]);
    assert_eq!([client.get(own).status, client.merge(own, &widget("far")).status], [200, 403]);
    shop.admin.merge(own, &widget("far")).ok();
    assert_eq!([client.get(own).status, client.delete(own).status], [403, 403]);
}

fn define_widgets(shop: &Shop) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "metadata": {"name": "widgets.example.test"},
        "spec": {
            "group": "example.test", "scope": "Cluster", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    shop.admin.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition).ok();
    shop.admin.wait_for("/apis/example.test/v1/widgets", "served", |_| true);
}
