//! PersistentVolume.

use jiff::Timestamp;
use serde_json::Value;

use super::{VOLUME_MODES, access_modes, access_modes_text, class_name, phase_column};
use crate::edit::Edit;
use crate::kind::{Kind, SelectableField, Subresource, Write};
use crate::kinds::pod::{self, Holder};
use crate::kinds::resources;
use crate::meta::Meta;
use crate::names;
use crate::table::{Column, format};
use crate::validation::{Field, labels};
use crate::volumes::local;

const PHASE_TIME: &str = "/status/lastPhaseTransitionTime";

/// The fields of the spec that are not the volume's source.
const SETTINGS: [&str; 9] = [
    "accessModes",
    "capacity",
    "claimRef",
    "mountOptions",
    "nodeAffinity",
    "persistentVolumeReclaimPolicy",
    "storageClassName",
    "volumeAttributesClassName",
    "volumeMode",
];

pub(super) fn kind() -> Kind {
    let claim = |volume: &Value| match volume["spec"].get("claimRef") {
        Some(claim) => format!("{}/{}", claim.text("/namespace"), claim.text("/name")),
        None => String::new(),
    };
    Kind::row("v1", "PersistentVolume", "persistentvolumes")
        .cluster_scoped()
        .short_name("pv")
        .returned_by_delete()
        .with_field(SelectableField::new(local::DISCARD_FIELD, |volume| {
            local::discarding_node(volume).unwrap_or_default().into()
        }))
        .with_columns([
            Column::text_or("Capacity", "/spec/capacity/storage", "0"),
            Column::new("Access Modes", |volume| access_modes_text(volume.at("/spec/accessModes"))),
            Column::text("Reclaim Policy", "/spec/persistentVolumeReclaimPolicy"),
            phase_column(),
            Column::new("Claim", claim),
            Column::new("StorageClass", |volume| class_name(volume).to_owned()),
            Column::text_or("VolumeAttributesClass", "/spec/volumeAttributesClassName", "<unset>"),
            Column::text("Reason", "/status/reason"),
            Column::age(),
        ])
        .with_wide_columns([Column::text_or("VolumeMode", "/spec/volumeMode", "<unset>")])
        .with_defaults(defaults)
        .with_preparation(prepare)
        .with_validation(validate)
        .with_subresource(Subresource::status().with_preparation(time_the_phase))
}

fn defaults(volume: &mut Value) {
    volume.fill("/status/phase", "Pending");
    volume.fill("/spec/persistentVolumeReclaimPolicy", "Retain");
    volume.fill("/spec/volumeMode", "Filesystem");
    volume.each("/spec/capacity", resources::round_up);
    volume.each("/spec", pod::driver_defaults);
}

fn prepare(volume: &mut Value, write: Write) {
    if write.old.is_none() {
        volume.set("/status/phase", "Pending");
        volume.set(PHASE_TIME, format::timestamp(write.now));
    }
}

fn time_the_phase(volume: &mut Value, old: &Value, now: Timestamp) {
    if !volume.has(PHASE_TIME) {
        volume.copy(PHASE_TIME, old);
    }
    if volume.at("/status/phase") != old.at("/status/phase")
        && volume.at(PHASE_TIME) == old.at(PHASE_TIME)
    {
        volume.set(PHASE_TIME, format::timestamp(now));
    }
}

fn validate(volume: Field, old: Option<&Value>) {
    let spec = volume.at("spec");
    access_modes(spec.at("accessModes"));
    let capacity = spec.at("capacity");
    capacity.required().entries().for_each(|(_, amount)| resources::positive(amount));
    if !capacity.entries().map(|(name, _)| name).eq(["storage"]) {
        capacity.unsupported(&["storage"]);
    }
    let reclaim = spec.at("persistentVolumeReclaimPolicy").one_of(&["Delete", "Recycle", "Retain"]);
    if reclaim.text() == "Recycle"
        && spec.has("hostPath")
        && spec.at("hostPath.path").text().split('/').all(|s| matches!(s, "" | "."))
    {
        reclaim.forbidden("recycling would wipe the host's root");
    }
    spec.at("storageClassName").syntax(names::dns_subdomain);
    spec.at("volumeMode").one_of(VOLUME_MODES);
    spec.at("volumeAttributesClassName").required_if_set().syntax(names::dns_subdomain);
    if spec.has("volumeAttributesClassName") {
        spec.at("csi").required();
    }
    pod::volume_source(spec, Holder::PersistentVolume);
    let affinity = spec.at("nodeAffinity");
    affinity.then(|affinity| _ = affinity.at("required").required().then(labels::node_selector));
    if spec.has("local") {
        affinity.required();
    }

    let Some(old) = old.map(|old| &old["spec"]) else { return };
    let source = |spec: &Value| {
        let mut source = spec.clone();
        SETTINGS
            .iter()
            .for_each(|name| _ = source.as_object_mut().map(|fields| fields.remove(*name)));
        if !old.has("/csi/controllerExpandSecretRef") {
            source.remove("/csi/controllerExpandSecretRef");
        }
        source
    };
    if source(spec.value()) != source(old) {
        spec.at("persistentvolumesource").forbidden("the source is immutable after creation");
    }
    // The API reports these two as if they were not in the spec.
    volume.holding(spec.value()).immutable(Some(old), &["volumeMode"]);
    if old.has("/nodeAffinity") {
        volume.holding(spec.value()).immutable(Some(old), &["nodeAffinity"]);
    }
    if old.has("/volumeAttributesClassName") && !spec.has("volumeAttributesClassName") {
        spec.at("volumeAttributesClassName").forbidden("can be changed, but not removed");
    }
}
