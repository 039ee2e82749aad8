//! Volumes that are folders in an agent's data folder.
//!
//! Such a volume holds no path, only a folder's name and the store that has it. So whoever makes
//! one can point it at nothing else on the node, and another machine that is given the node's name
//! does not pass an empty folder off as the volume.

use serde_json::{Value, json};

use super::{Claim, Class, DEFAULT_CLASS, PROVISIONED_BY, release_notice};
use crate::edit::Edit;
use crate::meta::Meta;

/// The name of the provisioner, and of the driver that its volumes name. The agent is that driver.
pub const DRIVER: &str = "local.bulkhead.dev";
/// On a Node: the id of its agent's store of volumes.
pub const STORE: &str = "bulkhead.dev/volume-store";
/// The selectable field that holds [`discarding_node`].
pub const DISCARD_FIELD: &str = "bulkhead.dev/discard-on";

/// Which folder a volume is.
#[derive(Debug, PartialEq)]
pub struct Folder<'a> {
    pub node: &'a str,
    pub store: &'a str,
    pub name: &'a str,
}

impl<'a> Folder<'a> {
    /// `None` for any other kind of volume.
    pub fn of(volume: &'a Value) -> Option<Self> {
        let source = volume.at("/spec/csi");
        (source["driver"] == DRIVER).then(|| Self {
            node: source.text("/volumeAttributes/node"),
            store: source.text("/volumeAttributes/store"),
            name: source.text("/volumeHandle"),
        })
    }
}

/// The class that a new cluster has.
pub fn default_class() -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "node-local", "annotations": {DEFAULT_CLASS[0]: "true"}},
        "provisioner": DRIVER,
        "reclaimPolicy": "Delete",
        "volumeBindingMode": "WaitForFirstConsumer",
    })
}

/// Checks that a folder is what the claim asks for.
pub(super) fn check(claim: &Claim, has_store: bool) -> Result<(), &'static str> {
    let is_shared = ["ReadWriteMany", "ReadOnlyMany"].iter().any(|it| claim.terms.has_mode(it));
    let objections = [
        (is_shared, "a folder is on one node: ask for ReadWriteOnce or ReadWriteOncePod"),
        (claim.terms.is_block, "a folder is no block device: ask for volumeMode Filesystem"),
        (claim.has_source, "a new folder is empty: leave dataSource out"),
        (claim.selector.is_some(), "a new folder has no labels: leave selector out"),
        (!claim.terms.attributes_class.is_empty(), "a folder has no volumeAttributesClassName"),
        (!has_store, "only Bulkhead's agent keeps node-local folders"),
    ];
    objections.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, why)| Err(why))
}

/// The volume for a claim of `class` on `node`, or why there can be none.
pub fn volume(claim: &Claim, class: &Value, node: &Value) -> Result<Value, &'static str> {
    let (rules, store) = (Class::read(class), node.annotation(STORE));
    if !rules.is_local() || class.name() != claim.terms.class {
        return Err("the claim's class has another provisioner");
    }
    if !claim.volume.is_empty() || claim.selected_node.as_deref() != Some(node.name()) {
        return Err("the claim waits for no volume on that node");
    }
    rules.check_provision(claim, node, store.is_some())?;
    let name = format!("pvc-{}", claim.uid);
    let on_node =
        json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node.name()]});
    let mut volume = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": {PROVISIONED_BY: DRIVER}},
        "spec": {
            "accessModes": claim.terms.access_modes,
            "capacity": {"storage": claim.terms.size.to_string()},
            "claimRef": super::reference_to(claim),
            "csi": {
                "driver": DRIVER,
                "volumeHandle": name,
                "volumeAttributes": {"node": node.name(), "store": store},
            },
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
            "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
            "storageClassName": class.name(),
            "volumeMode": "Filesystem",
        },
    });
    volume.set("/spec/mountOptions", class["mountOptions"].clone());
    Ok(volume)
}

/// The node that is to delete the volume's folder, once that is due.
pub fn discarding_node(volume: &Value) -> Option<&str> {
    let is_due = volume.text("/spec/persistentVolumeReclaimPolicy") == "Delete"
        && volume.text("/status/phase") == "Released"
        && volume.text("/status/message") == release_notice(volume.text("/spec/claimRef/uid"));
    Some(Folder::of(volume)?.node).filter(|node| is_due && !node.is_empty())
}
