use std::sync::atomic::Ordering;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use objects::meta::Meta;
use serde_json::{Value, json};
use store::{Embedded, Entry, Range, Store, Txn};

use crate::api::{Api, CONFIG_MAPS, RBAC, SECRETS, labelled, named};
use crate::rationed::Rationed;

async fn entry(api: &Api, key: &'static str) -> Entry {
    api.store.range(Range::prefix(key)).await.unwrap().entries.remove(0)
}

#[tokio::test]
async fn objects_survive_a_restart_which_writes_nothing() {
    let api = Api::start().await;
    let secret = api
        .admin
        .create(SECRETS, &json!({"metadata": {"name": "a"}, "stringData": {"k": "v"}}))
        .await;
    let last = api.admin.create(CONFIG_MAPS, &named("b")).await;

    let api = Api::open(api.stop().await, |_| {}).await.unwrap();
    assert_eq!(api.admin.get(&format!("{SECRETS}/a")).await.expect(200), secret);
    let list = api.admin.get(CONFIG_MAPS).await.expect(200);
    assert_eq!(list.resource_version(), last.resource_version());
}

#[tokio::test]
async fn after_a_restart_a_watch_gets_what_it_missed_as_far_back_as_is_recalled() {
    let api = Api::start().await;
    let ancient = api.admin.create(CONFIG_MAPS, &labelled("doomed", "web")).await;
    api.admin.create(CONFIG_MAPS, &labelled("leaving", "web")).await;
    for _ in 0..1000 {
        let _ = api.store.commit(Txn::new().put("/elsewhere", "")).await.unwrap();
    }
    let seen = api.admin.create(SECRETS, &named("a")).await;
    api.admin.delete(&format!("{CONFIG_MAPS}/doomed")).await.expect(200);
    api.admin.put(&format!("{CONFIG_MAPS}/leaving"), &labelled("leaving", "db")).await.expect(200);
    api.admin.create(CONFIG_MAPS, &labelled("other", "db")).await;
    let first = api.admin.create(CONFIG_MAPS, &labelled("new", "web")).await;
    let second = api.admin.merge(&format!("{CONFIG_MAPS}/new"), &json!({"data": {"k": "v"}})).await;

    let api = Api::open(api.stop().await, |_| {}).await.unwrap();
    api.admin.create(CONFIG_MAPS, &labelled("later", "web")).await;
    let from = |object: &Value| {
        format!("labelSelector=tier%3Dweb&resourceVersion={}", object.resource_version())
    };
    let mut watch = api.admin.watch(CONFIG_MAPS, &from(&seen)).await;
    assert_eq!(watch.expect("DELETED doomed").await.uid(), ancient.uid());
    watch.expect("DELETED leaving").await;
    assert_eq!(watch.expect("ADDED new").await, first);
    assert_eq!(watch.expect("MODIFIED new").await, second.expect(200));
    watch.expect("ADDED later").await;
    api.admin.watch(CONFIG_MAPS, &from(&ancient)).await.expect_end(410).await;
}

#[tokio::test]
async fn a_restart_brings_back_no_replaced_secret_and_expires_only_the_watches_that_need_one() {
    let api = Api::start().await;
    let seen = api.admin.create(SECRETS, &named("quiet")).await;
    api.admin.create(SECRETS, &named("replaced")).await;
    let data = json!({"stringData": {"k": "v"}});
    api.admin.merge(&format!("{SECRETS}/replaced"), &data).await.expect(200);

    let api = Api::open(api.stop().await, |_| {}).await.unwrap();
    let from = format!("resourceVersion={}", seen.resource_version());
    let only = |name| format!("{from}&fieldSelector=metadata.name%3D{name}");
    api.admin.watch(SECRETS, &from).await.expect_end(410).await;
    api.admin.watch(SECRETS, &only("replaced")).await.expect_end(410).await;
    api.admin.get(&format!("{SECRETS}?{from}&resourceVersionMatch=Exact")).await.expect(410);
    api.admin.merge(&format!("{SECRETS}/quiet"), &data).await.expect(200);
    api.admin.watch(SECRETS, &only("quiet")).await.expect("MODIFIED quiet").await;
}

#[tokio::test]
async fn no_watch_resumes_across_a_past_value_that_cannot_be_read() {
    let api = Api::start().await;
    let before = api.admin.create(CONFIG_MAPS, &named("a")).await;
    let folder = api.stop().await;
    let store = Embedded::open(folder.path().join("store"), store::Options::default()).unwrap();
    let key = "/registry/core/configmaps/default/broken";
    let _ = store.commit(Txn::new().put(key, "nonsense")).await.unwrap();
    let _ = store.commit(Txn::new().delete(key)).await.unwrap();
    drop(store);

    let api = Api::open(folder, |_| {}).await.unwrap();
    let after = api.admin.get(CONFIG_MAPS).await.expect(200);
    api.admin.create(CONFIG_MAPS, &named("b")).await;
    let from = |object: &Value| format!("resourceVersion={}", object.resource_version());
    api.admin.watch(CONFIG_MAPS, &from(&before)).await.expect_end(410).await;
    api.admin.watch(CONFIG_MAPS, &from(&after)).await.expect("ADDED b").await;
}

/// More than a shelf keeps unpacked, so most are rebuilt from a neighbour.
#[tokio::test]
async fn objects_in_a_crowd_are_served_as_they_were_stored() {
    let folder = Api::start().await.stop().await;
    let store = Embedded::open(folder.path().join("store"), store::Options::default()).unwrap();
    let filling = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(2500));
    let replica = |number: usize| {
        let name = format!("replica-{number:04}");
        let metadata = json!({"namespace": "default", "name": name, "uid": name});
        let data = json!({"common": filling, "own": number.to_string()});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    };
    let replicas = Vec::from_iter((0..6000).map(replica));
    for batch in replicas.chunks(500) {
        let put = |txn: Txn, it: &Value| {
            txn.put(format!("/registry/core/configmaps/default/{}", it.name()), it.to_string())
        };
        let _ = store.commit(batch.iter().fold(Txn::new(), put)).await.unwrap();
    }
    drop(store);

    let api = Api::open(folder, |_| {}).await.unwrap();
    // A watch from a commit of several objects is sent those again.
    api.admin.create(SECRETS, &named("later")).await;
    let list = api.admin.get(CONFIG_MAPS).await.expect(200);
    let contents = |all: &[Value]| Vec::from_iter(all.iter().map(|it| it["data"].clone()));
    assert!(contents(list.items("/items")) == contents(&replicas));
    let from = format!("resourceVersion={}", list.resource_version());
    let (mut watch, last) = (api.admin.watch(CONFIG_MAPS, &from).await, "replica-5999");
    let path = format!("{CONFIG_MAPS}/{last}");
    let changed = api.admin.merge(&path, &json!({"data": {"own": "changed"}})).await.expect(200);
    api.admin.delete(&path).await.expect(200);
    assert_eq!(watch.expect(&format!("MODIFIED {last}")).await, changed);
    assert_eq!(watch.expect(&format!("DELETED {last}")).await["data"], changed["data"]);
}

#[tokio::test]
async fn a_store_that_withholds_its_history_does_not_keep_the_server_from_starting() {
    let api = Api::start().await;
    let seen = api.admin.create(SECRETS, &named("a")).await;
    api.admin.create(CONFIG_MAPS, &named("b")).await;

    let opening = Api::open(api.stop().await, |config| {
        let rationed = Rationed::new(&config.store, usize::MAX);
        // The first is the feed's.
        rationed.watches.store(1, Ordering::SeqCst);
        config.store = rationed.clone();
        tokio::spawn(async move {
            rationed.waiting.notified().await;
            tokio::time::pause();
            tokio::time::advance(Duration::from_secs(60)).await;
            tokio::time::resume();
        });
    });
    let api = opening.await.unwrap();
    let from = format!("resourceVersion={}", seen.resource_version());
    api.admin.watch(SECRETS, &from).await.expect_end(410).await;
}

#[tokio::test]
async fn a_secret_is_sealed_and_opens_only_under_its_own_key() {
    const VALUE: &str = "correct horse battery";
    let mut api = Api::start().await;
    api.admin
        .create(SECRETS, &json!({"metadata": {"name": "a"}, "stringData": {"k": VALUE}}))
        .await;
    api.admin.create(CONFIG_MAPS, &json!({"metadata": {"name": "a"}, "data": {"k": VALUE}})).await;
    let shows_value = |entry: &Entry| {
        let text = String::from_utf8_lossy(&entry.value);
        text.contains(VALUE) || text.contains(&BASE64_STANDARD.encode(VALUE))
    };
    let sealed = entry(&api, "/registry/core/secrets/default/a").await;
    assert!(!shows_value(&sealed));
    assert!(shows_value(&entry(&api, "/registry/core/configmaps/default/a").await));

    let moved = "/registry/core/secrets/kube-public/a";
    let _ = api.store.commit(Txn::new().put(moved, sealed.value)).await.unwrap();
    assert!(api.server.failed().await.to_string().contains(moved));
    let refusal = Api::open(api.stop().await, |_| {}).await.err().unwrap();
    assert!(refusal.to_string().contains(moved));
}

#[tokio::test]
async fn built_in_roles_are_put_right_at_start_unless_marked() {
    let api = Api::start().await;
    let role = |name| format!("{RBAC}/clusterroles/system:{name}");
    api.admin.merge(&role("discovery"), &json!({"rules": []})).await.expect(200);
    let marked = json!({"rules": [], "metadata": {"annotations": {"rbac.authorization.kubernetes.io/autoupdate": "false"}}});
    api.admin.merge(&role("basic-user"), &marked).await.expect(200);
    api.user("ann").get("/api").await.expect(403);

    let api = Api::open(api.stop().await, |_| {}).await.unwrap();
    api.user("ann").get("/api").await.expect(200);
    assert!(api.admin.get(&role("basic-user")).await.expect(200).items("/rules").is_empty());
}

#[tokio::test]
async fn what_could_not_be_read_back_is_not_stored() {
    const RESERVED: &str = "$serde_json::private::RawValue";
    let mut api = Api::start().await;
    let node = api.node("a");
    node.create("/api/v1/nodes", &named("a")).await;
    let revisions = "/apis/apps/v1/namespaces/default/controllerrevisions";
    let revision =
        |name, data| json!({"metadata": {"name": name}, "revision": 1, "data": {"x": data}});
    let writes = async {
        let status = json!({"status": {"capacity": {RESERVED: "1Ki"}}});
        node.merge("/api/v1/nodes/a/status", &status).await.expect(400);
        api.admin.post(revisions, &revision("bad", json!([{RESERVED: "{}"}]))).await.expect(400);
        api.admin.create(revisions, &revision("good", json!([{"$ref": RESERVED}, f64::MAX]))).await;
    };
    tokio::select! {
        () = writes => {}
        error = api.server.failed() => panic!("{error}"),
    }
    Api::open(api.stop().await, |_| {}).await.unwrap();
}

#[tokio::test]
async fn an_object_of_the_greatest_size_can_be_marked_for_deletion() {
    let api = Api::start().await;
    let revisions = "/apis/apps/v1/namespaces/default/controllerrevisions";
    let metadata = json!({"name": "a", "finalizers": ["example.test/keep"]});
    api.admin
        .create(revisions, &json!({"metadata": metadata, "revision": 1, "data": {"x": ""}}))
        .await;
    let room = (3 << 20) - entry(&api, "/registry/apps/controllerrevisions/").await.value.len();
    let padded = |name, bytes| json!({"metadata": {"name": name, "finalizers": metadata["finalizers"]}, "revision": 1, "data": {"x": "x".repeat(bytes)}});
    api.admin.post(revisions, &padded("b", room + 1)).await.expect(413);
    api.admin.create(revisions, &padded("b", room)).await;
    assert_eq!(api.admin.delete(&format!("{revisions}/b")).await.code, 200);
}
