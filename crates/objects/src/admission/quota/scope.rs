//! Which objects a quota with scopes is about.

use serde_json::Value;

use super::Resource;
use crate::meta::Meta;
use crate::pod;

/// Whether the object is within every scope of the quota. A quota without scopes covers everything.
pub fn covers(quota: &Value, resource: Resource, object: &Value) -> bool {
    let mut selected = quota.items("/spec/scopeSelector/matchExpressions").iter();
    quota.texts("/spec/scopes").all(|scope| is_within(scope, &Value::Null, resource, object))
        && selected.all(|expression| {
            is_within(expression.text("/scopeName"), expression, resource, object)
        })
}

/// `expression` has the operator and values, if the scope comes with any.
fn is_within(scope: &str, expression: &Value, resource: Resource, object: &Value) -> bool {
    let selects = |field: &str| {
        let class = Some(object.text(field)).filter(|class| !class.is_empty());
        let is_listed = expression.texts("/values").any(|value| Some(value) == class);
        match expression.text("/operator") {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "DoesNotExist" => class.is_none(),
            _ => class.is_some(),
        }
    };
    match scope {
        "VolumeAttributesClass" if resource == Resource::CLAIMS => {
            let changing = [
                "/status/currentVolumeAttributesClassName",
                "/status/modifyVolumeStatus/targetVolumeAttributesClassName",
            ];
            selects("/spec/volumeAttributesClassName")
                || changing.iter().any(|field| object.has(field) && selects(field))
        }
        _ if resource != Resource::PODS => false,
        "Terminating" => object.has("/spec/activeDeadlineSeconds"),
        "NotTerminating" => !object.has("/spec/activeDeadlineSeconds"),
        "BestEffort" => pod::qos_class(object) == "BestEffort",
        "NotBestEffort" => pod::qos_class(object) != "BestEffort",
        "PriorityClass" => selects("/spec/priorityClassName"),
        "CrossNamespacePodAffinity" => looks_beyond_its_namespace(object),
        _ => false,
    }
}

fn looks_beyond_its_namespace(pod: &Value) -> bool {
    ["/spec/affinity/podAffinity", "/spec/affinity/podAntiAffinity"].iter().any(|affinity| {
        let required = pod.at(affinity).items("/requiredDuringSchedulingIgnoredDuringExecution");
        let preferred = pod.at(affinity).items("/preferredDuringSchedulingIgnoredDuringExecution");
        let mut terms =
            required.iter().chain(preferred.iter().map(|weighted| &weighted["podAffinityTerm"]));
        terms.any(|term| term.has("/namespaces") || term.has("/namespaceSelector"))
    })
}
