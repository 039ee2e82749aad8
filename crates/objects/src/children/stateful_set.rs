//! A StatefulSet's pods, and their claims.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::{Value, json};

use super::{reference_to, revision, set_annotation, set_label};
use crate::edit::Edit;
use crate::meta::Meta;

/// Names the set that made a claim. Most claims outlive their set, and so have no owner.
pub(super) const MADE_BY: &str = "bulkhead.dev/stateful-set";

/// The ordinals that should have a pod.
pub fn ordinals(set: &Value) -> Range<i64> {
    let start = set.integer("/spec/ordinals/start").unwrap_or(0);
    start..start + set.integer("/spec/replicas").unwrap_or(1)
}

/// The ordinal in a name of the form `stem-ordinal`.
pub fn ordinal(stem: &str, name: &str) -> Option<i64> {
    let digits = name.strip_prefix(stem)?.strip_prefix('-')?;
    digits.parse::<u32>().ok().filter(|ordinal| ordinal.to_string() == digits).map(i64::from)
}

/// The name of the claim that a pod gets from one of the set's claim templates.
pub fn claim_name(template: &str, set: &str, ordinal: i64) -> String {
    format!("{template}-{set}-{ordinal}")
}

/// The pod of one ordinal, from the template of the revision that has this name.
pub fn pod(set: &Value, ordinal: i64, revision_name: &str, template: &Value) -> Value {
    let mut pod = super::pod(set, template);
    let name = format!("{}-{ordinal}", set.name());
    set_label(&mut pod, revision::LABEL, revision_name);
    set_label(&mut pod, "statefulset.kubernetes.io/pod-name", &*name);
    set_label(&mut pod, "apps.kubernetes.io/pod-index", ordinal.to_string());
    pod.set("/spec/hostname", &*name);
    pod.set("/spec/subdomain", set.at("/spec/serviceName").clone());
    pod.set("/metadata/name", name);

    let claims = set.items("/spec/volumeClaimTemplates");
    let claimed = claims.iter().map(|claim| {
        let source = json!({"claimName": claim_name(claim.name(), set.name(), ordinal)});
        json!({"name": claim.name(), "persistentVolumeClaim": source})
    });
    let replaced: HashSet<_> = claims.iter().map(Meta::name).collect();
    let others = template.items("/spec/volumes").iter();
    let others = others.filter(|volume| !replaced.contains(volume.text("/name")));
    pod.set("/spec/volumes", Vec::from_iter(claimed.chain(others.cloned())));
    pod
}

/// The claims of one ordinal.
pub fn claims(set: &Value, ordinal: i64) -> impl Iterator<Item = Value> {
    set.items("/spec/volumeClaimTemplates").iter().map(move |template| {
        let name = claim_name(template.name(), set.name(), ordinal);
        let metadata = json!({"namespace": set.namespace(), "name": name});
        let mut claim =
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata});
        for field in ["/metadata/labels", "/metadata/annotations", "/metadata/finalizers", "/spec"]
        {
            claim.copy(field, template);
        }
        for (key, value) in set.entries("/spec/selector/matchLabels") {
            set_label(&mut claim, key, value.clone());
        }
        set_annotation(&mut claim, MADE_BY, set.name());
        if set.text("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted") == "Delete" {
            claim.push("/metadata/ownerReferences", reference_to(set));
        }
        claim
    })
}
