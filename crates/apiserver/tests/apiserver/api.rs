//! A server to test, and clients of it.

use std::sync::Arc;
use std::time::Duration;

use apiserver::{Body, Config, Local, Server};
use authority::Authority;
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use objects::meta::Meta;
use serde_json::{Value, json};
use store::{Embedded, Store};
use tempfile::TempDir;
use tower::ServiceExt;

pub(crate) const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
pub(crate) const PODS: &str = "/api/v1/namespaces/default/pods";
pub(crate) const SECRETS: &str = "/api/v1/namespaces/default/secrets";
pub(crate) const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
pub(crate) const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// Only so that a test that would hang fails instead.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Api {
    pub(crate) admin: Client,
    pub(crate) server: Server,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) folder: TempDir,
}

impl Api {
    pub(crate) async fn start() -> Self {
        Self::start_with(|_| {}).await
    }

    pub(crate) async fn start_with(configure: impl FnOnce(&mut Config)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Authority::create(folder.path().join("keys")).unwrap();
        Self::open(folder, configure).await.unwrap()
    }

    pub(crate) async fn open(
        folder: TempDir,
        configure: impl FnOnce(&mut Config),
    ) -> Result<Self, apiserver::Error> {
        let authority = Arc::new(Authority::open(folder.path().join("keys")).unwrap());
        let store: Arc<dyn Store> = Arc::new(
            Embedded::open(folder.path().join("store"), store::Options::default()).unwrap(),
        );
        let mut config = Config::new(Arc::clone(&store), authority);
        config.install.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": "default", "name": "default"}}));
        configure(&mut config);
        let server = Server::start(config).await?;
        Ok(Self {
            admin: Client { connection: server.connect_as_server(), headers: Vec::new() },
            server,
            store,
            folder,
        })
    }

    pub(crate) async fn stop(self) -> TempDir {
        self.server.stop().await;
        self.store.close().await.unwrap();
        self.folder
    }

    pub(crate) fn anonymous(&self) -> Client {
        Client { connection: self.server.connect(), headers: Vec::new() }
    }

    pub(crate) fn bearer(&self, token: &str) -> Client {
        self.anonymous().with("authorization", &format!("Bearer {token}"))
    }

    pub(crate) fn user(&self, name: &str) -> Client {
        self.admin.with("impersonate-user", name)
    }

    pub(crate) fn node(&self, name: &str) -> Client {
        self.user(&format!("system:node:{name}")).with("impersonate-group", "system:nodes")
    }

    /// Gives `user` one rule everywhere, through a role and a binding that are both called `name`.
    pub(crate) async fn grant(&self, name: &str, user: &str, rule: Value) {
        self.admin
            .create(
                &format!("{RBAC}/clusterroles"),
                &json!({"metadata": {"name": name}, "rules": [rule]}),
            )
            .await;
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": user}],
        });
        self.admin.create(&format!("{RBAC}/clusterrolebindings"), &binding).await;
    }
}

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) connection: Local,
    pub(crate) headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) code: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) bytes: Bytes,
    /// Null unless the body is JSON.
    pub(crate) body: Value,
}

impl Reply {
    #[track_caller]
    pub(crate) fn expect(self, code: u16) -> Value {
        assert_eq!(self.code, code, "{}", String::from_utf8_lossy(&self.bytes));
        self.body
    }
}

impl Client {
    pub(crate) fn with(&self, header: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((header, value.to_owned()));
        client
    }

    pub(crate) async fn open(&self, method: &str, path: &str, body: Bytes) -> Response<Body> {
        let request = Request::builder().method(method).uri(path);
        let request = self
            .headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, value));
        self.connection.clone().oneshot(request.body(Full::new(body)).unwrap()).await.unwrap()
    }

    pub(crate) async fn send(&self, method: &str, path: &str, body: impl Into<Bytes>) -> Reply {
        let (head, body) = self.open(method, path, body.into()).await.into_parts();
        let bytes = body.collect().await.unwrap().to_bytes();
        Reply {
            code: head.status.as_u16(),
            headers: head.headers,
            body: serde_json::from_slice(&bytes).unwrap_or_default(),
            bytes,
        }
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "").await
    }

    pub(crate) async fn post(&self, path: &str, body: &Value) -> Reply {
        self.send("POST", path, body.to_string()).await
    }

    pub(crate) async fn put(&self, path: &str, body: &Value) -> Reply {
        self.send("PUT", path, body.to_string()).await
    }

    pub(crate) async fn merge(&self, path: &str, patch: &Value) -> Reply {
        self.with("content-type", "application/merge-patch+json")
            .send("PATCH", path, patch.to_string())
            .await
    }

    pub(crate) async fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, "").await
    }

    pub(crate) async fn create(&self, path: &str, object: &Value) -> Value {
        self.post(path, object).await.expect(201)
    }

    /// The names in a list.
    pub(crate) async fn names(&self, path: &str) -> Vec<String> {
        names(&self.get(path).await.expect(200))
    }

    pub(crate) async fn watch(&self, path: &str, query: &str) -> Watch {
        let response = self.open("GET", &format!("{path}?watch=true&{query}"), Bytes::new()).await;
        assert_eq!(response.status(), 200);
        Watch { body: response.into_body(), unread: Vec::new() }
    }
}

pub(crate) struct Watch {
    body: Body,
    unread: Vec<u8>,
}

impl Watch {
    /// The next event, however long it takes, unless the stream ends.
    pub(crate) async fn wait(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                return Some(serde_json::from_slice(self.unread.drain(..=end).as_slice()).unwrap());
            }
            self.unread.extend(self.body.frame().await?.unwrap().into_data().unwrap());
        }
    }

    pub(crate) async fn next(&mut self) -> Option<Value> {
        tokio::time::timeout(PATIENCE, self.wait()).await.expect("no event came")
    }

    /// The object of the next event, which must read as `TYPE NAME`.
    pub(crate) async fn expect(&mut self, event: &str) -> Value {
        let mut next = self.next().await.expect("the watch ended");
        assert_eq!(
            format!("{} {}", next.text("/type"), next["object"].name()).trim(),
            event,
            "{next}"
        );
        next["object"].take()
    }

    /// The stream's next event is an error with this code, and its last.
    pub(crate) async fn expect_end(mut self, code: u16) {
        assert_eq!(self.expect("ERROR").await["code"], code);
        assert_eq!(self.next().await, None);
    }
}

pub(crate) fn names(list: &Value) -> Vec<String> {
    list.items("/items").iter().map(|item| item.name().to_owned()).collect()
}

pub(crate) fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

pub(crate) fn labelled(name: &str, tier: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"tier": tier}}})
}

/// A pod on `node` that mounts the Secret of its own name.
pub(crate) fn pod(name: &str, node: &str) -> Value {
    json!({
        "metadata": {"name": name},
        "spec": {
            "nodeName": node,
            "containers": [{"name": "main", "image": "example.test/app"}],
            "volumes": [{"name": "key", "secret": {"secretName": name}}],
        },
    })
}

pub(crate) fn rule(verbs: &[&str], resource: &str) -> Value {
    json!({"verbs": verbs, "apiGroups": ["*"], "resources": [resource]})
}
