//! What `/metrics` reports, and to whom.

use serde_json::json;

use crate::api::{Api, CONFIG_MAPS, SECRETS};

const PUBLISHER: &str = "system:serviceaccount:kube-system:publisher";

async fn start() -> Api {
    Api::start_with(|config| config.controllers = vec!["publisher".to_owned()]).await
}

/// The samples, without their common prefix, in order.
async fn samples(api: &Api) -> Vec<String> {
    let page = api.admin.get("/metrics").await.bytes;
    let lines = str::from_utf8(&page)
        .unwrap()
        .lines()
        .filter(|line| line.starts_with("bulkhead_controller_requests"));
    let prefix = r#"bulkhead_controller_requests_total{controller="publisher","#;
    let mut samples: Vec<_> = lines.map(|it| it.strip_prefix(prefix).unwrap().to_owned()).collect();
    samples.sort();
    samples
}

#[tokio::test]
async fn controllers_requests_are_counted_by_outcome_and_no_one_elses_are() {
    let api = start().await;
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]});
    api.grant("publish", PUBLISHER, rule).await;
    let publisher = api.user(PUBLISHER);
    for (name, code) in [("kube-root-ca.crt", 201), ("kube-root-ca.crt", 409), ("other", 403)] {
        publisher.post(CONFIG_MAPS, &json!({"metadata": {"name": name}})).await.expect(code);
    }
    for caller in [&publisher, &publisher, &api.user("system:serviceaccount:default:publisher")] {
        caller.get(SECRETS).await.expect(403);
    }
    assert_eq!(
        samples(&api).await,
        [
            r#"verb="create",group="",resource="configmaps",outcome="condition_unmet"} 1"#,
            r#"verb="create",group="",resource="configmaps",outcome="ok"} 1"#,
            r#"verb="create",group="",resource="configmaps",outcome="stale"} 1"#,
            r#"verb="list",group="",resource="secrets",outcome="denied"} 2"#,
        ]
    );
}

#[tokio::test]
async fn made_up_names_add_no_label_values() {
    let api = start().await;
    for path in ["/apis/a/v1/things/one", "/api/v1/nodes/one/made-up", "/made/%22up"] {
        api.user(PUBLISHER).get(path).await.expect(403);
    }
    let expected = r#"verb="get",group="other",resource="other",outcome="denied"} 3"#;
    assert_eq!(samples(&api).await, [expected]);
}

#[tokio::test]
async fn metrics_are_for_those_who_are_granted_the_path() {
    let api = start().await;
    api.user("watcher").get("/metrics").await.expect(403);
    api.grant("scrape", "watcher", json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]}))
        .await;
    api.user("watcher").get("/metrics").await.expect(200);
}

#[tokio::test]
async fn requests_denials_watches_and_the_store_are_reported() {
    let api = start().await;
    let page = async || crate::health::ask(&api.admin, "/metrics").await.1;
    let watch = api.admin.watch(SECRETS, "").await;
    api.anonymous().get(SECRETS).await.expect(403);
    api.bearer("junk").send("MADE-UP", "/made/up", "").await.expect(401);
    let before = page().await;
    for sample in [
        r#"requests_total{caller="administrator",verb="watch",code="200"} 1"#,
        r#"requests_total{caller="stranger",verb="other",code="401"} 1"#,
        r#"request_duration_seconds_count{verb="list"} 1"#,
        r#"denials_total{caller="stranger",verb="list"} 1"#,
        "watches 1",
        "store_compaction_age_seconds ",
    ] {
        assert!(before.contains(&format!("\nbulkhead_{sample}")), "{sample} is not in {before}");
    }
    assert_eq!(before.matches("bulkhead_denials_total").count(), 1);
    let size = before.lines().find_map(|line| line.strip_prefix("bulkhead_store_size_bytes "));
    assert!(size.unwrap().parse::<u64>().unwrap() > 10_000);
    drop(watch);
    assert!(page().await.contains("\nbulkhead_watches 0\n"));
}
