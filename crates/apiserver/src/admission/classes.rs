//! What an object takes from the class that it names, or from the default class.

use objects::edit::Edit;
use objects::meta::Meta;
use objects::quantity::Quantity;
use objects::volumes::{CLASS_ANNOTATION, DEFAULT_CLASS};
use policy::Resource;
use serde_json::Value;

use super::refuse;
use crate::call::Call;
use crate::error::Result;

const PREEMPT: &str = "PreemptLowerPriority";

fn storage_classes() -> Resource {
    Resource::new("storage.k8s.io", "storageclasses")
}

fn priority_classes() -> Resource {
    Resource::new("scheduling.k8s.io", "priorityclasses")
}

fn all(call: &Call, classes: Resource) -> Result<impl Iterator<Item = Value>> {
    Ok(call.storage().look_up_all(classes)?.into_iter().map(|class| class.document))
}

fn named(call: &Call, pod: &Value, classes: Resource, name: &str) -> Result<Value> {
    let missing = format!("there is no {name:?} among the {}; create it first", classes.resource);
    Ok(call
        .storage()
        .look_up(classes.named(name))
        .ok_or_else(|| refuse(call, pod, missing))?
        .document)
}

/// Gives a pod's field the value that its class decides, unless the pod asks for another.
fn impose(call: &Call, pod: &mut Value, field: &str, value: Value) -> Result<()> {
    if pod.has(field) && *pod.at(field) != value {
        return Err(refuse(call, pod, format!("{field} comes from its class; leave it out")));
    }
    pod.set(field, value);
    Ok(())
}

pub(super) fn set_priority(call: &Call, pod: &mut Value) -> Result<()> {
    let class = match pod.text("/spec/priorityClassName") {
        "" => {
            let defaults =
                all(call, priority_classes())?.filter(|class| class.flag("/globalDefault"));
            defaults.min_by_key(|class| class.integer("/value")).unwrap_or_default()
        }
        name => named(call, pod, priority_classes(), name)?,
    };
    pod.set("/spec/priorityClassName", class.at("/metadata/name").clone());
    impose(call, pod, "/spec/priority", class.integer("/value").unwrap_or(0).into())?;
    impose(
        call,
        pod,
        "/spec/preemptionPolicy",
        class["preemptionPolicy"].as_str().unwrap_or(PREEMPT).into(),
    )
}

/// An update that leaves out what the class decided keeps it.
pub(super) fn keep_priority(pod: &mut Value, old: &Value) {
    for field in ["/spec/priority", "/spec/preemptionPolicy"] {
        if !pod.has(field) {
            pod.copy(field, old);
        }
    }
}

pub(super) fn check_default_priority(call: &Call, class: &Value) -> Result<()> {
    let is_rival = |other: &Value| {
        class.flag("/globalDefault") && other.flag("/globalDefault") && other.name() != class.name()
    };
    match all(call, priority_classes())?.find(is_rival) {
        Some(rival) => Err(refuse(
            call,
            class,
            format!("{:?} is the default already; unmark it first", rival.name()),
        )),
        None => Ok(()),
    }
}

pub(super) fn set_runtime(call: &Call, pod: &mut Value) -> Result<()> {
    let class = match pod.text("/spec/runtimeClassName") {
        "" => Value::Null,
        name => named(call, pod, Resource::new("node.k8s.io", "runtimeclasses"), name)?,
    };
    impose(call, pod, "/spec/overhead", class.at("/overhead/podFixed").clone())?;
    for (label, value) in class.entries("/scheduling/nodeSelector") {
        impose(
            call,
            pod,
            &format!("/spec/nodeSelector/{}", label.replace('/', "~1")),
            value.clone(),
        )?;
    }
    for toleration in class.items("/scheduling/tolerations") {
        if !pod.items("/spec/tolerations").contains(toleration) {
            pod.push("/spec/tolerations", toleration.clone());
        }
    }
    Ok(())
}

pub(super) fn set_storage(call: &Call, claim: &mut Value) -> Result<()> {
    if claim.annotation(CLASS_ANNOTATION).is_none() {
        set_default(call, claim, "/spec/storageClassName", storage_classes(), &DEFAULT_CLASS)?;
    }
    Ok(())
}

/// A claim grows only if its class says that its volumes can.
pub(super) fn check_growth(call: &Call, old: &Value, claim: &Value) -> Result<()> {
    let size =
        |claim: &Value| Quantity::from_value(claim.at("/spec/resources/requests/storage")).ok();
    if size(claim) <= size(old) {
        return Ok(());
    }
    let name = claim.annotation(CLASS_ANNOTATION).unwrap_or(claim.text("/spec/storageClassName"));
    let class = call.storage().look_up(storage_classes().named(name));
    if class.is_some_and(|class| class.document.flag("/allowVolumeExpansion")) {
        return Ok(());
    }
    Err(refuse(call, claim, "it can grow only if its StorageClass has allowVolumeExpansion"))
}

pub(super) fn set_ingress(call: &Call, ingress: &mut Value) -> Result<()> {
    let marks = ["ingressclass.kubernetes.io/is-default-class"];
    if ingress.annotation("kubernetes.io/ingress.class").is_none() {
        set_default(
            call,
            ingress,
            "/spec/ingressClassName",
            Resource::new("networking.k8s.io", "ingressclasses"),
            &marks,
        )?;
    }
    Ok(())
}

/// Among several classes that are marked as the default, the newest wins, and then the first by name.
fn set_default(
    call: &Call,
    object: &mut Value,
    field: &str,
    classes: Resource,
    marks: &[&str],
) -> Result<()> {
    if !object.has(field) {
        let defaults = all(call, classes)?
            .filter(|class| marks.iter().any(|mark| class.annotation(mark) == Some("true")));
        let newest = defaults
            .min_by_key(|class| std::cmp::Reverse(class.time("/metadata/creationTimestamp")));
        object.set(field, newest.as_ref().map(Meta::name));
    }
    Ok(())
}
