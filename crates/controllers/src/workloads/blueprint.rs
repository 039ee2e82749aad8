//! Templates, kept small, and the parts of a spec that several workloads share.

use std::hash::{DefaultHasher, Hash, Hasher};

use objects::edit::Edit;
use objects::meta::Meta;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::control::Resource;

/// A document kept as text, which takes a tenth of the memory, until something is built from it.
#[derive(PartialEq)]
pub(super) struct Blueprint(Box<str>);

impl Blueprint {
    pub(super) fn new(document: &Value) -> Self {
        Self(document.to_string().into())
    }

    /// As much of an owner as its children depend on.
    pub(super) fn of_owner(resource: Resource, owner: &Value) -> Self {
        let mut kept = json!({"apiVersion": resource.api_version(), "kind": resource.kind});
        for field in ["name", "namespace", "uid", "annotations"] {
            kept.copy(&format!("/metadata/{field}"), owner);
        }
        kept.remove("/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration");
        kept.copy("/spec", owner);
        kept.copy("/status/collisionCount", owner);
        Self::new(&kept)
    }

    pub(super) fn open(&self) -> Value {
        serde_json::from_str(&self.0).expect("what was written as JSON can be read")
    }
}

/// Equal for equal templates, but for the label that a Deployment adds. It is never stored.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Fingerprint(u64);

impl Fingerprint {
    pub(super) fn of(template: &Value) -> Self {
        let labels = template.labels().filter(|(key, _)| *key != objects::children::TEMPLATE_HASH);
        let metadata = template.entries("/metadata").filter(|(key, _)| *key != "labels");
        let mut hasher = DefaultHasher::new();
        (Vec::from_iter(labels), Vec::from_iter(metadata), &template["spec"]).hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// A number of pods, or a percentage of them.
#[derive(Debug, Deserialize, PartialEq)]
#[serde(untagged)]
enum Amount {
    Count(i64),
    Percent(String),
}

/// The pace of a rolling update.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RollingUpdate {
    max_surge: Option<Amount>,
    max_unavailable: Option<Amount>,
    pub(super) partition: i64,
}

/// Which way a percentage of pods is made whole.
pub(super) enum Round {
    Up,
    Down,
}

impl RollingUpdate {
    /// How many of `total` pods may be extra, and how many unavailable. One of the two is positive,
    /// or nothing could ever be replaced.
    pub(super) fn allowance(&self, total: i64, unavailable: Round) -> (i64, i64) {
        let resolve = |amount: &Option<Amount>, round| match amount {
            None => 0,
            Some(Amount::Count(count)) => *count,
            Some(Amount::Percent(text)) => {
                let percent = i64::from(text.trim_end_matches('%').parse::<u32>().unwrap_or(0));
                (percent * total + if matches!(round, Round::Up) { 99 } else { 0 }) / 100
            }
        };
        match (resolve(&self.max_surge, Round::Up), resolve(&self.max_unavailable, unavailable)) {
            (0, 0) => (0, 1),
            both => both,
        }
    }
}

/// How a workload replaces its pods.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Strategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

impl Strategy {
    /// `None` for `Recreate` and `OnDelete`.
    pub(super) fn rolling(&self) -> Option<&RollingUpdate> {
        (self.r#type == "RollingUpdate").then_some(&self.rolling_update)
    }
}
