//! Pods and their surroundings, written briefly.

use std::sync::Arc;

use jiff::Timestamp;
use node::machine::{Amounts, Machine};
use node::pod::{Facts, Pod};
use node::sources::{Contents, Key, Reading};
use serde_json::{Value, json};

pub(crate) fn noon() -> Timestamp {
    "2030-01-01T12:00:00Z".parse().unwrap()
}

pub(crate) fn machine() -> Machine {
    let address = [10, 0, 0, 7].into();
    let all = Amounts { processors: 4, memory: 1 << 30, storage: 1 << 40, pods: 3 };
    Machine {
        name: "edge".into(),
        address,
        runtime: "test://1".into(),
        capacity: all,
        allocatable: all,
    }
}

/// The pod `shop/web`. Unless `spec` says otherwise it has one container, `app`.
pub(crate) fn pod(mut spec: Value) -> Pod {
    if spec["containers"].is_null() {
        spec["containers"] = json!([{"name": "app", "image": "busybox"}]);
    }
    let labels = json!({"tier": "front", "app": "web"});
    let metadata = json!({"name": "web", "namespace": "shop", "uid": "u-1", "labels": labels});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

/// A pod whose one container has these fields.
pub(crate) fn pod_with_container(mut container: Value) -> Pod {
    container["name"] = "app".into();
    pod(json!({"containers": [container]}))
}

/// The pod among the Secrets `db` and `binary`, the ConfigMap `settings`, and the Secret `denied`,
/// which cannot be read.
pub(crate) fn facts(pod: Pod) -> Facts {
    let sources = [
        (Key::secret("db"), data(&[("user", b"admin"), ("password", b"hunter2")])),
        (Key::secret("binary"), data(&[("raw", b"hunter2\xff"), ("nul", b"hunter2\0")])),
        (Key::config_map("settings"), data(&[("mode", b"fast"), ("user", b"guest")])),
        (Key::secret("denied"), Err("403".into())),
        (Key::secret("absent"), Ok(None)),
    ];
    Facts {
        pod: Arc::new(pod),
        machine: Arc::new(machine()),
        sources: Contents(sources.into()),
        address: None,
    }
}

pub(crate) fn data(pairs: &[(&str, &[u8])]) -> Reading {
    let pairs = pairs.iter().map(|(key, value)| (key.to_string(), value.to_vec().into()));
    Ok(Some(Arc::new(pairs.collect())))
}
