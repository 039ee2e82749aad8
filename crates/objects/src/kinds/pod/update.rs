//! What may change in a pod once it exists. Very little may: what a pod refers to decides what its
//! node can read.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{annotations, validate_content};
use crate::edit::Edit;
use crate::meta::Meta;
use crate::pod;
use crate::validation::{Field, Seen};

const NODE_TERMS: &str =
    "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

/// An update of the pod itself.
pub(super) fn plain(pod: Field, old_pod: &Value) {
    annotations::validate_update(pod, old_pod);
    let (spec, old) = (pod.at("spec"), &old_pod["spec"]);
    if spec.value() == old || !has_same_containers(spec, old) {
        return;
    }
    let deadline = spec.at("activeDeadlineSeconds");
    if let Some(before) = old.integer("/activeDeadlineSeconds") {
        deadline.ensure(deadline.is_set() && deadline.integer() <= before, "can only be lowered");
    }
    only_gains_tolerations(spec.at("tolerations"), old.items("/tolerations"));
    let gates: Seen = old.items("/schedulingGates").iter().map(|gate| gate.text("/name")).collect();
    for gate in
        spec.at("schedulingGates").items().filter(|gate| !gates.contains(gate.at("name").text()))
    {
        gate.at("name").forbidden("scheduling gates can only be removed");
    }
    if !gates.is_empty() {
        only_narrows_nodes(spec, old);
    }

    let fixed_part = |spec: &Value| {
        let mut spec = spec.clone();
        for free in [
            "/containers/*/image",
            "/initContainers/*/image",
            "/activeDeadlineSeconds",
            "/tolerations",
            "/schedulingGates",
        ] {
            spec.remove(free);
        }
        if !gates.is_empty() {
            spec.remove("/nodeSelector");
            spec.fill("/affinity", serde_json::Map::new());
            spec.remove("/affinity/nodeAffinity");
        }
        spec
    };
    if fixed_part(spec.value()) != fixed_part(old) {
        // Clients know this fault by its opening words.
        spec.forbidden(
            "pod updates may not change fields other than images, activeDeadlineSeconds, \
             tolerations and scheduling gates; replace the pod instead",
        );
    }
}

fn has_same_containers(spec: Field, old: &Value) -> bool {
    let resized = ["containers", "initContainers"]
        .into_iter()
        .find(|list| spec.at(list).len() != old[list].items("").len());
    resized
        .inspect(|list| spec.at(list).forbidden("containers cannot be added or removed"))
        .is_none()
}

fn only_gains_tolerations(tolerations: Field, old: &[Value]) {
    fn identity(toleration: &Value) -> [&str; 4] {
        ["/key", "/operator", "/value", "/effect"].map(|field| toleration.text(field))
    }
    let kept: std::collections::BTreeSet<_> =
        tolerations.value().items("").iter().map(identity).collect();
    if !old.iter().all(|toleration| kept.contains(&identity(toleration))) {
        tolerations.forbidden("tolerations can be added, but only their tolerationSeconds changed");
    }
}

/// While a pod is gated, its choice of nodes may shrink.
fn only_narrows_nodes(spec: Field, old: &Value) {
    let selector = spec.at("nodeSelector");
    let keeps_all =
        old.entries("/nodeSelector").all(|(key, value)| selector.key(key).value() == value);
    selector.ensure(keeps_all, "can only gain labels");

    let old_terms = old.items(NODE_TERMS);
    let path = NODE_TERMS[1..].replace('/', ".");
    let terms = spec.at(&path);
    if !old_terms.is_empty() && terms.len() != old_terms.len() {
        return terms.invalid("terms cannot be added or removed");
    }
    for (term, old) in terms.items().zip(old_terms) {
        let extends = |list| term.value().items(list).starts_with(old.items(list));
        let was_empty = old.entries("").next().is_none();
        let narrows = if was_empty {
            term.value() == old
        } else {
            extends("/matchExpressions") && extends("/matchFields")
        };
        term.ensure(narrows, "can only gain requirements, at its end");
    }
}

/// An update through `ephemeralcontainers`.
pub(super) fn ephemeral_containers(pod: Field, old: &Value) {
    validate_content(pod);
    let containers = pod.at("spec.ephemeralContainers");
    let by_name: BTreeMap<_, _> =
        containers.items().map(|c| (c.at("name").text(), c.value())).collect();
    for before in old.items("/spec/ephemeralContainers") {
        let name = before.text("/name");
        if by_name.get(name) != Some(&before) {
            containers.forbidden(format_args!("{name:?} can be neither changed nor removed"));
        }
    }
}

/// An update through `resize`.
pub(super) fn resize(pod: Field, old_pod: &Value) {
    validate_content(pod);
    let (spec, old) = (pod.at("spec"), &old_pod["spec"]);
    if spec.has("resources") || old.has("/resources") {
        return spec.forbidden("a pod with resources of its own cannot be resized");
    }
    if old.text("/os/name") == "windows" {
        return spec.forbidden("a Windows pod cannot be resized");
    }
    let unsupported = |status: &Value| status.has("/state/running") && !status.has("/resources");
    if old_pod.items("/status/containerStatuses").iter().any(unsupported) {
        return spec.forbidden("the pod's node does not resize running containers");
    }
    let class = pod::qos_class(old_pod);
    spec.ensure(pod::qos_class(pod.value()) == class, format_args!("the pod must stay {class}"));
    if !has_same_containers(spec, old) {
        return;
    }
    for list in ["containers", "initContainers"] {
        for (container, before) in spec.at(list).items().zip(old[list].items("")) {
            if container.at("name").value() != &before["name"] {
                container.at("name").forbidden("containers cannot be renamed or reordered");
            } else if list == "containers" || pod::is_sidecar(before) {
                resize_container(spec, container.at("resources"), &before["resources"]);
            } else if container.value() != before {
                spec.forbidden("of the init containers, only sidecars can be resized");
            }
        }
    }
}

fn resize_container(spec: Field, resources: Field, old: &Value) {
    for side in ["requests", "limits"] {
        let list = resources.at(side);
        if ["cpu", "memory"].iter().any(|name| !list.has(name) && !old[side][name].is_null()) {
            list.forbidden("an amount can be changed, but not removed");
        }
    }
    let others = |resources: &'_ Value, side: &str| -> Vec<(String, Value)> {
        let others = resources[side]
            .entries("")
            .filter(|(name, _)| !matches!(name.as_str(), "cpu" | "memory"));
        others.map(|(name, amount)| (name.clone(), amount.clone())).collect()
    };
    let new = resources.value();
    if new["claims"] != old["claims"]
        || ["requests", "limits"].iter().any(|side| others(new, side) != others(old, side))
    {
        spec.forbidden("only cpu and memory can be resized");
    }
}
