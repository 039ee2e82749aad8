//! PersistentVolumeClaim.

use serde_json::Value;

use super::{VOLUME_MODES, access_modes, access_modes_text, class_name, phase_column};
use crate::edit::Edit;
use crate::kind::{Kind, Subresource, Write};
use crate::kinds::resources;
use crate::meta::Meta;
use crate::names;
use crate::quantity::Quantity;
use crate::table::Column;
use crate::validation::{Field, labels};

pub(super) fn kind() -> Kind {
    let once_bound = |name, cell: fn(&Value) -> String| {
        Column::new(
            name,
            move |claim| if claim.has("/spec/volumeName") { cell(claim) } else { String::new() },
        )
    };
    let capacity =
        |claim: &Value| claim.at("/status/capacity/storage").as_str().unwrap_or("0").to_owned();
    Kind::row("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
        .short_name("pvc")
        .returned_by_delete()
        .with_columns([
            phase_column(),
            Column::text("Volume", "/spec/volumeName"),
            once_bound("Capacity", capacity),
            once_bound("Access Modes", |claim| access_modes_text(claim.at("/status/accessModes"))),
            Column::new("StorageClass", |claim| class_name(claim).to_owned()),
            Column::text_or("VolumeAttributesClass", "/spec/volumeAttributesClassName", "<unset>"),
            Column::age(),
        ])
        .with_wide_columns([Column::text_or("VolumeMode", "/spec/volumeMode", "<unset>")])
        .with_defaults(defaults)
        .with_preparation(prepare)
        .with_validation(validate)
        .with_subresource(Subresource::status().with_validation(validate_status))
}

/// The defaults of a claim, which the templates in a StatefulSet have too.
pub(in crate::kinds) fn defaults(claim: &mut Value) {
    claim.each("/spec", spec_defaults);
    claim.fill("/status/phase", "Pending");
    claim.each("/status/capacity", resources::round_up);
    claim.each("/status/allocatedResources", resources::round_up);
}

/// The defaults of a claim's spec, which templates of claims have too.
pub(in crate::kinds) fn spec_defaults(spec: &mut Value) {
    spec.fill("/volumeMode", "Filesystem");
    spec.each("/resources", resources::round_up_both);
}

fn prepare(claim: &mut Value, write: Write) {
    claim.fill("/status/phase", "Pending");
    claim.each("/spec", |spec| {
        // Sources in other namespaces are a feature that 1.34 has switched off.
        if !spec.text("/dataSourceRef/namespace").is_empty() {
            spec.remove("/dataSourceRef");
        }
        // The older field knows two kinds of source, and ignores any other.
        let source = (spec.text("/dataSource/apiGroup"), spec.text("/dataSource/kind"));
        let is_known = matches!(
            source,
            ("", "PersistentVolumeClaim") | ("snapshot.storage.k8s.io", "VolumeSnapshot")
        );
        let had_source = write.old.is_some_and(|old| old.has("/spec/dataSource"));
        if !is_known && !had_source && !spec.has("/dataSourceRef") {
            spec.remove("/dataSource");
        }
        for (field, twin) in [("/dataSource", "/dataSourceRef"), ("/dataSourceRef", "/dataSource")]
        {
            if !spec.has(field) {
                spec.set(field, spec.at(twin).clone());
            }
        }
        spec.remove("/dataSource/namespace");
    });
}

fn validate(claim: Field, old: Option<&Value>) {
    validate_spec(claim.at("spec"));
    if let Some(old) = old {
        validate_change(claim, old);
    }
}

/// The rules for a claim's spec, which templates of claims have too.
pub(in crate::kinds) fn validate_spec(spec: Field) {
    access_modes(spec.at("accessModes"));
    labels::selector(spec.at("selector"));
    let request = spec.at("resources.requests.storage").value();
    resources::positive(spec.at("resources").key("storage").holding(request).required());
    spec.at("storageClassName").unless_empty().syntax(names::dns_subdomain);
    spec.at("volumeAttributesClassName").unless_empty().syntax(names::dns_subdomain);
    spec.at("volumeMode").one_of(VOLUME_MODES);

    let (source, reference) = (spec.at("dataSource"), spec.at("dataSourceRef"));
    for source in [source, reference].into_iter().filter_map(Field::present) {
        source.requires(&["name", "kind"]);
        let group = source.at("apiGroup").unless_empty().syntax(names::dns_subdomain);
        let is_claim = source.at("kind").text() == "PersistentVolumeClaim";
        source
            .ensure(group.is_set() || is_claim, "in the core group, only a claim can be a source");
    }
    reference.at("namespace").unless_empty().syntax(names::dns_label);
    if source.is_set() && reference.is_set() {
        let agree = ["apiGroup", "kind", "name"]
            .iter()
            .all(|f| source.at(f).value() == reference.at(f).value());
        spec.ensure(
            agree && reference.at("namespace").is_empty(),
            "dataSource and dataSourceRef must agree",
        );
    }
}

fn validate_change(claim: Field, old: &Value) {
    let is_bound = old.text("/status/phase") == "Bound";
    let fixed_part = |claim: &Value| {
        let mut spec = claim["spec"].clone();
        let once = ["/volumeName", "/storageClassName"]
            .into_iter()
            .filter(|field| !old["spec"].has(field));
        once.for_each(|field| spec.remove(field));
        if is_bound {
            spec.remove("/resources/requests/storage");
            spec.remove("/volumeAttributesClassName");
        }
        spec
    };
    if fixed_part(claim.value()) != fixed_part(old) {
        claim.at("spec").forbidden(
            "spec is immutable after creation, but for a bound claim's size and volumeAttributesClassName",
        );
    }
    let size = claim.at("spec.resources.requests.storage");
    let [asked, held] = ["/spec/resources/requests/storage", "/status/capacity/storage"]
        .map(|pointer| Quantity::from_value(old.at(pointer)).ok());
    if size.quantity() < asked && size.quantity() <= held {
        size.forbidden("can only be lowered to more than the volume already has");
    }
    claim
        .at("volumeMode")
        .holding(claim.at("spec.volumeMode").value())
        .unchanged(old.at("/spec/volumeMode"));
    let annotations = claim.at("metadata.annotations");
    let class = annotations
        .at(super::CLASS_ANNOTATION)
        .holding(&annotations.value()[super::CLASS_ANNOTATION]);
    if class.is_set() || claim.at("spec.storageClassName").text() != class_name(old) {
        class.unchanged(&old["metadata"]["annotations"][super::CLASS_ANNOTATION]);
    }
}

fn validate_status(claim: Field, _: &Value) {
    const RESIZE_STATES: &[&str] = &[
        "ControllerResizeInProgress",
        "ControllerResizeInfeasible",
        "NodeResizePending",
        "NodeResizeInProgress",
        "NodeResizeInfeasible",
    ];
    let (allocated, resizes) =
        (claim.at("status.allocatedResources"), claim.at("status.allocatedResourceStatuses"));
    for list in [claim.at("status.capacity"), allocated] {
        list.entries().for_each(|(_, amount)| _ = resources::not_negative(amount));
    }
    for list in [allocated, resizes] {
        for (name, _) in list.entries().filter(|(name, _)| *name != "storage") {
            if list.passes(|list| list.syntax_of(name, names::qualified_name))
                && resources::is_native(name)
            {
                list.unsupported(&["storage"]);
            }
        }
    }
    resizes
        .entries()
        .for_each(|(_, state)| _ = resizes.holding(state.value()).one_of(RESIZE_STATES));
}
