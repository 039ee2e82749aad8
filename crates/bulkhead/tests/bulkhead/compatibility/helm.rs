//! The real Helm, with a small chart.

use objects::meta::Meta;
use serde_json::Value;
use testkit::{need, needs};

use crate::fixtures;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bulkhead/compatibility/chart");
const GREETING: &str = "/apis/example.com/v1/namespaces/shop/greetings/greeter";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/shop/deployments/greeter";
const SERVICE: &str = "/api/v1/namespaces/shop/services/greeter";
const SECRET: &str = "/api/v1/namespaces/shop/secrets/greeter";
const HOOK: &str = "/api/v1/namespaces/shop/configmaps/greeter-hook";

#[test]
fn helm_installs_upgrades_rolls_back_and_uninstalls() {
    let program = need!(needs::program("helm"));
    let cluster = need!(super::bare_cluster());
    let helm = |arguments: &[&str]| fixtures::helm(&program, &cluster, arguments);
    let admin = cluster.admin();
    let expect = |greeting: &str, replicas: i64, secret: u16| {
        assert_eq!(admin.get(GREETING).ok()["text"], greeting);
        assert_eq!(admin.get(DEPLOYMENT).ok()["spec"]["replicas"], replicas);
        assert_eq!(admin.get(SECRET).status, secret);
    };

    helm(&["install", "greeter", CHART, "--create-namespace"]);
    expect("hello", 1, 200);
    let service = admin.get(SERVICE).ok();
    assert_eq!(service.text("/metadata/managedFields/0/operation"), "Apply");

    helm(&["upgrade", "greeter", CHART, "--set=greeting=welcome,replicas=3,secret=false"]);
    expect("welcome", 3, 404);
    assert_eq!(admin.get(HOOK).ok()["data"]["revision"], "2");

    helm(&["rollback", "greeter", "1"]);
    expect("hello", 1, 200);
    assert_eq!(admin.get(SERVICE).ok(), service, "what never changed was never written");
    let history: Vec<Value> =
        serde_json::from_str(&helm(&["history", "greeter", "-o=json"])).unwrap();
    let states: Vec<_> = history.iter().map(|revision| revision.text("/status")).collect();
    assert_eq!(states, ["superseded", "superseded", "deployed"]);

    helm(&["uninstall", "greeter", "--wait"]);
    for path in [GREETING, DEPLOYMENT, SERVICE, SECRET] {
        assert_eq!(admin.get(path).status, 404, "{path}");
    }
    assert_eq!(helm(&["list", "-o=json"]).trim(), "[]");
}
