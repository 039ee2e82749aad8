//! Warnings for what is stored but has no effect. docs/compatibility.md lists the same.

use std::net::Ipv4Addr;

use objects::meta::Meta;
use objects::pod;
use serde_json::Value;

use crate::catalog::Served;

/// Kinds that nothing acts on: group, resource, and what follows from that.
const KINDS: &[(&str, &[&str], &str)] = &[
    ("autoscaling", &["horizontalpodautoscalers"], "nothing is scaled"),
    ("networking.k8s.io", &["networkpolicies"], "traffic is not filtered"),
    (
        "networking.k8s.io",
        &["servicecidrs", "ipaddresses"],
        "Services get their addresses from a fixed range",
    ),
    (
        "admissionregistration.k8s.io",
        &["validatingadmissionpolicies", "validatingadmissionpolicybindings"],
        "policies are not evaluated",
    ),
    ("apiregistration.k8s.io", &["apiservices"], "requests are not forwarded to it"),
    (
        "resource.k8s.io",
        &["deviceclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices"],
        "devices are not allocated",
    ),
];

pub(super) fn warnings(served: &Served, object: &Value) -> Vec<String> {
    let kinds = KINDS.iter().filter(|(group, resources, _)| {
        served.group == *group && resources.contains(&&*served.plural)
    });
    let mut warnings: Vec<_> = kinds
        .map(|(.., result)| {
            format!("Bulkhead stores this {} but does not act on it: {result}", served.kind)
        })
        .collect();
    if served.is("", "services") {
        warnings.extend(of_service(object));
    }
    let pod = match (served.group.as_str(), served.plural.as_str()) {
        ("", "pods") => object,
        ("batch", "cronjobs") => object.at("/spec/jobTemplate/spec/template"),
        ("apps" | "batch", _) | ("", "replicationcontrollers") => object.at("/spec/template"),
        _ => return warnings,
    };
    warnings.extend(of_pod(pod));
    warnings
}

fn of_service(service: &Value) -> impl Iterator<Item = String> {
    let is_hinted = |key| service.annotation(key).is_some_and(|it| it.eq_ignore_ascii_case("auto"));
    let hints =
        ["service.kubernetes.io/topology-mode", "service.kubernetes.io/topology-aware-hints"];
    those_that_apply([
        (
            service.has("/spec/externalIPs"),
            "Bulkhead does not act on externalIPs: use a NodePort or a hostPort",
        ),
        (
            service.text("/spec/type") == "LoadBalancer",
            "Bulkhead has no load balancer: this Service is reached by its node ports",
        ),
        (
            service.has("/spec/trafficDistribution") || hints.into_iter().any(is_hinted),
            "Bulkhead does not act on trafficDistribution or topology hints: near endpoints are \
             not preferred",
        ),
    ])
}

fn of_pod(pod: &Value) -> impl Iterator<Item = String> {
    // On the host's network the program binds its own port, at any address.
    let has_dead_port = !pod.flag("/spec/hostNetwork")
        && pod::containers(pod).flat_map(|it| it.items("/ports")).any(is_unreachable);
    those_that_apply([
        (
            pod::containers(pod).any(|container| container.has("/resizePolicy")),
            "Bulkhead's agent does not act on these fields of the pod: resizePolicy",
        ),
        (
            pod.has("/spec/ephemeralContainers"),
            "Bulkhead's agent does not run ephemeral containers",
        ),
        (
            has_dead_port,
            "Bulkhead's agent opens no hostPort at a hostIP that is loopback or not IPv4: give \
             another of the node's addresses, or use hostNetwork",
        ),
    ])
}

fn is_unreachable(port: &Value) -> bool {
    let is_served = |text: &str| text.parse().is_ok_and(|it: Ipv4Addr| !it.is_loopback());
    port.has("/hostPort") && port["hostIP"].as_str().is_some_and(|address| !is_served(address))
}

fn those_that_apply<const N: usize>(
    all: [(bool, &'static str); N],
) -> impl Iterator<Item = String> {
    all.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.to_owned())
}
