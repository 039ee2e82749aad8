//! What the server, and not the client, decides about a pod.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::annotations;
use super::defaults::each_container;
use crate::edit::Edit;
use crate::kind::Write;
use crate::meta::Meta;
use crate::table::format;
use crate::{node_scope, pod};

pub(super) fn pod(pod: &mut Value, write: Write) {
    prepare_template(pod);
    if let Some(old) = write.old {
        return node_scope::keep_mark(pod, old);
    }
    node_scope::mark(pod);
    pod.set("/status", json!({"phase": "Pending", "qosClass": pod::qos_class(pod)}));
    if pod.has("/spec/schedulingGates") {
        let gated = json!({
            "type": "PodScheduled",
            "status": "False",
            "reason": "SchedulingGated",
            "message": "The pod waits until its scheduling gates are removed",
            "lastProbeTime": null,
            "lastTransitionTime": format::timestamp(write.now),
        });
        pod.push("/status/conditions", gated);
    }
    resolve_label_keys(pod);
    annotations::copy_app_armor_to_fields(pod);
}

/// Drops the fields of features that 1.34 has switched off, from a pod or a template.
pub(in crate::kinds) fn prepare_template(template: &mut Value) {
    template.each("/spec", |spec| {
        spec.remove("/hostnameOverride");
        drop_image_volumes(spec);
        spec.remove("/containers/*/restartPolicy");
        spec.each("/initContainers/*", |container| {
            if !pod::is_sidecar(container) {
                container.remove("/restartPolicy");
            }
        });
        spec.remove("/volumes/*/projected/sources/*/clusterTrustBundle");
        spec.remove("/volumes/*/projected/sources/*/podCertificate");
        each_container(spec, |container| {
            container.remove("/restartPolicyRules");
            container.remove("/env/*/valueFrom/fileKeyRef");
            let had_signal = !container.extract("/lifecycle/stopSignal").is_null();
            if had_signal && container.entries("/lifecycle").next().is_none() {
                container.remove("/lifecycle");
            }
        });
    });
}

/// An image volume goes whole, and takes its mounts along.
fn drop_image_volumes(spec: &mut Value) {
    let images = spec.items("/volumes").iter().filter(|volume| volume.has("/image"));
    let images: BTreeSet<_> = images.map(|volume| volume.text("/name").to_owned()).collect();
    if !images.is_empty() {
        spec.retain("/volumes", |volume| !volume.has("/image"));
        each_container(spec, |container| {
            container.retain("/volumeMounts", |mount| !images.contains(mount.text("/name")));
        });
    }
}

/// Turns "the same value of this label as mine" into a plain requirement of the selector.
fn resolve_label_keys(pod: &mut Value) {
    if !pod.has("/spec/affinity") && !pod.has("/spec/topologySpreadConstraints") {
        return;
    }
    let labels = pod.at("/metadata/labels").clone();
    let mut resolve =
        |term: &mut Value| {
            let mut requirements = Vec::new();
            for (keys, operator) in [("/matchLabelKeys", "In"), ("/mismatchLabelKeys", "NotIn")] {
                let labelled = term.texts(keys).filter_map(|key| Some((key, labels.get(key)?)));
                requirements.extend(labelled.map(
                    |(key, value)| json!({"key": key, "operator": operator, "values": [value]}),
                ));
            }
            term.each("/labelSelector", |selector| {
                requirements.drain(..).for_each(|found| selector.push("/matchExpressions", found));
            });
        };
    pod.each("/spec/topologySpreadConstraints/*", &mut resolve);
    for affinity in ["/spec/affinity/podAffinity", "/spec/affinity/podAntiAffinity"] {
        pod.each(affinity, |terms| {
            terms.each("/requiredDuringSchedulingIgnoredDuringExecution/*", &mut resolve);
            terms.each(
                "/preferredDuringSchedulingIgnoredDuringExecution/*/podAffinityTerm",
                &mut resolve,
            );
        });
    }
}

pub(super) fn status(pod: &mut Value, old: &Value, _: Timestamp) {
    node_scope::keep_mark(pod, old);
    pod.copy("/metadata/ownerReferences", old);
    pod.copy("/metadata/deletionTimestamp", old);
    // Writers that predate these fields leave them out.
    for kept in ["/status/qosClass", "/status/observedGeneration"] {
        if !pod.has(kept) {
            pod.copy(kept, old);
        }
    }
    let old_conditions = old.conditions();
    pod.each("/status/conditions/*", |condition| {
        if let Some(before) = old_conditions.get(condition.text("/type"))
            && !condition.has("/observedGeneration")
        {
            condition.copy("/observedGeneration", before);
        }
    });
    pod.remove("/status/extendedResourceClaimStatus");
    for list in super::status::LISTS.map(|(list, _)| list) {
        if let Some(statuses) = pod.make("/status").get_mut(list) {
            statuses.remove("/*/allocatedResourcesStatus");
        }
    }
}

/// Makes `pod` the old pod again, but for the record of this write, and returns the spec it had.
fn revert(pod: &mut Value, old: &Value) -> Value {
    prepare_template(pod);
    let mut sent = std::mem::replace(pod, old.clone());
    for record in ["/apiVersion", "/kind", "/metadata/resourceVersion", "/metadata/managedFields"] {
        pod.set(record, sent.extract(record));
    }
    sent.extract("/spec")
}

pub(super) fn ephemeral_containers(pod: &mut Value, old: &Value, _: Timestamp) {
    let mut sent = revert(pod, old);
    pod.set("/spec/ephemeralContainers", sent.extract("/ephemeralContainers"));
}

pub(super) fn resize(pod: &mut Value, old: &Value, _: Timestamp) {
    let mut sent = revert(pod, old);
    pod.make("/spec").copy("/resources", &sent);
    for list in ["/containers", "/initContainers"] {
        let spec = pod.make("/spec");
        if sent.items(list).len() != spec.items(list).len() {
            // Validation refuses it, with the reason.
            spec.set(list, sent.extract(list));
            continue;
        }
        let mut resized = sent.items(list).iter();
        spec.each(&format!("{list}/*"), |container| {
            let resized = resized.next().unwrap_or(&Value::Null);
            ["/name", "/resources", "/resizePolicy"]
                .iter()
                .for_each(|f| container.copy(f, resized));
        });
    }
}
