//! The ControllerRevisions in which DaemonSets and StatefulSets keep their earlier templates.

use serde_json::Value;

use super::{child, hashed_name, set_label, template_hash};
use crate::edit::Edit;
use crate::meta::Meta;

/// The label by which a pod names its revision: a DaemonSet's by hash, a StatefulSet's by name.
pub const LABEL: &str = "controller-revision-hash";

/// The owner's current template, as the patch that `kubectl rollout undo` applies to go back to it.
pub fn current(owner: &Value, number: i64) -> Value {
    let hash = template_hash(owner);
    let mut revision = child("apps/v1", "ControllerRevision", owner);
    revision.set("/metadata/name", hashed_name(owner, &hash));
    revision.set("/metadata/labels", owner.at("/spec/template/metadata/labels").clone());
    let label = if owner["kind"] == "DaemonSet" { LABEL } else { "controller.kubernetes.io/hash" };
    set_label(&mut revision, label, hash);
    revision.copy("/metadata/annotations", owner);
    revision.remove("/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration");
    revision.set("/data/spec/template", owner.at("/spec/template").clone());
    revision.set("/data/spec/template/$patch", "replace");
    revision.set("/revision", number);
    revision
}

/// The template that a revision keeps.
pub fn template(revision: &Value) -> Value {
    let mut template = revision.at("/data/spec/template").clone();
    template.remove("/$patch");
    template
}
