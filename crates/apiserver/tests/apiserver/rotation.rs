//! The data keys: who may rotate them, and that no value is left behind.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use apiserver::{Config, Server};
use authority::{Authority, Keeper};
use objects::meta::Meta;
use policy::operations::{BACKUP, KEYS};
use serde_json::{Value, json};
use store::{Range, Store};

use crate::api::{Api, Client, SECRETS};
use crate::audit::Audited;
use crate::rationed::Rationed;

pub(crate) fn secret(name: &str) -> Value {
    json!({"metadata": {"name": name}, "stringData": {"of": name}})
}

/// Another server with the keys of `api`.
pub(crate) async fn beside(
    api: &Api,
    store: Arc<dyn Store>,
) -> Result<(Server, Client), apiserver::Error> {
    let authority = Authority::open(api.folder.path().join("keys")).unwrap();
    let server = Server::start(Config::new(store, Arc::new(authority))).await?;
    let admin = Client { connection: server.connect_as_server(), headers: Vec::new() };
    Ok((server, admin))
}

async fn keys_once(admin: &Client, holds: impl Fn(&Value) -> bool) -> Value {
    let polls = async {
        loop {
            match admin.get(KEYS).await.expect(200) {
                state if holds(&state) => return state,
                _ => tokio::task::yield_now().await,
            }
        }
    };
    tokio::time::timeout(testkit::wait::PATIENCE, polls).await.expect("the keys get there")
}

/// Waits for the rotation to end, and checks that its key alone is in use.
async fn settled(api: &Api) -> String {
    let state = keys_once(&api.admin, |state| !state.flag("/rotating")).await;
    let key = state.text("/keys/0/id").to_owned();
    assert_eq!(keys_in_use(api).await, [key.clone()].into());
    key
}

async fn keys_in_use(api: &Api) -> BTreeSet<String> {
    let page = api.store.range(Range::prefix("/registry/core/secrets/")).await.unwrap();
    let id = |sealed: &[u8]| sealed[4..12].iter().map(|byte| format!("{byte:02x}")).collect();
    page.entries.iter().map(|entry| id(&entry.value)).collect()
}

#[tokio::test]
async fn the_paths_take_a_role_which_no_node_or_controller_can_use() {
    let api = Api::start_with(|config| config.controllers = vec!["job-controller".into()]).await;
    let controller = "system:serviceaccount:kube-system:job-controller";
    let paths = |verb, path| json!({"verbs": [verb], "nonResourceURLs": [path]});
    for (user, rule) in [
        ("reader", paths("get", "*")),
        ("archivist", paths("post", BACKUP)),
        ("locksmith", paths("*", KEYS)),
        ("system:node:a", paths("*", "*")),
        (controller, paths("*", "*")),
    ] {
        api.grant(user, user, rule).await;
    }
    for (client, codes) in [
        (api.anonymous(), [403, 403, 403, 403]),
        (api.user("reader"), [405, 403, 200, 403]),
        (api.user("archivist"), [403, 200, 403, 403]),
        (api.user("locksmith"), [403, 403, 200, 202]),
        (api.node("a"), [403, 403, 403, 403]),
        (api.user(controller), [403, 403, 403, 403]),
    ] {
        let asked = [("GET", BACKUP), ("POST", BACKUP), ("GET", KEYS), ("POST", KEYS)];
        for ((method, path), code) in asked.into_iter().zip(codes) {
            let reply = client.send(method, path, "").await;
            assert_eq!(reply.code, code, "{method} {path} as {:?}", client.headers);
        }
    }
    api.admin.send("POST", &format!("{KEYS}?dryRun=All"), "").await.expect(400);
    api.node("a").send("POST", &format!("{BACKUP}/"), "").await.expect(405);
}

#[tokio::test]
async fn a_backup_and_a_rotation_are_always_in_the_audit_log() {
    let audited = Audited::start(false).await;
    audited.api.grant("paths", "ann", json!({"verbs": ["*"], "nonResourceURLs": ["*"]})).await;
    for (method, path) in [("POST", BACKUP), ("GET", KEYS), ("POST", KEYS)] {
        audited.api.user("ann").send(method, path, "").await;
    }
    let events = audited.stop().await.events("audit.log");
    let asked =
        BTreeSet::from_iter(events.iter().map(|it| (it.text("/verb"), it.text("/requestURI"))));
    assert_eq!(asked, [("post", BACKUP), ("post", KEYS)].into());
}

#[tokio::test]
async fn a_write_that_another_server_sealed_before_a_rotation_is_sealed_again() {
    let api = Api::start().await;
    api.admin.create(SECRETS, &secret("old")).await;
    let (before, slow) = (settled(&api).await, Rationed::new(&api.store, usize::MAX));
    let (_other, admin) = beside(&api, slow.clone()).await.unwrap();

    let (gate, late) = (slow.gate.lock().await, secret("late"));
    tokio::join!(admin.create(SECRETS, &late), async {
        slow.waiting.notified().await;
        api.admin.send("POST", KEYS, "").await.expect(202);
        assert_ne!(settled(&api).await, before);
        drop(gate);
    });
    settled(&api).await;
    assert_eq!(admin.names(SECRETS).await, ["late", "old"]);
}

#[tokio::test]
async fn a_rotation_that_stops_halfway_says_why_and_the_next_start_finishes_it() {
    let mut rationed = None;
    let api = Api::start_with(|config| {
        config.store = rationed.insert(Rationed::new(&config.store, usize::MAX)).clone();
    })
    .await;
    for name in ["a", "b", "c"] {
        api.admin.create(SECRETS, &secret(name)).await;
    }
    rationed.unwrap().commits.store(2, Ordering::SeqCst);
    api.admin.send("POST", KEYS, "").await.expect(202);
    let state = keys_once(&api.admin, |state| state.has("/setback")).await;
    assert!(state.text("/setback").contains("no space left"));

    let api = Api::open(api.stop().await, |_| {}).await.unwrap();
    assert_eq!(settled(&api).await, state.text("/keys/0/id"));
    assert_eq!(api.admin.get(&format!("{SECRETS}/c")).await.expect(200)["data"]["of"], "Yw==");
}

#[tokio::test]
async fn rotations_that_overlap_on_two_servers_end_with_one_key() {
    let api = Api::start().await;
    let (_other, admin) = beside(&api, api.store.clone()).await.unwrap();
    let work = async |client: &Client, prefix: &str| {
        for round in 0..8 {
            client.create(SECRETS, &secret(&format!("{prefix}{round}"))).await;
            client.send("POST", KEYS, "").await.expect(202);
        }
    };
    tokio::join!(work(&api.admin, "a"), work(&admin, "b"));
    settled(&api).await;
    assert_eq!(admin.names(SECRETS).await.len(), 16);
}

#[tokio::test]
async fn a_server_with_other_keys_writes_nothing() {
    let (api, stranger) = (Api::start().await, Api::start().await);
    let revision = api.store.barrier().await;
    let refusal = beside(&stranger, api.store.clone()).await.err().unwrap();
    assert!(refusal.to_string().contains("certificate authority is not the one"), "{refusal}");

    let authority = Authority::open(api.folder.path().join("keys")).unwrap();
    let mut config = Config::new(api.store.clone(), Arc::new(authority));
    config.sealing_keys = vec![Keeper::File(stranger.folder.path().join("keys/sealing.keys"))];
    let refusal = Server::start(config).await.err().unwrap();
    assert!(refusal.to_string().contains("which is not in"), "{refusal}");
    assert_eq!(api.store.barrier().await, revision);
}
