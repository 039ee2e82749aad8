//! The rules for a pod's volumes, and for how containers use them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::volume_source::{self, Holder};
use crate::meta::Meta;
use crate::names;
use crate::validation::{Field, Seen};

/// The pod's valid volumes, by name.
pub(super) type Volumes<'v> = BTreeMap<&'v str, &'v Value>;

/// `pod` is the object, unless the volumes are a template's.
pub(super) fn validate_all<'v>(volumes: Field<'v, '_>, pod: Option<&Value>) -> Volumes<'v> {
    let mut valid = Volumes::new();
    for volume in volumes.items() {
        let name = volume.at("name");
        let passes = volume.passes(|volume| {
            name.required().syntax(names::dns_label);
            volume_source::source(volume, Holder::Pod);
            if valid.contains_key(name.text()) {
                name.duplicate();
            }
        });
        if passes {
            valid.insert(name.text(), volume.value());
        }
    }
    if let Some(pod) = pod.filter(|pod| !pod.name().is_empty()) {
        own_claims(volumes, pod.name());
    }
    valid
}

/// An ephemeral volume's claim is named after the pod and the volume.
fn own_claims(volumes: Field, pod: &str) {
    let mut own = std::collections::BTreeSet::new();
    for volume in volumes.items().filter(|volume| volume.has("ephemeral")) {
        let claim = format!("{pod}-{}", volume.at("name").text());
        volume.at("name").syntax_of(&claim, names::dns_subdomain);
        own.insert(claim);
    }
    for volume in volumes.items() {
        let claim = volume.at("persistentVolumeClaim.claimName");
        claim.ensure(
            !own.contains(claim.text()),
            "is the claim of one of the pod's ephemeral volumes",
        );
    }
}

/// A container's mounts and devices.
pub(super) fn validate_uses(container: Field, volumes: &Volumes) {
    let (mounts, devices) = (container.at("volumeMounts"), container.at("volumeDevices"));
    let is_privileged = container.at("securityContext.privileged").is_true();
    uses(mounts, "mountPath", (devices, "devicePath"), volumes);
    uses(devices, "devicePath", (mounts, "mountPath"), volumes);
    for mount in mounts.items() {
        let expression = mount.at("subPathExpr");
        expression
            .ensure(!(expression.is_set() && mount.has("subPath")), "cannot be given with subPath");
        // The API reports these options without the mount's index.
        mount_options(mounts.holding(mount.value()), is_privileged);
    }
    let mut seen = Seen::new();
    for device in devices.items() {
        let name = device.at("name");
        name.ensure(seen.insert(name.text()), "must be unique");
        if let Some(volume) = volumes.get(name.text()) {
            let is_claim = volume.has("/persistentVolumeClaim") || volume.has("/ephemeral");
            name.ensure(is_claim, "only a claim can be a block device");
        }
    }
}

/// What mounts and devices have in common. Neither may share a volume or a path with the `others`.
fn uses(list: Field, path_field: &str, others: (Field, &str), volumes: &Volumes) {
    let (others, other_path_field) = others;
    let of_others = |field| others.items().map(|other| other.at(field).text()).collect::<Seen>();
    if list.is_empty() {
        return;
    }
    let (other_names, other_paths) = (of_others("name"), of_others(other_path_field));
    let mut paths = Seen::new();
    for item in list.items() {
        let (name, path) = (item.at("name"), item.at(path_field));
        name.required();
        if !volumes.contains_key(name.text()) {
            name.not_found("valid volume");
        }
        name.ensure(!other_names.contains(name.text()), "is used both as a mount and as a device");
        // Stock lets a mount path step up. The node joins it to the container's root, so we do not.
        path.required().syntax(names::path_without_backsteps);
        path.ensure(
            paths.insert(path.text()) && !other_paths.contains(path.text()),
            "must be unique",
        );
    }
}

fn mount_options(mount: Field, is_privileged: bool) {
    mount.at("subPath").syntax(names::descending_path);
    mount.at("subPathExpr").syntax(names::descending_path);
    let propagation =
        mount.at("mountPropagation").one_of(&["Bidirectional", "HostToContainer", "None"]);
    if propagation.text() == "Bidirectional" && !is_privileged {
        propagation.forbidden("only a privileged container can have Bidirectional");
    }
    let recursive = mount.at("recursiveReadOnly").one_of(&["Disabled", "IfPossible", "Enabled"]);
    let propagates = propagation.is_set() && propagation.text() != "None";
    if matches!(recursive.text(), "IfPossible" | "Enabled")
        && (propagates || !mount.has("readOnly"))
    {
        recursive.forbidden("needs readOnly, and no mountPropagation");
    }
}
