//! Several servers on one store, one of which can be cut off from it.

use std::sync::Arc;

use apiserver::{Config, Server, Sharing};
use async_trait::async_trait;
use authority::Authority;
use bytes::Bytes;
use futures::StreamExt;
use objects::meta::Meta;
use serde_json::json;
use store::{Embedded, Error, Outcome, Page, Range, Revision, Store, Txn, Watch};
use tokio::sync::watch;

use crate::api::{Api, CONFIG_MAPS, Client, RBAC, named, rule};

pub(crate) const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Up,
    /// Calls fail.
    Down,
    /// Commits wait, and are then found to have been compacted.
    Lagging,
}

struct Remote {
    store: Arc<dyn Store>,
    line: watch::Receiver<Line>,
}

#[async_trait]
impl Store for Remote {
    async fn range(&self, range: Range) -> Result<Page, Error> {
        self.store.range(range).await
    }

    async fn commit(&self, txn: Txn) -> Result<Outcome, Error> {
        self.store.commit(txn).await
    }

    async fn watch(&self, prefix: Bytes, after: Revision) -> Result<Watch, Error> {
        let line = self.line.clone();
        let commits = self.store.watch(prefix, after).await?.then(move |commit| {
            let mut line = line.clone();
            async move {
                if *line.borrow() != Line::Lagging {
                    return commit;
                }
                line.wait_for(|line| *line == Line::Up).await.unwrap();
                Err(Error::Compacted { requested: after, oldest: commit?.revision })
            }
        });
        Ok(commits.boxed())
    }

    async fn barrier(&self) -> Result<Revision, Error> {
        if *self.line.borrow() == Line::Down {
            return Err(Error::Unavailable("10.0.0.1 is down".into()));
        }
        self.store.barrier().await
    }

    async fn close(&self) -> Result<(), Error> {
        Ok(())
    }
}

pub(crate) fn sharing(id: &str) -> Option<Sharing> {
    let compaction_trouble = watch::channel(None).1;
    Some(Sharing { id: id.into(), address: format!("{id}.invalid:1"), compaction_trouble })
}

pub(crate) fn config(store: Arc<dyn Store>, keys: &std::path::Path, id: &str) -> Config {
    let authority = Arc::new(Authority::open(keys.join("keys")).unwrap());
    Config { sharing: sharing(id), ..Config::new(store, authority) }
}

/// A second server on the store of `api`, its administrator, and its line to the store.
async fn beside(api: &Api) -> (Server, Client, watch::Sender<Line>) {
    let (switch, line) = watch::channel(Line::Up);
    let store = Arc::new(Remote { store: Arc::clone(&api.store), line });
    let server = Server::start(config(store, api.folder.path(), "second")).await.unwrap();
    let admin = Client { connection: server.connect_as_server(), headers: Vec::new() };
    (server, admin, switch)
}

#[tokio::test]
async fn servers_start_side_by_side_on_an_empty_store_if_they_agree() {
    let folder = tempfile::tempdir().unwrap();
    Authority::create(folder.path().join("keys")).unwrap();
    let store = Arc::new(Embedded::open(folder.path().join("store"), Default::default()).unwrap());
    let config = |id| config(store.clone(), folder.path(), id);
    let (a, b) = tokio::try_join!(Server::start(config("a")), Server::start(config("b"))).unwrap();
    let odd = Server::start(Config { stock_controllers: true, ..config("c") }).await;
    assert!(odd.err().unwrap().to_string().contains("--no-controllers"));

    let admin = Client { connection: a.connect_as_server(), headers: Vec::new() };
    assert_eq!(admin.names(LEASES).await, ["bulkhead-server-a", "bulkhead-server-b"]);
    b.stop().await;
    assert_eq!(admin.names(LEASES).await, ["bulkhead-server-a"]);
}

#[tokio::test]
async fn a_server_that_cannot_pass_its_barrier_ends_streams_and_refuses_requests() {
    let api = Api::start().await;
    let (_server, admin, switch) = beside(&api).await;
    let mut watch = admin.watch(CONFIG_MAPS, "").await;
    switch.send_replace(Line::Down);
    assert!(watch.wait().await.is_none_or(|event| event["object"]["code"] == 503));
    let refusal = admin.get(CONFIG_MAPS).await.expect(503);
    assert!(!refusal.text("/message").contains("10.0.0.1"));
    let (code, report) = crate::health::ask(&admin, "/livez").await;
    assert!(code == 503 && report.contains("[-]store failed"), "{report}");
    admin.get("/livez?exclude=store").await.expect(200);
    admin.get("/metrics?exclude=store").await.expect(503);
    switch.send_replace(Line::Up);
    admin.get(CONFIG_MAPS).await.expect(200);
}

#[tokio::test]
async fn a_server_overtaken_by_compaction_reloads_and_misses_no_revocation() {
    let api = Api::start().await;
    api.grant("reader", "ann", rule(&["list"], "configmaps")).await;
    for name in ["changed", "gone", "kept"] {
        api.admin.create(CONFIG_MAPS, &named(name)).await;
    }
    let (_server, admin, switch) = beside(&api).await;
    let ann = admin.with("impersonate-user", "ann");
    let before = ann.get(CONFIG_MAPS).await.expect(200);
    let resume = format!("resourceVersion={}", before.text("/metadata/resourceVersion"));
    let watch = admin.watch(CONFIG_MAPS, &resume).await;

    switch.send_replace(Line::Lagging);
    api.admin.merge(&format!("{CONFIG_MAPS}/changed"), &json!({"data": {"a": "b"}})).await;
    api.admin.delete(&format!("{CONFIG_MAPS}/gone")).await.expect(200);
    api.admin.create(CONFIG_MAPS, &named("new")).await;
    api.admin.delete(&format!("{RBAC}/clusterrolebindings/reader")).await.expect(200);
    switch.send_replace(Line::Up);

    ann.get(CONFIG_MAPS).await.expect(403);
    let [here, there] = [admin.get(CONFIG_MAPS).await, api.admin.get(CONFIG_MAPS).await];
    assert_eq!(here.body["items"], there.body["items"]);
    watch.expect_end(410).await;
    admin.watch(CONFIG_MAPS, &resume).await.expect_end(410).await;
}

#[tokio::test]
async fn only_a_server_may_use_a_tunnel_directly() {
    let api = Api::start().await;
    let path = "/api/v1/nodes/a/tunnel?path=/logs/x";
    api.grant("all", "ann", rule(&["*"], "*")).await;
    let master = api.user("bob").with("impersonate-group", "system:masters");
    for stranger in [api.user("ann"), api.user("system:apiserver"), api.node("a"), master] {
        stranger.get(path).await.expect(403);
    }
    assert!(api.admin.get(path).await.expect(503).text("/message").contains("not connected"));
}
