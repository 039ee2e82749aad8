//! The objects that a pod names. This list decides what the pod's node may read.

use std::collections::BTreeSet;

use serde_json::Value;

use super::containers;
use crate::meta::Meta;

/// The kinds of object that a pod can use, all from its own namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Referent {
    /// A Secret: mounted, in the environment, or a credential for a registry or a volume.
    Secret,
    /// A ConfigMap: mounted, or in the environment.
    ConfigMap,
    /// A PersistentVolumeClaim: named, or made for an ephemeral volume.
    VolumeClaim,
}

/// One object that a pod uses.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    /// Its kind.
    pub to: Referent,
    /// Its name in the pod's namespace.
    pub name: String,
}

/// Where an item of some list can name an object.
type Places = &'static [(Referent, &'static str)];

const IN_VOLUME: Places = &[
    (Referent::Secret, "/secret/secretName"),
    (Referent::Secret, "/azureFile/secretName"),
    (Referent::Secret, "/cephfs/secretRef/name"),
    (Referent::Secret, "/cinder/secretRef/name"),
    (Referent::Secret, "/csi/nodePublishSecretRef/name"),
    (Referent::Secret, "/flexVolume/secretRef/name"),
    (Referent::Secret, "/iscsi/secretRef/name"),
    (Referent::Secret, "/rbd/secretRef/name"),
    (Referent::Secret, "/scaleIO/secretRef/name"),
    (Referent::Secret, "/storageos/secretRef/name"),
    (Referent::ConfigMap, "/configMap/name"),
    (Referent::VolumeClaim, "/persistentVolumeClaim/claimName"),
];
const IN_PROJECTION: Places =
    &[(Referent::Secret, "/secret/name"), (Referent::ConfigMap, "/configMap/name")];
const IN_ENV: Places = &[
    (Referent::Secret, "/valueFrom/secretKeyRef/name"),
    (Referent::ConfigMap, "/valueFrom/configMapKeyRef/name"),
];
const IN_ENV_FROM: Places =
    &[(Referent::Secret, "/secretRef/name"), (Referent::ConfigMap, "/configMapRef/name")];
const IN_PULL_SECRET: Places = &[(Referent::Secret, "/name")];

/// Every Secret, ConfigMap and claim that the pod uses, once each.
pub fn references(pod: &Value) -> BTreeSet<Reference> {
    let mut found = BTreeSet::new();
    let mut search = |items: &[Value], places: Places| {
        for item in items {
            let named = places.iter().map(|&(to, place)| (to, item.text(place)));
            let named = named.filter(|(_, name)| !name.is_empty());
            found.extend(named.map(|(to, name)| Reference { to, name: name.to_owned() }));
        }
    };

    let volumes = pod.items("/spec/volumes");
    search(pod.items("/spec/imagePullSecrets"), IN_PULL_SECRET);
    search(volumes, IN_VOLUME);
    for volume in volumes {
        search(volume.items("/projected/sources"), IN_PROJECTION);
    }
    for container in containers(pod) {
        search(container.items("/env"), IN_ENV);
        search(container.items("/envFrom"), IN_ENV_FROM);
    }
    let ephemeral = volumes.iter().filter(|volume| volume.has("/ephemeral"));
    let claims = ephemeral.filter_map(|volume| super::claim_of(pod.name(), volume));
    found.extend(claims.map(|name| Reference { to: Referent::VolumeClaim, name }));
    found
}
