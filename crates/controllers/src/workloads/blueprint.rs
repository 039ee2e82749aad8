//! Templates, kept small.

use std::hash::{DefaultHasher, Hash, Hasher};

use objects::edit::Edit;
use objects::meta::Meta;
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
