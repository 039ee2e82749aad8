//! The rules for what a node reports about a pod.

use std::collections::BTreeMap;

use serde_json::Value;

use super::annotations;
use crate::kinds::addresses;
use crate::meta::Meta;
use crate::names;
use crate::pod::is_sidecar;
use crate::validation::{Field, Seen};

/// The lists of container statuses, and the list of the spec that each reports on.
pub(super) const LISTS: [(&str, &str); 3] = [
    ("containerStatuses", "containers"),
    ("initContainerStatuses", "initContainers"),
    ("ephemeralContainerStatuses", "ephemeralContainers"),
];

pub(super) fn validate(pod: Field, old: &Value) {
    annotations::validate_update(pod, old);
    let status = pod.at("status");
    status.at("observedGeneration").at_least(0);
    status.at("qosClass").unchanged(old.at("/status/qosClass"));
    status.at("nominatedNodeName").syntax(names::dns_subdomain);
    for condition in status.at("conditions").items() {
        // The API reports this one with a capital.
        condition.at("Type").syntax_of(condition.at("type").text(), names::qualified_name);
        condition.at("observedGeneration").at_least(0);
    }
    for list in [status.at("podIPs"), status.at("hostIPs")] {
        list.items().for_each(|item| item.syntax_of(item.at("ip").text(), names::ip_address));
        addresses::one_of_each_family(list);
    }
    status.at("hostIPs").item(0).at("ip").then(|first| {
        first.ensure(first.value() == status.at("hostIP").value(), "must equal hostIP");
    });
    for (statuses, containers) in LISTS {
        stay_terminated(status.at(statuses), old, statuses, containers);
    }
    resource_claims(status.at("resourceClaimStatuses"), old);
}

/// A container that ended, and that its pod's policy does not restart, cannot come back.
fn stay_terminated(statuses: Field, old: &Value, list: &str, containers: &str) {
    let policy =
        if containers == "ephemeralContainers" { "Never" } else { old.text("/spec/restartPolicy") };
    if policy == "Always" {
        return;
    }
    let sidecars =
        old["spec"][containers].items("").iter().filter(|container| is_sidecar(container));
    let sidecars: Seen = sidecars.map(|container| container.text("/name")).collect();
    let before = old["status"][list].items("").iter();
    let exits: BTreeMap<_, _> = before
        .filter_map(|s| Some((s.text("/name"), s.integer("/state/terminated/exitCode")?)))
        .collect();
    for status in statuses.items().filter(|status| !status.has("state.terminated")) {
        let name = status.at("name").text();
        let is_over = exits.get(name).is_some_and(|&code| code == 0 || policy == "Never");
        if is_over && !sidecars.contains(name) {
            status
                .at("state")
                .forbidden("the container has ended, and its restart policy ends it for good");
        }
    }
}

fn resource_claims(statuses: Field, pod: &Value) {
    let claims: Seen =
        pod.items("/spec/resourceClaims").iter().map(|claim| claim.text("/name")).collect();
    let mut seen = Seen::new();
    for status in statuses.items() {
        let name = status.at("name").unique(&mut seen);
        name.ensure(claims.contains(name.text()), "must be one of spec.resourceClaims");
        name.holding(status.at("resourceClaimName").value()).syntax(names::dns_subdomain);
    }
}
