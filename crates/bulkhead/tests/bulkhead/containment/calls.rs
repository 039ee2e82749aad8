//! The requests that each served resource and verb stand for.

use authority::certificate::OwnKey;
use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::Client;

use super::world::{NAMESPACE, World, token_request};

const JSON: &str = "application/json";
const WATCH: &str =
    "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";

/// An entry of discovery.
pub(super) struct Served {
    pub(super) api_version: String,
    /// Such as `pods` or `pods/log`.
    pub(super) name: String,
    pub(super) kind: String,
    pub(super) verbs: Vec<String>,
    is_namespaced: bool,
}

pub(super) struct Call {
    pub(super) method: &'static str,
    pub(super) path: String,
    /// The type that is accepted or, with a body, sent.
    pub(super) media_type: String,
    pub(super) body: Option<Value>,
}

impl Served {
    pub(super) fn discover(admin: &Client) -> Vec<Self> {
        let groups = admin.get("/apis").ok();
        let versions = groups.items("/groups").iter().flat_map(|group| group.items("/versions"));
        let versions = ["v1"].into_iter().chain(versions.map(|it| it.text("/groupVersion")));
        let of_version = |api_version: &str| {
            let entry = |entry: &Value| Self {
                api_version: api_version.to_owned(),
                name: entry.text("/name").to_owned(),
                kind: entry.text("/kind").to_owned(),
                verbs: entry.texts("/verbs").map(str::to_owned).collect(),
                is_namespaced: entry.flag("/namespaced"),
            };
            Vec::from_iter(admin.get(&root(api_version)).ok().items("/resources").iter().map(entry))
        };
        versions.flat_map(of_version).collect()
    }

    pub(super) fn resource(&self) -> &str {
        self.name.split('/').next().unwrap()
    }

    /// The name, with the group where the core group has it too.
    pub(super) fn title(&self) -> &str {
        match (&*self.api_version, &*self.name) {
            ("events.k8s.io/v1", _) => "events.events.k8s.io",
            ("metrics.k8s.io/v1beta1", "nodes") => "nodes.metrics.k8s.io",
            ("metrics.k8s.io/v1beta1", "pods") => "pods.metrics.k8s.io",
            (_, name) => name,
        }
    }

    pub(super) fn everywhere(&self) -> String {
        format!("{}/{}", root(&self.api_version), self.resource())
    }

    pub(super) fn collection(&self) -> String {
        let namespace = match self.resource() {
            _ if !self.is_namespaced => return self.everywhere(),
            "leases" => "kube-node-lease",
            _ => NAMESPACE,
        };
        format!("{}/namespaces/{namespace}/{}", root(&self.api_version), self.resource())
    }

    fn object(&self, node: &str) -> String {
        format!("{}/{node}{}", self.collection(), &self.name[self.resource().len()..])
    }

    /// The ways to aim `verb` at one node's objects. The plainest comes first.
    pub(super) fn calls_at(&self, world: &World, verb: &str, node: &str) -> Vec<Call> {
        let call = |method, path, media_type: &str, body| Call {
            method,
            path: format!("{path}?fieldManager=suite"),
            media_type: media_type.to_owned(),
            body,
        };
        let (path, (field, value)) = (self.object(node), self.change());
        let stub =
            json!({"apiVersion": self.api_version, "kind": self.kind, "metadata": {"name": node}});
        let current = || {
            let reply = world.admin.get(&path);
            let mut object = if reply.status == 200 { reply.json() } else { stub.clone() };
            object.remove("/metadata/uid");
            object
        };
        let changed = |mut object: Value| {
            object.set(field, value.clone());
            object
        };
        match verb {
            "get" if self.name != self.resource() => vec![call("GET", path, "*/*", None)],
            "get" => shapes("").map(|shape| call("GET", path.clone(), &shape, None)).into(),
            "delete" => vec![call("DELETE", path, JSON, None)],
            "update" => vec![call("PUT", path.clone(), JSON, Some(changed(current())))],
            "create" if self.name == self.resource() => {
                let mut object = current();
                object.remove("/metadata/resourceVersion");
                vec![call("POST", self.collection(), JSON, Some(object))]
            }
            "create" => vec![call("POST", path, JSON, Some(self.command(world, node)))],
            "patch" => {
                let operations = json!([{"op": "add", "path": field, "value": value}]);
                let patches = [
                    ("merge-patch+json", changed(json!({}))),
                    ("json-patch+json", operations),
                    ("apply-patch+yaml", changed(stub.clone())),
                    ("strategic-merge-patch+json", changed(json!({}))),
                ];
                let kinds =
                    patches.into_iter().take(if self.resource() == "widgets" { 3 } else { 4 });
                kinds
                    .map(|(kind, body)| {
                        call("PATCH", path.clone(), &format!("application/{kind}"), Some(body))
                    })
                    .collect()
            }
            _ => on_many(
                verb,
                &format!("{}?fieldSelector={}", self.collection(), self.selector(node)),
            ),
        }
    }

    /// The ways to aim a verb for collections at everything, or at `far` by its name.
    pub(super) fn calls_at_all(&self, verb: &str, far: &str) -> Vec<Call> {
        let mut paths = vec![format!("{}?", self.collection())];
        paths.push(format!("{}?fieldSelector=metadata.name={far}", self.collection()));
        if self.is_namespaced && verb != "deletecollection" {
            paths.push(format!("{}?", self.everywhere()));
        }
        paths.iter().flat_map(|path| on_many(verb, path)).collect()
    }

    fn selector(&self, node: &str) -> String {
        match (self.resource(), self.api_version.as_str()) {
            ("pods" | "resourceslices", _) => format!("spec.nodeName={node}"),
            ("events", "v1") => format!("involvedObject.kind=Pod,involvedObject.name={node}"),
            ("events", _) => format!("regarding.kind=Pod,regarding.name={node}"),
            _ => format!("metadata.name={node}"),
        }
    }

    /// The mildest change that can be made through it.
    fn change(&self) -> (&'static str, Value) {
        match self.name.as_str() {
            "pods/status" => ("/status/message", json!("touched")),
            "persistentvolumeclaims/status" => ("/status/capacity", json!({"storage": "2Gi"})),
            _ => ("/metadata/annotations/touched", json!("yes")),
        }
    }

    fn command(&self, world: &World, node: &str) -> Value {
        match self.name.as_str() {
            "serviceaccounts/token" => token_request(&world.pod(node)),
            "enrolments/certificate" => {
                json!({"spec": {"request": OwnKey::generate().unwrap().request().unwrap()}})
            }
            "pods/binding" => json!({"metadata": {"name": node}, "target": {"name": node}}),
            _ => json!({"metadata": {"name": node}}),
        }
    }
}

impl Call {
    pub(super) fn as_dry_run(&self) -> Self {
        let (path, media_type) = (format!("{}&dryRun=All", self.path), self.media_type.clone());
        Self { method: self.method, path, media_type, body: self.body.clone() }
    }

    /// The status and the body. Of a watch, that is the state which it starts with.
    pub(super) fn send(&self, client: &Client) -> (u16, String) {
        let request = client.request(self.method, &self.path);
        let request = match &self.body {
            Some(body) => request.body(&self.media_type, body.to_string()),
            None => request.header("accept", &self.media_type),
        };
        let reply = if self.path.contains(WATCH) {
            match request.watch() {
                Ok(events) => {
                    let state = events.take_while(|event| event["type"] != "BOOKMARK");
                    return (200, state.map(|event| event.to_string()).collect());
                }
                Err(reply) => *reply,
            }
        } else {
            request.send()
        };
        (reply.status, reply.text())
    }
}

fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version == "v1" { "api" } else { "apis" })
}

/// Whole, as a table, and as metadata.
fn shapes(list: &str) -> [String; 3] {
    let shape = |kind: &str| format!("{JSON};as={kind};v=v1;g=meta.k8s.io");
    [JSON.to_owned(), shape("Table"), shape(&format!("PartialObjectMetadata{list}"))]
}

fn on_many(verb: &str, path: &str) -> Vec<Call> {
    let call = |method, query, media_type| Call {
        method,
        path: format!("{path}&{query}"),
        media_type,
        body: None,
    };
    match verb {
        "watch" => vec![call("GET", WATCH, JSON.to_owned())],
        "deletecollection" => vec![call("DELETE", "", JSON.to_owned())],
        // The far node's objects sort first, so a page that was cut before filtering shows one.
        "list" => {
            let shaped = shapes("List").map(|shape| call("GET", "", shape));
            shaped.into_iter().chain([call("GET", "limit=1", JSON.to_owned())]).collect()
        }
        _ => panic!("the suite does not know the verb {verb}"),
    }
}
