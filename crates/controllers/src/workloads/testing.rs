//! Documents for the tests of plans, and ways to read the plans.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use jiff::Timestamp;
use objects::children;
use objects::edit::Edit;
use objects::kind::{self, Kind};
use objects::meta::Meta;
use serde_json::{Value, json};

use crate::control::{Change, Key, Patch, Plan, Reconciler, Resource, Write};

/// The second at which every plan is made.
pub(super) const NOW: i64 = 6000;

pub(super) fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// The workload `shop/web`, with its defaults, which selects and makes pods labelled `app=web`.
pub(super) fn owner(resource: Resource, spec: Value) -> Value {
    static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(kind::builtin);
    let mut owner = json!({
        "apiVersion": resource.api_version(),
        "kind": resource.kind,
        "metadata": {"namespace": "shop", "name": "web", "uid": "web", "generation": 1},
        "spec": spec,
    });
    owner.set("/spec/selector/matchLabels/app", "web");
    owner.set("/spec/template/metadata/labels/app", "web");
    owner.fill("/spec/template/spec", json!({}));
    owner.fill("/spec/template/spec/containers", json!([{"name": "main", "image": "web:1"}]));
    let row = KINDS.iter().find(|row| row.kind == resource.kind).unwrap();
    row.schema.conform(&mut owner).unwrap();
    row.apply_defaults(&mut owner);
    owner
}

/// The document with these fields set, or removed where they are null.
pub(super) fn with<const N: usize>(mut document: Value, fields: [(&str, Value); N]) -> Value {
    fields.into_iter().for_each(|(pointer, value)| document.set(pointer, value));
    document
}

/// A pod of `owner`, on a node of the same name. Its state is some of the words `ready`, `unbound`,
/// `terminating`, `orphan`, `stray`, `Pending`, `Succeeded` and `Failed`.
pub(super) fn pod(owner: &Value, name: &str, state: &str) -> Value {
    let mut pod = children::replica(owner);
    pod.set("/metadata/name", name);
    pod.set("/metadata/uid", name);
    pod.set("/spec/nodeName", name);
    pod.set("/status/phase", "Running");
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": time(NOW - 5)});
    for word in state.split_whitespace() {
        match word {
            "ready" => pod.push("/status/conditions", ready.clone()),
            "unbound" => pod.remove("/spec/nodeName"),
            "terminating" => pod.set("/metadata/deletionTimestamp", json!(time(NOW))),
            "orphan" => pod.remove("/metadata/ownerReferences"),
            "stray" => pod.set("/metadata/labels/app", "other"),
            phase => pod.set("/status/phase", phase),
        }
    }
    pod
}

/// The plan for `shop/web` after this news, which must have touched it.
pub(super) fn plan_after<R: Reconciler<Key = Key>>(
    reconciler: &mut R,
    news: impl IntoIterator<Item = R::News>,
) -> Plan<R::Action> {
    let (mut touched, key) = (BTreeSet::new(), Key::new("shop", "web"));
    news.into_iter().for_each(|news| reconciler.observe(news, &mut touched));
    assert!(reconciler.is_ready() && touched.contains(&key));
    reconciler.plan(&key, time(NOW))
}

/// Every write but that of the status: `+name` creates, `-name` deletes and `~name` patches.
pub(super) fn outline(plan: &Plan) -> String {
    let line = |Write { key, change, .. }: &Write| match change {
        Change::Create(new) if key.name.is_empty() => {
            let node = children::daemon_set::node_of(new);
            Some(format!("+{}", node.unwrap_or(new.text("/metadata/generateName"))))
        }
        Change::Create(_) => Some(format!("+{}", key.name)),
        Change::Delete { .. } => Some(format!("-{}", key.name)),
        Change::Patch(_) => Some(format!("~{}", key.name)),
        Change::Status(_) => None,
    };
    Vec::from_iter(plan.actions().filter_map(line)).join(" ")
}

/// The document that a write sends.
pub(super) fn body(write: &Write) -> &Value {
    match &write.change {
        Change::Create(body) => body,
        Change::Patch(patch) | Change::Status(patch) => match patch {
            Patch::Merge(body) | Patch::Strategic(body) => body,
        },
        Change::Delete { .. } => &Value::Null,
    }
}

/// The patch of the owner's status, or null.
pub(super) fn reported(plan: &Plan) -> &Value {
    plan.actions()
        .find(|write| matches!(write.change, Change::Status(_)))
        .map_or(&Value::Null, body)
}
