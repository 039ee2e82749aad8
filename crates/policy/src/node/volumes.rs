//! Links a PersistentVolume, and the Secrets that it takes to mount it, to the claim that has it.

use std::collections::{HashMap, HashSet};

use objects::meta::Meta;
use serde_json::Value;

use crate::Narrowed;

/// A CSI volume's other references are for its controller, and so reach no node.
const SECRET_REFERENCES: [&str; 10] = [
    "/csi/nodeExpandSecretRef",
    "/csi/nodePublishSecretRef",
    "/csi/nodeStageSecretRef",
    "/cephfs/secretRef",
    "/cinder/secretRef",
    "/flexVolume/secretRef",
    "/iscsi/secretRef",
    "/rbd/secretRef",
    "/scaleIO/secretRef",
    "/storageos/secretRef",
];

/// A namespace and a name.
type Path = (String, String);

/// The volumes that are bound to a claim.
#[derive(Debug, Default)]
pub(crate) struct Volumes {
    by_name: HashMap<String, Volume>,
    /// The volumes that need a Secret of this name, in any namespace.
    by_secret: HashMap<String, HashSet<String>>,
}

#[derive(Debug, PartialEq)]
struct Volume {
    claim: Path,
    secrets: Vec<Path>,
}

impl Volume {
    fn read(volume: &Value) -> Option<Self> {
        let (spec, claim) = (&volume["spec"], volume["spec"].get("claimRef")?);
        let path = |namespace: &str, name: &str| {
            let namespace = if namespace.is_empty() { claim.text("/namespace") } else { namespace };
            (!name.is_empty()).then(|| (namespace.to_owned(), name.to_owned()))
        };
        let referenced = SECRET_REFERENCES
            .map(|place| path(spec.at(place).text("/namespace"), spec.at(place).text("/name")));
        let azure =
            path(spec.text("/azureFile/secretNamespace"), spec.text("/azureFile/secretName"));
        let secrets = referenced.into_iter().chain([azure]).flatten().collect();
        Some(Self { claim: path("", claim.text("/name"))?, secrets })
    }
}

impl Volumes {
    pub(super) fn set(&mut self, name: &str, object: Option<&Value>) -> Narrowed {
        let new = object.and_then(Volume::read);
        if self.by_name.get(name) == new.as_ref() {
            return Narrowed::Nobody;
        }
        let old = self.by_name.remove(name);
        for (_, secret) in old.iter().flat_map(|old| &old.secrets) {
            if let Some(users) = self.by_secret.get_mut(secret) {
                users.remove(name);
                if users.is_empty() {
                    self.by_secret.remove(secret);
                }
            }
        }
        if let Some(new) = new {
            for (_, secret) in &new.secrets {
                self.by_secret.entry(secret.clone()).or_default().insert(name.to_owned());
            }
            self.by_name.insert(name.to_owned(), new);
        }
        // A volume itself is only ever read by name, so no stream but a Secret's depends on it.
        if old.is_some_and(|old| !old.secrets.is_empty()) {
            Narrowed::Anyone
        } else {
            Narrowed::Nobody
        }
    }

    pub(crate) fn claim_of(&self, volume: &str) -> Option<&Path> {
        Some(&self.by_name.get(volume)?.claim)
    }

    /// The claims whose volumes need this Secret.
    pub(super) fn claims_needing(
        &self,
        namespace: &str,
        name: &str,
    ) -> impl Iterator<Item = &Path> {
        let users = self.by_secret.get(name).into_iter().flatten();
        let is_it = move |secret: &Path| secret.0 == namespace && secret.1 == name;
        let volumes = users.filter_map(|volume| self.by_name.get(volume));
        volumes.filter(move |volume| volume.secrets.iter().any(is_it)).map(|volume| &volume.claim)
    }
}
