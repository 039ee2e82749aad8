//! What is valid in a pod or a template, but probably not meant.

use serde_json::Value;

use crate::meta::Meta;
use crate::pod::CONTAINER_LISTS;
use crate::quantity::Quantity;
use crate::validation::Seen;

/// Node labels that have a successor.
const RENAMED_LABELS: [(&str, &str); 5] = [
    ("beta.kubernetes.io/arch", "kubernetes.io/arch"),
    ("beta.kubernetes.io/os", "kubernetes.io/os"),
    ("beta.kubernetes.io/instance-type", "node.kubernetes.io/instance-type"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
];

/// `path` leads to the template and ends in a dot; for a pod it is empty.
pub(in crate::kinds) fn template_warnings(template: &Value, path: &str, found: &mut Vec<String>) {
    let spec = &template["spec"];
    for (label, successor) in
        RENAMED_LABELS.iter().filter(|(label, _)| !spec["nodeSelector"][label].is_null())
    {
        found.push(format!(
            "{path}spec.nodeSelector[{label}]: this label is deprecated; use {successor}"
        ));
    }
    for (index, constraint) in spec.items("/topologySpreadConstraints").iter().enumerate() {
        if !constraint.has("/labelSelector") {
            found.push(format!(
                "{path}spec.topologySpreadConstraints[{index}]: without a labelSelector it counts no pod"
            ));
        }
    }
    for list in CONTAINER_LISTS {
        for (index, container) in spec[list].items("").iter().enumerate() {
            of_container(container, |warning| {
                found.push(format!("{path}spec.{list}[{index}].{warning}"))
            });
        }
    }
}

fn of_container(container: &Value, mut warn: impl FnMut(String)) {
    for side in ["limits", "requests"] {
        for name in ["memory", "ephemeral-storage"] {
            if let Ok(bytes) = Quantity::from_value(&container["resources"][side][name])
                && !bytes.is_whole()
            {
                warn(format!(
                    "resources.{side}[{name}]: {bytes} is a fraction of a byte; did you mean M or Mi?"
                ));
            }
        }
    }
    let mut seen = Seen::new();
    for (index, variable) in container.items("/env").iter().enumerate() {
        let name = variable.text("/name");
        if !seen.insert(name) && !variable.text("/value").contains(&format!("$({name})")) {
            warn(format!("env[{index}]: hides the earlier value of {name:?}"));
        }
    }
}
