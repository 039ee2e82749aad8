//! Service: its row, defaults and columns.
//!
//! The server allocates `clusterIP`, `clusterIPs`, each `nodePort` and `healthCheckNodePort` between
//! preparation and validation.

use serde_json::Value;

use super::{service_prepare, service_rules};
use crate::edit::Edit;
use crate::kind::{Kind, Subresource};
use crate::meta::Meta;
use crate::names;
use crate::table::Column;
use crate::table::format::{self, NONE};
use crate::validation::Seen;

pub(super) fn kind() -> Kind {
    let selector = |service: &Value| format::or(format::pairs(service.at("/spec/selector")), NONE);
    Kind::row("v1", "Service", "services")
        .short_name("svc")
        .category("all")
        .named_by(names::dns_1035_label)
        .created_by_update()
        .returned_by_delete()
        .selectable(&["spec.clusterIP", "spec.type"])
        .with_columns([
            Column::text("Type", "/spec/type"),
            Column::text_or("Cluster-IP", "/spec/clusterIP", NONE),
            Column::new("External-IP", external_addresses),
            Column::new("Port(s)", ports),
            Column::age(),
        ])
        .with_wide_columns([Column::new("Selector", selector)])
        .with_defaults(defaults)
        .with_preparation(service_prepare::prepare)
        .with_validation(service_rules::validate)
        .with_subresource(Subresource::status().with_validation(service_rules::validate_status))
}

pub(super) fn is_balanced(spec: &Value) -> bool {
    spec.text("/type") == "LoadBalancer"
}

pub(super) fn has_cluster_address(spec: &Value) -> bool {
    spec.text("/type") != "ExternalName"
}

pub(super) fn has_node_ports(spec: &Value) -> bool {
    is_balanced(spec) || spec.text("/type") == "NodePort"
}

pub(super) fn is_headless(spec: &Value) -> bool {
    spec.text("/clusterIP") == "None"
}

/// Whether traffic can arrive from outside the cluster.
pub(super) fn is_external(spec: &Value) -> bool {
    has_node_ports(spec) || (spec.text("/type") == "ClusterIP" && spec.has("/externalIPs"))
}

pub(super) fn has_health_check(spec: &Value) -> bool {
    is_balanced(spec) && spec.text("/externalTrafficPolicy") == "Local"
}

fn defaults(service: &mut Value) {
    service.each("/spec", |spec| {
        spec.fill("/type", "ClusterIP");
        spec.fill("/sessionAffinity", "None");
        const TIMEOUT: &str = "/sessionAffinityConfig/clientIP/timeoutSeconds";
        match spec.text("/sessionAffinity") {
            "None" => spec.remove("/sessionAffinityConfig"),
            "ClientIP" if !spec.has(TIMEOUT) => spec.set(TIMEOUT, 3 * 60 * 60),
            _ => {}
        }
        spec.each("/ports/*", |port| {
            port.fill("/protocol", "TCP");
            port.fill_zero("/targetPort", port.integer("/port").unwrap_or(0));
        });
        if is_external(spec) {
            spec.fill("/externalTrafficPolicy", "Cluster");
        }
        if has_cluster_address(spec) {
            spec.fill("/internalTrafficPolicy", "Cluster");
        }
        if is_balanced(spec) {
            spec.fill("/allocateLoadBalancerNodePorts", true);
        }
    });
    if is_balanced(&service["spec"]) {
        service.each("/status/loadBalancer/ingress/*", |point| {
            if point.has("/ip") {
                point.fill("/ipMode", "VIP");
            }
        });
    }
}

/// The addresses or host names of the load balancer in a Service's or an Ingress's status.
pub(super) fn balancer_addresses(object: &Value) -> Seen<'_> {
    let points = object.items("/status/loadBalancer/ingress").iter();
    points.filter_map(|point| point["ip"].as_str().or(point["hostname"].as_str())).collect()
}

fn external_addresses(service: &Value) -> String {
    let declared = service.texts("/spec/externalIPs");
    match service.text("/spec/type") {
        "ExternalName" => service.text("/spec/externalName").to_owned(),
        "LoadBalancer" => format::or(
            format::join(balancer_addresses(service).into_iter().chain(declared), ","),
            "<pending>",
        ),
        _ => format::or(format::join(declared, ","), NONE),
    }
}

fn ports(service: &Value) -> String {
    let port = |port: &Value| match port.integer("/nodePort") {
        Some(on_node) => format!("{}:{on_node}/{}", port["port"], port.text("/protocol")),
        None => format!("{}/{}", port["port"], port.text("/protocol")),
    };
    format::or(format::join(service.items("/spec/ports").iter().map(port), ","), NONE)
}
