//! The fields that a write cannot own: those that the server sets, and those that its endpoint
//! puts back to what they were.

use serde_json::Value;

use super::compare::Changes;
use super::field_set::FieldSet;
use crate::kind::Kind;

type Path = &'static [&'static str];

const METADATA: &str = "f:metadata";
const SPEC: Path = &["f:spec"];

const NEVER_OWNED: [Path; 12] = [
    &["f:apiVersion"],
    &["f:kind"],
    &[METADATA, "f:creationTimestamp"],
    &[METADATA, "f:deletionGracePeriodSeconds"],
    &[METADATA, "f:deletionTimestamp"],
    &[METADATA, "f:generation"],
    &[METADATA, "f:managedFields"],
    &[METADATA, "f:name"],
    &[METADATA, "f:namespace"],
    &[METADATA, "f:resourceVersion"],
    &[METADATA, "f:selfLink"],
    &[METADATA, "f:uid"],
];

/// The differences between two objects that a write through `subresource` can own.
pub(super) fn changes(kind: &Kind, subresource: Option<&str>, old: &Value, new: &Value) -> Changes {
    let mut changes = Changes::between(kind.schema.root(), old, new);
    for set in [&mut changes.written, &mut changes.removed] {
        drop_reset_fields(kind, subresource, set);
        drop_server_fields(set);
    }
    changes
}

pub(super) fn drop_server_fields(set: &mut FieldSet) {
    NEVER_OWNED.iter().for_each(|path| set.cut(path));
    set.disown(METADATA);
}

pub(super) fn drop_reset_fields(kind: &Kind, subresource: Option<&str>, set: &mut FieldSet) {
    reset_fields(kind, subresource).iter().for_each(|path| set.cut(path));
}

fn reset_fields(kind: &Kind, subresource: Option<&str>) -> &'static [Path] {
    match (subresource, kind.kind.as_str()) {
        (Some("status"), _) if kind.schema.is_custom() => &[SPEC],
        (Some("status"), "Pod") => &[SPEC, &[METADATA, "f:ownerReferences"]],
        (Some("status"), "Deployment") => &[SPEC, &[METADATA, "f:labels"]],
        (Some("status"), "CertificateSigningRequest") => &[SPEC, &["f:status", "f:conditions"]],
        (
            Some("status"),
            "APIService"
            | "CustomResourceDefinition"
            | "ValidatingAdmissionPolicy"
            | "VolumeAttachment",
        ) => &[SPEC, &[METADATA]],
        (Some("status"), _) => &[SPEC],
        (Some("approval"), _) => &[SPEC, &["f:status", "f:certificate"]],
        (None, "CertificateSigningRequest") if !kind.schema.is_custom() => &[SPEC, &["f:status"]],
        _ if kind.subresource("status").is_some() => &[&["f:status"]],
        _ => &[],
    }
}
