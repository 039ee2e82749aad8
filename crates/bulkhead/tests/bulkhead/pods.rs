//! Real containers under a real agent.

mod agent;
mod claims;
mod deployment;
mod eviction;
mod images;
mod lifecycle;
mod limits;
mod outage;
mod probes;
mod secret_memory;
mod secrets;
mod security;
mod tenants;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use testkit::client::Client;
use testkit::cluster::{Cluster, NODE};
use testkit::process::Signal;
use testkit::wait;

use crate::BULKHEAD;
use crate::fixtures::{self, Busybox, PODS, SECRETS, files_on_disk};

const DEFAULT: &str = "/api/v1/namespaces/default";
/// Ends a script that is to keep running, and to stop at once when it is told to.
const STAY: &str = "trap 'exit 0' TERM; while :; do sleep 0.1; done";

/// As [`STAY`], and costs no processor time.
const IDLE: &str = "trap 'exit 0' TERM; sleep 1000 & wait";

fn mounting(secret: &str) -> Value {
    json!({
        "volumes": [{"name": "secret", "secret": {"secretName": secret}}],
        "app": {"volumeMounts": [{"name": "secret", "mountPath": "/secret", "readOnly": false}]},
    })
}

fn variable(secret: &str) -> Value {
    json!([{"name": "VALUE", "valueFrom": {"secretKeyRef": {"name": secret, "key": "key"}}}])
}

fn files_holding(folder: &Path, text: &str) -> Vec<PathBuf> {
    let files = files_on_disk(folder).into_iter();
    files
        .filter(|(_, bytes)| String::from_utf8_lossy(bytes).contains(text))
        .map(|(path, _)| path)
        .collect()
}

/// A cluster with a ready node, and a registry that holds busybox.
struct Node {
    cluster: Cluster,
    admin: Client,
    busybox: Busybox,
}

impl Node {
    fn start() -> Option<Self> {
        Self::start_with(&[])
    }

    fn start_with(flags: &[&str]) -> Option<Self> {
        let busybox = Busybox::in_isolation()?;
        let cluster = Cluster::start(BULKHEAD, flags);
        let node = Self { admin: cluster.admin(), cluster, busybox };
        node.wait_until_ready();
        node.admin.wait_for(
            &format!("{DEFAULT}/serviceaccounts/default"),
            "made",
            Value::is_object,
        );
        Some(node)
    }

    /// Starts `up` again, with more flags.
    fn up(&mut self, flags: &[&str]) {
        let mut command = self.cluster.command();
        self.cluster.up_with(command.args(flags));
        self.admin = self.cluster.admin();
    }

    fn restart(&mut self, by: Signal, flags: &[&str]) {
        self.cluster.stop(by);
        self.up(flags);
    }

    /// A folder of the test's, and the spec of a pod that has it at `/shared`.
    fn sharing(&self, name: &str) -> (PathBuf, Value) {
        let shared = self.cluster.scratch().join(name);
        let source = json!({"path": shared, "type": "DirectoryOrCreate"});
        let spec = json!({
            "volumes": [{"name": "shared", "hostPath": source}],
            "app": {"volumeMounts": [{"name": "shared", "mountPath": "/shared"}]},
        });
        (shared, spec)
    }

    fn wait_until_ready(&self) -> Value {
        let is_ready = |node: &Value| node["status"]["conditions"][0]["status"] == "True";
        self.admin.wait_for(&format!("/api/v1/nodes/{NODE}"), "Ready", is_ready)
    }

    /// A container that runs `script`, with `more` fields.
    fn container(&self, name: &str, script: &str, mut more: Value) -> Value {
        more["name"] = name.into();
        more["command"] = json!(["sh", "-c", script]);
        if more["image"].is_null() {
            more["image"] = self.busybox.image.as_str().into();
        }
        more
    }

    /// Creates a pod whose main container, `app`, runs `script`. Its fields are in `spec.app`.
    fn run(&self, name: &str, script: &str, mut spec: Value) -> Pod<'_> {
        let more = spec.as_object_mut().unwrap().remove("app").unwrap_or_default();
        spec["containers"] = json!([self.container("app", script, more)]);
        self.create(name, spec)
    }

    fn create(&self, name: &str, spec: Value) -> Pod<'_> {
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        self.admin.post(PODS, &pod).ok();
        self.pod(name)
    }

    fn pod(&self, name: &str) -> Pod<'_> {
        let path = format!("{PODS}/{name}");
        let uid = self.admin.get(&path).ok()["metadata"]["uid"].as_str().unwrap().to_owned();
        let folder = self.cluster.data_dir().join("node/pods").join(&uid);
        let log_folder = self.cluster.scratch().join(format!("log/pods/default_{name}_{uid}"));
        Pod { admin: &self.admin, name: name.to_owned(), path, uid, folder, log_folder }
    }

    fn create_secret(&self, name: &str, value: &str) {
        fixtures::create_secret(&self.admin, name, value);
    }

    fn update_secret(&self, name: &str, value: &str) {
        self.admin.merge(&format!("{SECRETS}/{name}"), &json!({"stringData": {"key": value}})).ok();
    }
}

struct Pod<'a> {
    admin: &'a Client,
    name: String,
    path: String,
    uid: String,
    folder: PathBuf,
    log_folder: PathBuf,
}

impl Pod<'_> {
    /// Waits until a field of the status has this value, and returns the status.
    #[track_caller]
    fn wait_for(&self, pointer: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        let holds = |pod: &Value| pod["status"].pointer(pointer) == Some(&value);
        self.admin.wait_for(&self.path, &format!("{pointer} = {value}"), holds)["status"].take()
    }

    #[track_caller]
    fn wait_until_waiting(&self, reason: &str) -> Value {
        self.wait_for("/containerStatuses/0/state/waiting/reason", reason)
    }

    #[track_caller]
    fn logs(&self, query: &str) -> String {
        let reply = self.admin.get(&format!("{}/log?container=app&{query}", self.path));
        assert_eq!(reply.status, 200, "{}", reply.text());
        reply.text()
    }

    /// All that the pod printed, once it has succeeded.
    #[track_caller]
    fn output(&self) -> String {
        let has_ended =
            |pod: &Value| matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
        let status = self.admin.wait_for(&self.path, "ended", has_ended)["status"].take();
        assert_eq!(status["phase"], "Succeeded", "{status:#}\n{}", self.logs(""));
        self.logs("")
    }

    #[track_caller]
    fn wait_for_log(&self, text: &str) {
        fixtures::wait_for_log(self.admin, &self.name, text);
    }

    /// Waits for an Event that has happened so many times, and returns its message.
    #[track_caller]
    fn wait_for_event(&self, reason: &str, count: u64) -> String {
        self.wait_for_matching_event(reason, &|event| event["count"].as_u64() >= Some(count))
    }

    /// Waits for an Event whose message has `text`.
    #[track_caller]
    fn wait_for_message(&self, reason: &str, text: &str) {
        self.wait_for_matching_event(reason, &|event| {
            event["message"].as_str().unwrap().contains(text)
        });
    }

    #[track_caller]
    fn wait_for_matching_event(&self, reason: &str, matches: &dyn Fn(&Value) -> bool) -> String {
        wait::until_some(&format!("the event {reason} of {}", self.name), || {
            let events = self.admin.get(&format!("{DEFAULT}/events")).ok();
            let event = events["items"].as_array()?.iter().find(|event| {
                event["involvedObject"]["uid"] == self.uid
                    && event["reason"] == reason
                    && matches(event)
            })?;
            event["message"].as_str().map(str::to_owned)
        })
    }

    fn delete(&self, grace: u32) {
        self.admin.delete(&format!("{}?gracePeriodSeconds={grace}", self.path)).ok();
    }

    #[track_caller]
    fn wait_until_gone(&self) {
        wait::until("the pod to go", || self.admin.get(&self.path).status == 404);
        wait::until("the pod's folder to go", || !self.folder.exists());
    }
}
