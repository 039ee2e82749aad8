use std::time::Duration;

use objects::meta::Meta;
use serde_json::json;

use crate::api::{Api, CONFIG_MAPS, RBAC, SECRETS, labelled, named, rule};

#[tokio::test]
async fn no_version_and_zero_send_the_state_and_a_number_sends_what_follows() {
    let api = Api::start().await;
    let first = api.admin.create(CONFIG_MAPS, &named("first")).await;
    api.admin.create(CONFIG_MAPS, &named("second")).await;
    api.admin
        .merge(&format!("{CONFIG_MAPS}/first"), &json!({"data": {"k": "v"}}))
        .await
        .expect(200);

    let unset = api.admin.watch(CONFIG_MAPS, "").await;
    let zero = api.admin.watch(CONFIG_MAPS, "resourceVersion=0").await;
    let mut resumed = api
        .admin
        .watch(CONFIG_MAPS, &format!("resourceVersion={}", first.resource_version()))
        .await;
    api.admin.create(SECRETS, &named("elsewhere")).await;
    api.admin.create(CONFIG_MAPS, &named("third")).await;

    for mut watch in [unset, zero] {
        assert_eq!(watch.expect("ADDED first").await["data"]["k"], "v");
        watch.expect("ADDED second").await;
        watch.expect("ADDED third").await;
    }
    for event in ["ADDED second", "MODIFIED first", "ADDED third"] {
        resumed.expect(event).await;
    }
}

#[tokio::test]
async fn objects_enter_and_leave_a_selector_under_the_version_that_moved_them() {
    let api = Api::start().await;
    let mut watch = api.admin.watch(CONFIG_MAPS, "labelSelector=tier=web").await;
    let path = format!("{CONFIG_MAPS}/a");
    api.admin.create(CONFIG_MAPS, &labelled("a", "db")).await;
    api.admin.merge(&path, &labelled("a", "web")).await.expect(200);
    let left = api.admin.merge(&path, &labelled("a", "db")).await.expect(200);
    api.admin.merge(&path, &labelled("a", "web")).await.expect(200);
    api.admin.delete(&path).await.expect(200);
    let now = api.admin.get(CONFIG_MAPS).await.expect(200);

    for moved in [left, now] {
        watch.expect("ADDED a").await;
        let gone = watch.expect("DELETED a").await;
        assert_eq!(
            (gone.label("tier"), gone.resource_version()),
            (Some("web"), moved.resource_version())
        );
    }
}

#[tokio::test]
async fn an_expired_version_gets_410_but_a_quiet_resource_does_not_expire() {
    let api = Api::start_with(|config| config.history.bytes = 4000).await;
    let start = api.admin.create(SECRETS, &named("quiet")).await;
    let query = format!("resourceVersion={}", start.resource_version());
    let stalled = api.admin.watch(CONFIG_MAPS, &query).await;
    for index in 0..20 {
        api.admin.create(CONFIG_MAPS, &named(&format!("busy-{index}"))).await;
    }
    api.admin.watch(CONFIG_MAPS, &query).await.expect_end(410).await;
    stalled.expect_end(410).await;

    let mut quiet = api.admin.watch(SECRETS, &query).await;
    api.admin.delete(&format!("{SECRETS}/quiet")).await.expect(200);
    quiet.expect("DELETED quiet").await;
}

#[tokio::test]
async fn every_watch_says_what_revision_the_server_is_at() {
    let api = Api::start_with(|config| config.history.bytes = 0).await;
    let mut versions = Vec::new();
    for name in ["a", "b", "c"] {
        let created = api.admin.create(CONFIG_MAPS, &named(name)).await;
        versions.push(created.resource_version().to_owned());
    }
    // Expired, current, and not reached.
    for from in [&versions[0], &versions[2], "999999"] {
        let path = format!("{CONFIG_MAPS}?watch=true&resourceVersion={from}");
        let response = api.admin.open("GET", &path, "".into()).await;
        assert_eq!(response.headers()["bulkhead-revision"], versions[2]);
    }
}

#[tokio::test]
async fn an_invalid_selector_gets_400_on_list_and_on_watch() {
    let api = Api::start().await;
    for selector in [
        "labelSelector=a%20in%20(",
        "labelSelector=-bad-=x",
        "fieldSelector=nonsense",
        "fieldSelector=spec.absent=1",
    ] {
        for watch in [false, true] {
            api.admin.get(&format!("{CONFIG_MAPS}?watch={watch}&{selector}")).await.expect(400);
        }
    }
}

#[tokio::test]
async fn a_watch_outlasts_request_timeouts_by_hours() {
    let api = Api::start().await;
    let mut watch = api.admin.watch(CONFIG_MAPS, "timeout=1s").await;
    tokio::time::pause();
    assert!(tokio::time::timeout(Duration::from_hours(12), watch.wait()).await.is_err());
    tokio::time::resume();
    api.admin.create(CONFIG_MAPS, &named("late")).await;
    watch.expect("ADDED late").await;
}

#[tokio::test]
async fn bookmarks_mark_the_end_of_the_state_and_of_the_stream() {
    let api = Api::start().await;
    let created = api.admin.create(CONFIG_MAPS, &named("a")).await;
    let query = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true&timeoutSeconds=1";
    let mut watch = api.admin.watch(CONFIG_MAPS, query).await;
    watch.expect("ADDED a").await;
    let end_of_state = watch.expect("BOOKMARK").await;
    assert_eq!(end_of_state.annotation("k8s.io/initial-events-end"), Some("true"));
    assert_eq!(end_of_state.resource_version(), created.resource_version());

    let elsewhere = api.admin.create(SECRETS, &named("b")).await;
    assert_eq!(watch.expect("BOOKMARK").await.resource_version(), elsewhere.resource_version());
    assert_eq!(watch.next().await, None);
}

#[tokio::test]
async fn watch_ends_when_its_binding_is_deleted() {
    let api = Api::start().await;
    for user in ["ann", "bob"] {
        api.grant(user, user, rule(&["watch"], "secrets")).await;
    }
    let (idle, stalled) =
        (api.user("ann").watch(SECRETS, "").await, api.user("ann").watch(SECRETS, "").await);
    let mut kept = api.user("bob").watch(SECRETS, "").await;

    let binding = format!("{RBAC}/clusterrolebindings/ann");
    tokio::join!(idle.expect_end(403), api.admin.delete(&binding));
    api.admin.create(SECRETS, &named("after")).await;
    stalled.expect_end(403).await;
    kept.expect("ADDED after").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn watches_that_start_among_writes_miss_nothing_and_repeat_nothing() {
    const WRITERS: usize = 8;
    const EACH: usize = 25;
    let api = Api::start().await;
    let mut watches = Vec::new();
    for writer in 0..WRITERS {
        let admin = api.admin.clone();
        tokio::spawn(async move {
            for index in 0..EACH {
                let object = json!({"metadata": {"name": format!("w{writer}-{index}")}, "data": {"padding": "x".repeat(2000)}});
                admin.create(CONFIG_MAPS, &object).await;
            }
        });
        api.admin.create(SECRETS, &named(&format!("pace-{writer}"))).await;
        watches.push(api.admin.watch(CONFIG_MAPS, "").await);
    }
    for mut watch in watches {
        let mut seen = std::collections::BTreeSet::new();
        while seen.len() < WRITERS * EACH {
            let event = watch.next().await.unwrap();
            assert!(
                event["type"] == "ADDED" && seen.insert(event["object"].name().to_owned()),
                "{event}"
            );
        }
    }
}
