//! The downward API: facts about a pod, as text for its own containers.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ResourceFieldSelector;

use super::resources;
use crate::pod::Facts;

/// The value of a `fieldRef`.
pub fn field(Facts { pod, machine, address, .. }: &Facts, path: &str) -> Result<String, String> {
    let unknown = || format!("the field {path:?} is not one that a pod can ask for");
    let map = |name| match name {
        "metadata.labels" => Ok(pod.metadata.labels.as_ref()),
        "metadata.annotations" => Ok(pod.metadata.annotations.as_ref()),
        _ => Err(unknown()),
    };
    if let Some((name, key)) = path.strip_suffix("']").and_then(|open| open.split_once("['")) {
        return Ok(map(name)?.and_then(|map| map.get(key)).cloned().unwrap_or_default());
    }
    Ok(match path {
        "metadata.name" => pod.name().to_owned(),
        "metadata.namespace" => pod.namespace().to_owned(),
        "metadata.uid" => pod.uid().to_owned(),
        "spec.nodeName" => machine.name.clone(),
        "spec.serviceAccountName" => pod.service_account().to_owned(),
        "status.hostIP" | "status.hostIPs" => machine.address.to_string(),
        "status.podIP" | "status.podIPs" => {
            pod.address(machine, *address).map(|address| address.to_string()).unwrap_or_default()
        }
        whole_map => map(whole_map)?.map(lines).unwrap_or_default(),
    })
}

/// The value of a `resourceFieldRef`, rounded up. An unset limit is all that is allocatable.
pub fn resource(
    Facts { pod, machine, .. }: &Facts,
    selector: &ResourceFieldSelector,
    own_container: &str,
) -> Result<String, String> {
    let name = selector.container_name.as_deref().filter(|name| !name.is_empty());
    let name = name.unwrap_or(own_container);
    let container = pod.container(name).ok_or(format!("the pod has no container {name:?}"))?;
    let unknown =
        || format!("the resource {:?} is not one that a pod can ask for", selector.resource);
    let millis = match selector.resource.split_once('.').ok_or_else(unknown)? {
        ("requests", resource) => resources::request(container, resource)?.unwrap_or(0),
        ("limits", resource) => {
            let of_node = machine.allocatable.units(resource);
            resources::limit(container, resource)?.unwrap_or(of_node.saturating_mul(1000))
        }
        _ => return Err(unknown()),
    };
    let divisor = selector.divisor.as_ref().map(resources::millis).transpose()?;
    Ok(millis.div_ceil(divisor.filter(|&divisor| divisor > 0).unwrap_or(1000)).to_string())
}

/// One `key="value"` a line.
fn lines(map: &BTreeMap<String, String>) -> String {
    let lines: Vec<_> = map.iter().map(|(key, value)| format!("{key}={}", quoted(value))).collect();
    lines.join("\n")
}

/// Quotes as Go does, since that is what readers of these files undo.
fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(character.escape_default()),
            _ if character.is_ascii_control() => quoted += &format!("\\x{:02x}", character as u32),
            _ if character.is_control() => quoted += &format!("\\u{:04x}", character as u32),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}
