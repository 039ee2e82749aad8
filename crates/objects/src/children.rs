//! What each workload makes from its template.
//!
//! The controllers build their children here, and the server builds them again in [`check`], so
//! that a controller's stolen token can create nothing that a template does not describe.

mod check;
pub mod daemon_set;
pub mod job;
pub mod revision;
pub mod stateful_set;

use serde_json::{Value, json};

pub use self::check::check;
use crate::edit::Edit;
use crate::meta::Meta;

/// The label that tells a Deployment's ReplicaSets, and their pods, apart.
pub const TEMPLATE_HASH: &str = "pod-template-hash";

const LONGEST_NAME: usize = 253;
/// No vowels, so that a hash spells no word.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

/// The owner reference that makes an object the controller of another.
pub fn reference(api_version: &str, kind: &str, name: &str, uid: &str) -> Value {
    json!({
        "apiVersion": api_version,
        "kind": kind,
        "name": name,
        "uid": uid,
        "controller": true,
        "blockOwnerDeletion": true,
    })
}

/// A pod of a ReplicaSet or a ReplicationController.
pub fn replica(owner: &Value) -> Value {
    pod(owner, owner.at("/spec/template"))
}

/// The claims that a pod's ephemeral volumes describe.
pub fn ephemeral_claims(pod: &Value) -> impl Iterator<Item = Value> {
    pod.items("/spec/volumes").iter().filter_map(|volume| {
        let template = volume.get("ephemeral")?.get("volumeClaimTemplate")?;
        let metadata = json!({
            "namespace": pod.namespace(),
            "name": crate::pod::claim_of(pod.name(), volume)?,
            "ownerReferences": [reference("v1", "Pod", pod.name(), pod.uid())],
        });
        let mut claim =
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata});
        for field in ["/metadata/labels", "/metadata/annotations", "/spec"] {
            claim.copy(field, template);
        }
        Some(claim)
    })
}

/// The ReplicaSet for a Deployment's current template.
pub fn replica_set(deployment: &Value, replicas: i64, annotations: Value) -> Value {
    let hash = template_hash(deployment);
    let mut set = child("apps/v1", "ReplicaSet", deployment);
    set.set("/metadata/name", hashed_name(deployment, &hash));
    set.set("/metadata/annotations", annotations);
    set.set("/spec/replicas", replicas);
    for field in ["/spec/minReadySeconds", "/spec/selector", "/spec/template"] {
        set.copy(field, deployment);
    }
    set.make("/spec/selector/matchLabels")[TEMPLATE_HASH] = hash.as_str().into();
    set_label(set.make("/spec/template"), TEMPLATE_HASH, hash);
    set.set("/metadata/labels", set.at("/spec/template/metadata/labels").clone());
    set
}

/// An object with nothing but its kind, its namespace and its owner.
fn child(api_version: &str, kind: &str, owner: &Value) -> Value {
    let metadata =
        json!({"namespace": owner.namespace(), "ownerReferences": [reference_to(owner)]});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

fn reference_to(owner: &Value) -> Value {
    reference(owner.text("/apiVersion"), owner.text("/kind"), owner.name(), owner.uid())
}

fn pod(owner: &Value, template: &Value) -> Value {
    let mut pod = child("v1", "Pod", owner);
    pod.set("/metadata/generateName", format!("{}-", stem(owner.name(), LONGEST_NAME - 1)));
    for field in ["/metadata/labels", "/metadata/annotations", "/metadata/finalizers", "/spec"] {
        pod.copy(field, template);
    }
    pod
}

fn set_label(object: &mut Value, key: &str, value: impl Into<Value>) {
    object.make("/metadata/labels")[key] = value.into();
}

fn set_annotation(object: &mut Value, key: &str, value: impl Into<Value>) {
    object.make("/metadata/annotations")[key] = value.into();
}

/// As much of a name as fits, such that a dash may follow.
fn stem(name: &str, room: usize) -> &str {
    name[..name.floor_char_boundary(room)].trim_end_matches('.')
}

fn hashed_name(owner: &Value, hash: &str) -> String {
    format!("{}-{hash}", stem(owner.name(), LONGEST_NAME - 1 - hash.len()))
}

/// Nine characters that depend on the template, and on how often its name was found taken.
/// They only name things: whether two templates are the same is never judged by it.
fn template_hash(owner: &Value) -> String {
    let collisions = owner.integer("/status/collisionCount").unwrap_or(0);
    let text = format!("{}{collisions}", owner.at("/spec/template"));
    // FNV-1a, which no release of the standard library can change.
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let (hash, base) = (text.bytes().fold(0xcbf2_9ce4_8422_2325, step), ALPHABET.len() as u64);
    (0..9).map(|place| char::from(ALPHABET[(hash / base.pow(place) % base) as usize])).collect()
}
