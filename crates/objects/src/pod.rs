//! What a pod document says: its containers, the objects that it uses, the resources that it asks for.

mod references;
mod resources;

pub use references::{Reference, Referent, references};
pub use resources::{Resources, amounts, limits, qos_class, requests};
pub(crate) use resources::{peak, without_overhead};
use serde_json::Value;

use crate::meta::Meta;

/// The lists of containers in a pod's spec, in the order in which they start.
pub const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// Every container of the pod: init, ordinary and ephemeral.
pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    CONTAINER_LISTS.into_iter().flat_map(|list| pod["spec"][list].items(""))
}

/// Whether the pod has ended for good, so that none of its containers will run again.
pub fn is_finished(pod: &Value) -> bool {
    matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
}

/// Whether an init container keeps running beside the ordinary ones.
pub fn is_sidecar(init_container: &Value) -> bool {
    init_container.text("/restartPolicy") == "Always"
}

/// The name of the claim behind one of a pod's volumes, if it has one.
pub fn claim_of(pod_name: &str, volume: &Value) -> Option<String> {
    match volume.at("/persistentVolumeClaim/claimName").as_str() {
        Some(name) => Some(name.to_owned()),
        None => volume.has("/ephemeral").then(|| format!("{pod_name}-{}", volume.text("/name"))),
    }
}
