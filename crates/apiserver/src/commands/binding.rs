//! Puts a pod on a node.

use jiff::Timestamp;
use objects::edit::Edit;
use objects::meta::Meta;
use policy::Resource;
use serde_json::{Value, json};

use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::verbs::in_seconds;

pub(super) async fn bind(call: &Call, binding: &Value) -> Result<()> {
    // The old `bindings` resource is another way to say `pods/binding`, and takes that right too.
    let name =
        Some(binding.name()).filter(|name| !name.is_empty()).unwrap_or(&call.access.target().name);
    let target = Resource::new("", "pods/binding").within(call.access.namespace()).named(name);
    let access = call.redecide("create", target).await?;
    loop {
        let current = access.existing()?;
        if let Some(obstacle) = obstacle(&current.document, binding) {
            return Err(ApiError::conflict(access.target(), obstacle));
        }
        let bound = bound(&current.document, binding);
        let approved = access.approve(Some(&current), Some(&bound))?;
        ApiError::unless_valid(access.served(), &bound, Some(&bound), None)?;
        if call.options.dry_run || approved.commit().await?.is_some() {
            return Ok(());
        }
    }
}

fn obstacle(pod: &Value, binding: &Value) -> Option<String> {
    let is_stale = |field| !["", pod.text(field)].contains(&binding.text(field));
    Some(match pod.text("/spec/nodeName") {
        _ if is_stale("/metadata/uid") || is_stale("/metadata/resourceVersion") => {
            "it is not the pod that the binding was made for".to_owned()
        }
        _ if pod.is_terminating() => "it is being deleted".to_owned(),
        "" if pod.items("/spec/schedulingGates").is_empty() => return None,
        "" => "it still has scheduling gates".to_owned(),
        node => format!("it is already assigned to node {node:?}"),
    })
}

fn bound(unbound: &Value, binding: &Value) -> Value {
    let mut pod = unbound.clone();
    pod.set("/spec/nodeName", binding.text("/target/name"));
    for (key, value) in binding.entries("/metadata/annotations") {
        pod.make("/metadata/annotations")[key] = value.clone();
    }
    objects::node_scope::keep_mark(&mut pod, unbound);
    let now = in_seconds(Timestamp::now());
    let scheduled = json!({"type": "PodScheduled", "status": "True", "lastProbeTime": null, "lastTransitionTime": now});
    set_condition(&mut pod, scheduled);
    pod
}

/// Replaces the condition of the same type, or adds this one.
pub(crate) fn set_condition(object: &mut Value, condition: Value) {
    match object.items("/status/conditions").iter().position(|own| own["type"] == condition["type"])
    {
        Some(index) => object["status"]["conditions"][index] = condition,
        None => object.push("/status/conditions", condition),
    }
}
