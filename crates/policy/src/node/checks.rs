//! The conditions on a node's writes that depend on which pods it has.

use std::cell::LazyCell;

use objects::meta::Meta;
use objects::pod::{Referent, references};
use serde_json::Value;

use super::Pods;
use crate::{Objects, Request};

pub(crate) fn check_event(
    pods: &Pods,
    node: &str,
    request: &Request,
    event: &Value,
) -> Result<(), String> {
    let sources = ["/source/host", "/reportingInstance"].map(|field| event.text(field));
    // An Event with no host is a controller's.
    if !sources.contains(&node) || sources.iter().any(|source| !["", node].contains(source)) {
        return Err("it names another source".to_owned());
    }
    let namespace = &request.resource().ok_or("the request names no event")?.namespace;
    let about = &event["involvedObject"];
    let (name, uid) = (about.text("/name"), about.text("/uid"));
    let is_own = match about.text("/kind") {
        "Node" => name == node && about.text("/namespace").is_empty(),
        "Pod" if about.text("/namespace") == namespace => {
            pods.on_node(node, namespace, name).is_some_and(|pod| uid.is_empty() || pod.uid == uid)
        }
        _ => false,
    };
    if is_own { Ok(()) } else { Err("it is about something else".to_owned()) }
}

pub(crate) fn check_token(
    pods: &Pods,
    objects: &dyn Objects,
    node: &str,
    request: &Request,
    token_request: &Value,
) -> Result<(), String> {
    let account = request.resource().ok_or("the request names no account")?;
    let bound = &token_request["spec"]["boundObjectRef"];
    let pod = pods
        .on_node(node, &account.namespace, bound.text("/name"))
        .filter(|pod| {
            bound.text("/kind") == "Pod"
                && pod.uid == bound.text("/uid")
                && pod.runs_as(&account.name)
        })
        .ok_or("spec.boundObjectRef does not give the name and uid of such a pod")?;

    // No audience, in the request as in the pod, means the API server's own.
    let asked = token_request.items("/spec/audiences");
    let mut audiences = asked
        .iter()
        .map(|audience| audience.as_str().unwrap_or_default())
        .chain(asked.is_empty().then_some(""));
    let of_drivers =
        LazyCell::new(|| driver_audiences(objects, &account.namespace, bound.text("/name")));
    let is_declared = |asked: &&str| {
        pod.audiences.iter().any(|own| own == asked) || of_drivers.iter().any(|own| own == asked)
    };
    match audiences.find(|asked| !is_declared(asked)) {
        Some(audience) => Err(format!("the pod declares none for audience {audience:?}")),
        None => Ok(()),
    }
}

/// The audiences of the tokens that the CSI drivers of a pod's volumes ask to be given.
fn driver_audiences(objects: &dyn Objects, namespace: &str, pod: &str) -> Vec<String> {
    let pod = objects.get("", "pods", namespace, pod).unwrap_or_default();
    let claims = references(&pod).into_iter().filter(|used| used.to == Referent::VolumeClaim);
    let claimed = claims.filter_map(|claim| {
        let claim = objects.get("", "persistentvolumeclaims", namespace, &claim.name)?;
        let volume = objects.get("", "persistentvolumes", "", claim.text("/spec/volumeName"))?;
        // A claim may name any volume. It has only the one that names it too.
        let holder = ["/namespace", "/name"].map(|field| volume.at("/spec/claimRef").text(field));
        (holder == [namespace, claim.name()]).then(|| volume["spec"].clone())
    });
    let sources = pod.items("/spec/volumes").iter().cloned().chain(claimed);
    let drivers = sources.filter_map(|source| {
        objects.get("storage.k8s.io", "csidrivers", "", source.text("/csi/driver"))
    });
    let asked = drivers.flat_map(|driver| driver.items("/spec/tokenRequests").to_vec());
    asked.map(|token| token.text("/audience").to_owned()).collect()
}
