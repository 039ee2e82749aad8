//! Warnings for what is stored but has no effect. docs/compatibility.md lists the same.

use objects::meta::Meta;
use objects::pod;
use serde_json::Value;

use crate::catalog::Served;

/// Kinds that nothing acts on: group, resource, and what follows from that.
const KINDS: &[(&str, &[&str], &str)] = &[
    ("", &["services"], "pods have no addresses, so it carries no traffic"),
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

fn passed_over(pod: &Value) -> Vec<&'static str> {
    let in_a_container = |test: &dyn Fn(&Value) -> bool| pod::containers(pod).any(test);
    let others = [
        (
            "hostPort",
            !pod.flag("/spec/hostNetwork")
                && in_a_container(&|container| {
                    container.items("/ports").iter().any(|port| port.has("/hostPort"))
                }),
        ),
        ("subdomain", pod.has("/spec/subdomain")),
        ("setHostnameAsFQDN", pod.flag("/spec/setHostnameAsFQDN")),
    ];
    let fields = CONTAINER_FIELDS
        .iter()
        .map(|&field| (field, in_a_container(&|container| !container[field].is_null())));
    fields.chain(others).filter_map(|(field, is_set)| is_set.then_some(field)).collect()
}
