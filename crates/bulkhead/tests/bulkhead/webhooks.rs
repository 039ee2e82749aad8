//! Admission and conversion webhooks.

mod admission;
mod containment;
mod conversion;
mod on_a_node;

use std::collections::BTreeSet;

use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::{Client, Reply};
use testkit::cluster::Cluster;
use testkit::stock::Stock;
use testkit::webhook::Webhook;

use crate::BULKHEAD;

const MUTATING: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// A webhook at the path `/NAME`, for everything that happens to a resource of the core group.
/// `more` is merged into it.
fn hook(server: &Webhook, name: &str, resource: &str, more: &Value) -> Value {
    let mut hook = json!({
        "name": format!("{name}.example.com"),
        "clientConfig": server.config(&format!("/{name}")),
        "rules": [rule("", "v1", resource)],
        "sideEffects": "NoneOnDryRun",
        "admissionReviewVersions": ["v1"],
    });
    json_patch::merge(&mut hook, more);
    hook
}

fn rule(group: &str, version: &str, resource: &str) -> Value {
    json!({"operations": ["*"], "apiGroups": [group], "apiVersions": [version], "resources": [resource]})
}

#[track_caller]
fn configure(admin: &Client, kind: &str, name: &str, hooks: &[Value]) {
    admin.post(kind, &json!({"metadata": {"name": name}, "webhooks": hooks})).ok();
}

/// What a client saw of a script, step by step, less what differs from one run to the next.
#[derive(Default)]
struct Transcript(Vec<Value>);

impl Transcript {
    /// Records a reply, which must have this status, and `more`. Gives the reply's body.
    #[track_caller]
    fn note(&mut self, step: &str, status: u16, reply: &Reply, more: Value) -> Value {
        assert_eq!(reply.status, status, "{step}: {}", reply.text());
        let body = reply.json();
        let shown = match body.text("/kind") {
            "Status" if body.text("/message").starts_with("admission webhook") => body.clone(),
            "Status" => json!({"reason": body["reason"]}),
            _ => body.clone(),
        };
        let warnings = reply.headers.get_all("warning").iter().map(|it| it.to_str().unwrap());
        let warnings = Vec::from_iter(warnings.filter(|text| text.contains("hook says")));
        let mut entry = json!({"step": step, "body": shown, "warnings": warnings, "more": more});
        steady(&mut entry);
        self.0.push(entry);
        body
    }

    /// Plays a script to Bulkhead and, where it is installed, to stock Kubernetes.
    fn compare(script: impl Fn(&Client) -> Self) {
        let cluster = Cluster::start(BULKHEAD, &["--no-node", "--no-controllers"]);
        let ours = script(&cluster.admin());
        let Some(stock) = Stock::start(&[]) else { return };
        let theirs = script(&stock.admin());
        let steps = ours.0.iter().zip(&theirs.0);
        let differences =
            steps.flat_map(|(ours, theirs)| differences(ours.text("/step"), ours, theirs));
        let differences = Vec::from_iter(differences);
        assert!(differences.is_empty(), "{}", differences.join("\n"));
    }
}

fn differences(at: &str, ours: &Value, theirs: &Value) -> Vec<String> {
    let below =
        |step: String| differences(&format!("{at}{step}"), ours.at(&step), theirs.at(&step));
    match (ours, theirs) {
        _ if ours == theirs => Vec::new(),
        (Value::Object(own), Value::Object(other)) => {
            let keys = BTreeSet::from_iter(own.keys().chain(other.keys()));
            let steps = keys.iter().map(|key| format!("/{}", key.replace('/', "~1")));
            steps.flat_map(below).collect()
        }
        (Value::Array(own), Value::Array(other)) if own.len() == other.len() => {
            (0..own.len()).map(|index| format!("/{index}")).flat_map(below).collect()
        }
        _ => vec![format!("{at} is {ours}, but on stock {theirs}")],
    }
}

/// Keeps of what differs between runs only that it is there.
fn steady(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(steady),
        Value::Object(fields) => {
            for key in ["uid", "resourceVersion", "creationTimestamp", "userInfo"] {
                fields.entry(key).and_modify(|value| *value = (!value.is_null()).into());
            }
            fields.values_mut().for_each(steady);
            // Stock names a writer that has no name, and gives custom lists an empty token.
            fields.retain(|key, value| {
                !(key == "manager" && value == "unknown" || key == "continue" && value == "")
            });
            value.remove("/managedFields/*/time");
        }
        _ => {}
    }
}
