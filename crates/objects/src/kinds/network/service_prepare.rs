//! What the server decides about a Service, short of allocating. The cluster has IPv4 alone.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::service::{
    has_cluster_address, has_health_check, has_node_ports, is_balanced, is_external, is_headless,
};
use crate::edit::Edit;
use crate::kind::Write;
use crate::meta::Meta;

pub(super) fn prepare(service: &mut Value, write: Write) {
    let old = write.old.map_or(&Value::Null, |old| &old["spec"]);
    service.each("/spec", |spec| {
        if !old.is_null() {
            keep_allocated(spec, old);
        }
        agree_on_address(spec, old);
        if !old.is_null() {
            drop_what_the_old_type_needed(spec, old);
        }
        if has_cluster_address(spec) {
            choose_families(spec, old);
        } else {
            spec.remove("/internalTrafficPolicy");
        }
    });
    if !is_balanced(&service["spec"]) {
        service.set("/status/loadBalancer", json!({}));
    }
}

fn node_ports(spec: &Value) -> BTreeSet<i64> {
    spec.items("/ports").iter().filter_map(|port| port.integer("/nodePort")).collect()
}

/// A manifest that is applied again does not know what was allocated for it.
fn keep_allocated(spec: &mut Value, old: &Value) {
    let both = |needs: fn(&Value) -> bool| needs(spec) && needs(old);
    let (address, health_check) = (both(has_cluster_address), both(has_health_check));
    let allocates_ports =
        both(|spec| has_node_ports(spec) && spec["allocateLoadBalancerNodePorts"] != false);
    for (field, needed) in
        [("/clusterIP", address), ("/clusterIPs", address), ("/healthCheckNodePort", health_check)]
    {
        if needed && !spec.has(field) {
            spec.copy(field, old);
        }
    }
    if allocates_ports {
        let taken = node_ports(spec);
        let by_name = old
            .items("/ports")
            .iter()
            .filter_map(|port| Some((port.text("/name"), port.integer("/nodePort")?)));
        let by_name: BTreeMap<_, _> =
            by_name.filter(|(_, number)| !taken.contains(number)).collect();
        spec.each("/ports/*", |port| {
            if let Some(&number) = by_name.get(port.text("/name")) {
                port.fill("/nodePort", number);
            }
        });
    }
}

/// A client that knows only `clusterIP` leaves `clusterIPs` out, or sends it back unchanged.
fn agree_on_address(spec: &mut Value, old: &Value) {
    if spec["clusterIPs"] == old["clusterIPs"] && spec["clusterIP"] != old["clusterIP"] {
        spec.remove("/clusterIPs");
    }
    if spec.has("/clusterIP") && !spec.has("/clusterIPs") {
        spec.set("/clusterIPs", json!([spec["clusterIP"]]));
    }
}

/// When the type changes, fields that only the old type has go, unless this write changes them.
fn drop_what_the_old_type_needed(spec: &mut Value, old: &Value) {
    type Need = (fn(&Value) -> bool, &'static [&'static str]);
    const NEEDS: [Need; 4] = [
        (
            has_cluster_address,
            &[
                "/clusterIP",
                "/clusterIPs",
                "/ipFamilies",
                "/ipFamilyPolicy",
                "/internalTrafficPolicy",
            ],
        ),
        (has_health_check, &["/healthCheckNodePort"]),
        (is_balanced, &["/allocateLoadBalancerNodePorts", "/loadBalancerClass"]),
        (is_external, &["/externalTrafficPolicy"]),
    ];
    for (needs, fields) in NEEDS {
        for field in fields {
            if needs(old) && !needs(spec) && spec.at(field) == old.at(field) {
                spec.remove(field);
            }
        }
    }
    if has_node_ports(old) && !has_node_ports(spec) && node_ports(spec).is_subset(&node_ports(old))
    {
        spec.remove("/ports/*/nodePort");
    }
}

/// Whether the Service is only a name for endpoints that someone else lists, in any family.
pub(super) fn is_unbound_to_families(spec: &Value) -> bool {
    is_headless(spec) && !spec.has("/selector")
}

fn choose_families(spec: &mut Value, old: &Value) {
    let is_unbound = is_unbound_to_families(spec);
    let usual = if is_unbound { "RequireDualStack" } else { "SingleStack" };
    spec.fill("/ipFamilyPolicy", old["ipFamilyPolicy"].as_str().unwrap_or(usual));
    let is_single = spec.text("/ipFamilyPolicy") == "SingleStack";
    if is_single && old.items("/ipFamilies").len() > 1 && spec["ipFamilies"] == old["ipFamilies"] {
        spec.set("/ipFamilies", json!([old["ipFamilies"][0]]));
    }
    spec.fill("/ipFamilies", [if spec.text("/clusterIP").contains(':') { "IPv6" } else { "IPv4" }]);
    if is_unbound && !is_single && spec.items("/ipFamilies").len() == 1 {
        spec.push("/ipFamilies", if spec["ipFamilies"][0] == "IPv4" { "IPv6" } else { "IPv4" });
    }
}
