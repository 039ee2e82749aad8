//! Warnings for what is stored but has no effect. docs/compatibility.md lists the same.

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

/// Fields of a container that the agent passes over.
const CONTAINER_FIELDS: &[&str] = &["resizePolicy"];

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
    let fields = passed_over(pod);
    if !fields.is_empty() {
        warnings.push(format!(
            "Bulkhead's agent does not act on these fields of the pod: {}",
            fields.join(", ")
        ));
    }
    warnings
}

fn of_service(service: &Value) -> impl Iterator<Item = String> {
    let external = "Bulkhead does not act on externalIPs: use a NodePort or a hostPort";
    let balanced = "Bulkhead has no load balancer: this Service is reached by its node ports";
    let is_balanced = service.text("/spec/type") == "LoadBalancer";
    let found = [(service.has("/spec/externalIPs"), external), (is_balanced, balanced)];
    found.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.to_owned())
}

fn passed_over(pod: &Value) -> Vec<&'static str> {
    let is_set = |field: &&str| pod::containers(pod).any(|container| !container[*field].is_null());
    CONTAINER_FIELDS.iter().copied().filter(is_set).collect()
}
