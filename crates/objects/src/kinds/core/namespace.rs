//! Namespace.

use serde_json::Value;

use crate::admission::pod_security;
use crate::edit::Edit;
use crate::kind::{Kind, Subresource, Write};
use crate::meta::Meta;
use crate::names;
use crate::table::Column;
use crate::validation::{Field, metadata};

pub(super) fn kind() -> Kind {
    let finalize = Subresource::part("finalize")
        .with_verbs(&["update"])
        .with_preparation(|new, old, _| new.copy("/status", old))
        .with_validation(|namespace, _| {
            namespace.at("spec.finalizers").items().for_each(finalizer)
        });
    Kind::row("v1", "Namespace", "namespaces")
        .cluster_scoped()
        .short_name("ns")
        .with_verbs(&["create", "delete", "get", "list", "patch", "update", "watch"])
        .named_by(names::dns_label)
        .returned_by_delete()
        .selectable(&["status.phase"])
        .with_columns([Column::text("Status", "/status/phase"), Column::age()])
        .with_defaults(defaults)
        .with_preparation(prepare)
        .with_validation(validate)
        .with_subresource(finalize)
        .with_subresource(Subresource::status().with_validation(validate_status))
}

fn defaults(namespace: &mut Value) {
    // Selectors rely on this label to pick namespaces by name, so no client may set it otherwise.
    if !namespace.name().is_empty() {
        let name = namespace.name().to_owned();
        namespace.set("/metadata/labels/kubernetes.io~1metadata.name", name);
    }
    namespace.fill("/status/phase", "Active");
}

fn prepare(namespace: &mut Value, write: Write) {
    if let Some(old) = write.old {
        namespace.copy("/spec/finalizers", old);
    } else if !namespace.texts("/spec/finalizers").any(|finalizer| finalizer == "kubernetes") {
        namespace.push("/spec/finalizers", "kubernetes");
    }
    // The name may have been generated, and the status cleared, since the defaults were applied.
    defaults(namespace);
}

fn validate(namespace: Field, _: Option<&Value>) {
    let finalizers = namespace.at("spec.finalizers");
    finalizers.items().for_each(|name| finalizer(finalizers.holding(name.value())));
    pod_security::validate_labels(namespace.at("metadata.labels"));
}

fn finalizer(name: Field) {
    metadata::prefixed_finalizer(name.syntax(names::qualified_name));
}

fn validate_status(namespace: Field, _: &Value) {
    let phase = if namespace.value().is_terminating() { "Terminating" } else { "Active" };
    namespace.at("status.Phase").holding(namespace.at("status.phase").value()).among(&[phase]);
}
