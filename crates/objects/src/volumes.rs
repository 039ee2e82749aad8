//! Which volume a claim may have. The controllers decide by these rules, and the policy checks.
//!
//! [`local`] describes the volumes that Bulkhead makes itself.

pub mod local;

use serde_json::{Value, json};

use crate::meta::Meta;
use crate::placement::{Candidate, NodeChoice};
use crate::quantity::Quantity;
use crate::selector::LabelSelector;

/// On a claim that waits for its first consumer: the node that the scheduler has chosen.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// On a claim: the provisioner that is asked for its volume. Older ones read the second.
pub const PROVISIONER: [&str; 2] =
    ["volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner"];
/// On a claim that has had its volume.
pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
/// On a claim or a volume whose partner no person chose.
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
/// On a volume: the provisioner that made it, and that will delete it.
pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// The older way to name a storage class, which still wins over the field.
pub const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
/// On the class for claims that name none.
pub const DEFAULT_CLASS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];

/// The provisioner of a class whose volumes are all made by hand.
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// What a claim asks for, or what a volume offers.
#[derive(Clone, Debug, PartialEq)]
pub struct Terms {
    pub class: String,
    pub size: Quantity,
    pub access_modes: Vec<String>,
    pub is_block: bool,
    pub attributes_class: String,
}

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub version: String,
    pub terms: Terms,
    /// The volume that it names, or nothing.
    pub volume: String,
    pub selected_node: Option<String>,
    pub provisioner: Option<String>,
    /// The uid of its controller.
    pub owner: Option<String>,
    pub phase: String,
    /// Whether it has had its volume, even if that is now lost.
    pub is_complete: bool,
    pub is_terminating: bool,
    /// Whether it waits for a default class, which an empty name does not.
    pub lacks_class: bool,
    has_source: bool,
    selector: Option<LabelSelector>,
}

/// A PersistentVolume.
#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    pub name: String,
    pub uid: String,
    pub version: String,
    pub terms: Terms,
    pub holder: Option<Holder>,
    /// The nodes that can mount it.
    pub nodes: NodeChoice,
    pub reclaim_policy: String,
    pub phase: String,
    pub message: String,
    /// Whether a provisioner or a driver has it to delete.
    pub has_keeper: bool,
    pub is_bound_by_controller: bool,
    is_terminating: bool,
    labels: Value,
}

/// The claim that a volume names. Without a uid the volume is only set aside for that name.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// A StorageClass.
#[derive(Clone, Debug, PartialEq)]
pub struct Class {
    /// `None` if its volumes are made by hand.
    pub provisioner: Option<String>,
    pub waits_for_consumer: bool,
    pub is_default: bool,
    pub created: Option<jiff::Timestamp>,
    nodes: NodeChoice,
}

impl Terms {
    fn read(object: &Value, size: &str) -> Self {
        let class = object.annotation(CLASS_ANNOTATION);
        Self {
            class: class.unwrap_or(object.text("/spec/storageClassName")).into(),
            size: Quantity::from_value(object.at(size)).unwrap_or_default(),
            access_modes: object.texts("/spec/accessModes").map(Into::into).collect(),
            is_block: object.text("/spec/volumeMode") == "Block",
            attributes_class: object.text("/spec/volumeAttributesClassName").into(),
        }
    }

    pub(crate) fn has_mode(&self, mode: &str) -> bool {
        self.access_modes.iter().any(|own| own == mode)
    }
}

impl Claim {
    pub fn read(claim: &Value) -> Self {
        let note = |key| claim.annotation(key).filter(|it| !it.is_empty()).map(str::to_owned);
        // One that does not parse selects nothing, as null does.
        let selector = |selector: &Value| {
            LabelSelector::from_value(selector).or_else(|_| LabelSelector::from_value(&Value::Null))
        };
        Self {
            namespace: claim.namespace().into(),
            name: claim.name().into(),
            uid: claim.uid().into(),
            version: claim.resource_version().into(),
            terms: Terms::read(claim, "/spec/resources/requests/storage"),
            volume: claim.text("/spec/volumeName").into(),
            selected_node: note(SELECTED_NODE),
            provisioner: PROVISIONER.into_iter().find_map(note),
            owner: claim.controller().map(|owner| owner.text("/uid").into()),
            phase: claim.text("/status/phase").into(),
            is_complete: note(BIND_COMPLETED).is_some() && claim.has("/spec/volumeName"),
            is_terminating: claim.is_terminating(),
            lacks_class: !claim.has("/spec/storageClassName")
                && claim.annotation(CLASS_ANNOTATION).is_none(),
            has_source: claim.has("/spec/dataSource") || claim.has("/spec/dataSourceRef"),
            selector: claim["spec"].get("selector").and_then(|it| selector(it).ok()),
        }
    }

    /// Whether only one pod at a time may use it.
    pub fn is_exclusive(&self) -> bool {
        self.terms.has_mode("ReadWriteOncePod")
    }

    /// Of `volumes`, the one to bind: one that is set aside for the claim, else the least that will do.
    pub fn best_of<'v>(&self, volumes: impl Iterator<Item = &'v Volume>) -> Option<&'v Volume> {
        let suitable = volumes.filter(|volume| volume.check_for(self).is_ok());
        suitable.min_by_key(|it| (it.holder.is_none(), it.terms.access_modes.len(), it.terms.size))
    }
}

impl Volume {
    pub fn read(volume: &Value) -> Self {
        let holder = volume["spec"].get("claimRef").map(|claim| Holder {
            namespace: claim.text("/namespace").into(),
            name: claim.text("/name").into(),
            uid: claim.text("/uid").into(),
        });
        Self {
            name: volume.name().into(),
            uid: volume.uid().into(),
            version: volume.resource_version().into(),
            terms: Terms::read(volume, "/spec/capacity/storage"),
            holder,
            nodes: NodeChoice::requiring(volume.at("/spec/nodeAffinity/required")),
            reclaim_policy: volume.text("/spec/persistentVolumeReclaimPolicy").into(),
            phase: volume.text("/status/phase").into(),
            message: volume.text("/status/message").into(),
            has_keeper: volume.annotation(PROVISIONED_BY).is_some() || volume.has("/spec/csi"),
            is_bound_by_controller: volume.annotation(BOUND_BY_CONTROLLER).is_some(),
            is_terminating: volume.is_terminating(),
            labels: volume.at("/metadata/labels").clone(),
        }
    }

    /// Whether it names this very claim, and not just one of that name.
    pub fn is_held_by(&self, claim: &Claim) -> bool {
        self.holder.as_ref().is_some_and(|it| it.uid == claim.uid && it.is_called_like(claim))
    }

    /// Checks that the claim may have it, wherever its pods run.
    pub fn check_for(&self, claim: &Claim) -> Result<(), &'static str> {
        let (offered, asked) = (&self.terms, &claim.terms);
        let is_named = claim.volume == self.name;
        let is_free = self.holder.is_none();
        let is_anothers = self.holder.as_ref().is_some_and(|holder| {
            !holder.is_called_like(claim) || !(holder.uid.is_empty() || holder.uid == claim.uid)
        });
        let is_selected = |selector: &LabelSelector| selector.matches_map(&self.labels);
        let terms = [
            (self.is_terminating, "it is being deleted"),
            (offered.size < asked.size, "it is too small"),
            (offered.is_block != asked.is_block, "it has another volumeMode"),
            (!asked.access_modes.iter().all(|it| offered.has_mode(it)), "it lacks an access mode"),
            (offered.attributes_class != asked.attributes_class, "it has other attributes"),
            (is_free && offered.class != asked.class, "it is of another class"),
            (is_free && !is_named && !claim.selector.iter().all(is_selected), "it is not selected"),
        ];
        if is_anothers {
            Err("it belongs to another claim")
        } else if !is_named && !claim.volume.is_empty() {
            Err("the claim names another volume")
        } else if is_named && !is_free {
            // Two that name each other have agreed on the terms.
            Ok(())
        } else {
            terms.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, why)| Err(why))
        }
    }

    /// Whether it was given to a claim that has no use for it. `namesake` has that claim's name now.
    pub fn is_forsaken(&self, namesake: Option<&Claim>) -> bool {
        let keeps =
            |claim: &Claim| self.is_held_by(claim) && [&self.name, ""].contains(&&*claim.volume);
        self.holder.as_ref().is_some_and(|it| !it.uid.is_empty()) && !namesake.is_some_and(keeps)
    }
}

impl Holder {
    fn is_called_like(&self, claim: &Claim) -> bool {
        (&self.namespace, &self.name) == (&claim.namespace, &claim.name)
    }
}

/// The `claimRef` by which a volume names a claim.
pub fn reference_to(claim: &Claim) -> Value {
    let Claim { namespace, name, uid, .. } = claim;
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "namespace": namespace,
        "name": name,
        "uid": uid,
    })
}

/// The message in the status of a volume that the claim with this uid has released.
///
/// A volume that is given to another claim stays `Released` for a moment. By this message nobody
/// takes that for the new claim's leave to delete it.
pub fn release_notice(claim_uid: &str) -> String {
    format!("Released by the claim with uid {claim_uid}")
}

impl Class {
    pub fn read(class: &Value) -> Self {
        let provisioner = class.text("/provisioner");
        Self {
            provisioner: (provisioner != NO_PROVISIONER).then(|| provisioner.into()),
            waits_for_consumer: class.text("/volumeBindingMode") == "WaitForFirstConsumer",
            is_default: DEFAULT_CLASS.iter().any(|mark| class.annotation(mark) == Some("true")),
            created: class.time("/metadata/creationTimestamp"),
            nodes: NodeChoice::of_topologies(class.items("/allowedTopologies")),
        }
    }

    /// Whether its volumes are Bulkhead's folders.
    pub fn is_local(&self) -> bool {
        self.provisioner.as_deref() == Some(local::DRIVER)
    }

    /// Checks that a volume can be made for the claim on `node`, as far as that can be known.
    pub fn check_provision(
        &self,
        claim: &Claim,
        node: &impl Candidate,
        has_store: bool,
    ) -> Result<(), &'static str> {
        match self.provisioner {
            None => Err("no free volume suits it"),
            Some(_) if !self.nodes.allows(node) => Err("outside its class's allowedTopologies"),
            Some(_) if self.is_local() => local::check(claim, has_store),
            Some(_) => Ok(()),
        }
    }
}
