//! The rules for a Service.

use std::collections::BTreeSet;

use serde_json::Value;

use super::routable_address;
use super::service::{
    has_cluster_address, has_health_check, has_node_ports, is_balanced, is_external, is_headless,
};
use super::service_prepare::is_unbound_to_families;
use crate::kinds::{PROTOCOLS, addresses};
use crate::meta::Meta;
use crate::names;
use crate::validation::{Field, Seen, labels};

pub(super) fn validate(service: Field, old: Option<&Value>) {
    let spec = service.at("spec");
    spec.at("type").one_of(&["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"]);
    labels::map(spec.at("selector"));
    spec.at("externalIPs").each_syntax(routable_address);
    ports(spec);
    traffic(spec);
    balancer(spec);
    if has_cluster_address(spec.value()) {
        cluster_addresses(spec);
    } else {
        for name in ["clusterIPs", "ipFamilies", "ipFamilyPolicy"] {
            spec.at(name).absent("an ExternalName Service has no address");
        }
        let name = spec.at("externalName");
        match name.text().strip_suffix('.').unwrap_or(name.text()) {
            "" => name.missing("an ExternalName Service needs it"),
            domain => name.syntax_of(domain, names::dns_subdomain),
        }
    }
    if let Some(old) = old {
        validate_change(spec, &old["spec"]);
    }
}

fn ports(spec: Field) {
    let ports = spec.at("ports");
    if has_cluster_address(spec.value()) && !is_headless(spec.value()) {
        ports.required();
    }
    let (mut names, mut numbers, mut on_nodes) = (Seen::new(), BTreeSet::new(), BTreeSet::new());
    for port in ports.items() {
        let name = port.at("name").syntax(names::dns_label).unique(&mut names);
        if ports.len() > 1 {
            name.required();
        }
        let protocol = port.at("protocol").one_of(PROTOCOLS).text();
        if !numbers.insert((protocol, port.at("port").port().integer())) {
            port.duplicate();
        }
        port.at("targetPort").port_or_name();
        port.at("appProtocol").syntax(names::qualified_name);
        let Some(on_node) = port.at("nodePort").port().present() else { continue };
        if spec.at("type").text() == "ClusterIP" {
            on_node.forbidden("a ClusterIP Service has no node ports");
        }
        if !on_nodes.insert((protocol, on_node.integer())) {
            on_node.duplicate();
        }
    }
}

fn traffic(spec: Field) {
    if spec.at("sessionAffinity").one_of(&["ClientIP", "None"]).text() == "ClientIP" {
        spec.at("sessionAffinityConfig.clientIP.timeoutSeconds").between(1, 24 * 60 * 60);
    }
    spec.at("internalTrafficPolicy").one_of(&["Cluster", "Local"]);
    spec.at("trafficDistribution").one_of(&["PreferClose", "PreferSameZone", "PreferSameNode"]);
    let external = spec.at("externalTrafficPolicy");
    if is_external(spec.value()) {
        external.one_of(&["Cluster", "Local"]);
    } else {
        external.ensure(!external.is_set(), "this Service takes no traffic from outside");
    }
    spec.at("healthCheckNodePort").port().then(|port| {
        port.ensure(
            has_health_check(spec.value()),
            "needs a LoadBalancer with externalTrafficPolicy: Local",
        );
    });
}

fn balancer(spec: Field) {
    const WHY: &str = "only a LoadBalancer Service can have this";
    // The API reports this one with a capital.
    let ranges =
        spec.at("LoadBalancerSourceRanges").holding(spec.at("loadBalancerSourceRanges").value());
    ranges.items().for_each(|range| range.syntax_of(range.text().trim(), names::ip_range));
    if is_balanced(spec.value()) {
        spec.at("loadBalancerClass").syntax(names::qualified_name);
    } else {
        ranges.absent(WHY);
        spec.at("loadBalancerClass").absent(WHY);
        spec.at("allocateLoadBalancerNodePorts").absent(WHY);
    }
}

fn cluster_addresses(spec: Field) {
    let (list, families, policy) =
        (spec.at("clusterIPs"), spec.at("ipFamilies"), spec.at("ipFamilyPolicy"));
    list.ensure(list.item(0).value() == spec.at("clusterIP").value(), "must start with clusterIP");
    if is_headless(spec.value()) {
        list.ensure(list.len() <= 1, "None must stand alone");
        list.item(0)
            .ensure(!has_node_ports(spec.value()), "a Service with node ports needs an address");
    } else {
        addresses::one_of_each_family(list.each_syntax(names::ip_address));
        for (address, family) in list.items().zip(families.items()) {
            let is_other =
                family.text() == if address.text().contains(':') { "IPv4" } else { "IPv6" };
            address.ensure(!is_other, "must be of the family that ipFamilies gives");
        }
    }

    let mut seen = Seen::new();
    let well_formed = spec.passes(|_| {
        families.items().for_each(|family| _ = family.one_of(&["IPv4", "IPv6"]).unique(&mut seen));
        policy.one_of(&["SingleStack", "PreferDualStack", "RequireDualStack"]);
        let has_two = families.len() > 1 || list.len() > 1;
        policy.ensure(
            policy.text() != "SingleStack" || !has_two || seen.len() < families.len(),
            "allows one family only",
        );
    });
    if well_formed && !is_unbound_to_families(spec.value()) {
        const RULE: &str = "this cluster has IPv4 alone";
        policy.ensure(policy.text() != "RequireDualStack", RULE);
        families.items().for_each(|family| _ = family.ensure(family.text() == "IPv4", RULE));
    }
}

fn validate_change(spec: Field, old: &Value) {
    const RULE: &str = "may not change once set";
    let both = |needs: fn(&Value) -> bool| needs(spec.value()) && needs(old);
    let keeps = |field: Field, before: &Value| {
        _ = field.ensure(before.is_null() || field.value() == before, RULE)
    };
    if both(has_cluster_address) {
        keeps(spec.at("clusterIPs").item(0), &old["clusterIPs"][0]);
        if !is_headless(old) && !is_headless(spec.value()) {
            keeps(spec.at("ipFamilies").item(0), &old["ipFamilies"][0]);
        }
    }
    if both(is_balanced) {
        let class = spec.at("loadBalancerClass");
        class.ensure(class.value() == &old["loadBalancerClass"], RULE);
    }
    let port = spec.at("healthCheckNodePort");
    if both(has_health_check)
        && old.has("/healthCheckNodePort")
        && port.value() != &old["healthCheckNodePort"]
    {
        port.forbidden("field is immutable");
    }
}

pub(super) fn validate_status(service: Field, _: &Value) {
    let points = service.at("status.loadBalancer.ingress");
    if !is_balanced(service.at("spec").value()) {
        points.absent("only a LoadBalancer Service has a load balancer");
        return;
    }
    for point in points.items() {
        balancer_point(point);
        let mode = point.at("ipMode");
        if point.has("ip") {
            mode.one_of(&["VIP", "Proxy"]);
        } else {
            mode.absent("needs an ip");
        }
    }
}

/// Where a load balancer can be reached.
pub(super) fn balancer_point(point: Field) {
    point.at("ip").syntax(names::ip_address);
    point.at("hostname").syntax(super::host_name);
}
