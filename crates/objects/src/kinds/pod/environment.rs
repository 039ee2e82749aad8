//! The rules for environment variables, and for the references to a pod's own fields that they share with volumes.

use crate::kinds::resources;
use crate::names;
use crate::validation::Field;

const VARIABLE_FIELDS: &[&str] = &[
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];

/// The fields that a file of a downward API volume can hold.
pub(super) const FILE_FIELDS: &[&str] = &[
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.labels",
    "metadata.annotations",
];

pub(super) fn validate(container: Field) {
    for variable in container.at("env").items() {
        variable.at("name").required().syntax(names::variable_name);
        variable.at("valueFrom").then(|source| value_source(source, variable.has("value")));
    }

    const SOURCES: &[&str] = &["configMapRef", "secretRef"];
    let imports = container.at("envFrom");
    for import in imports.items() {
        import.at("prefix").syntax(names::variable_name);
        for source in import.chosen(SOURCES) {
            import.at(source).at("name").required().syntax(names::dns_subdomain);
        }
        let count = import.chosen(SOURCES).count();
        imports.ensure(count == 1, format_args!("each item needs exactly one of {SOURCES:?}"));
    }
}

fn value_source(source: Field, has_value: bool) {
    const SOURCES: &[&str] = &["fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef"];
    source.at("fieldRef").then(|reference| field_reference(reference, VARIABLE_FIELDS));
    source.at("resourceFieldRef").then(resource_reference);
    for name in ["configMapKeyRef", "secretKeyRef"] {
        source.at(name).then(|reference| {
            reference.at("name").or_empty().syntax(names::dns_subdomain);
            reference.at("key").required().syntax(names::data_key);
        });
    }
    match source.chosen(SOURCES).count() {
        1 => _ = source.ensure(!has_value, "cannot be given with value"),
        _ => source.invalid(format_args!("needs exactly one of {SOURCES:?}")),
    }
}

/// A reference to one of `allowed`, or to a single label or annotation.
pub(super) fn field_reference(reference: Field, allowed: &[&str]) {
    let Some(path) = reference.at("fieldPath").required().present() else { return };
    let subscript = path.text().strip_suffix("']").and_then(|rest| rest.split_once("['"));
    let is_known = |name| {
        let otherwise = ["spec.restartPolicy", "spec.schedulerName", "status.phase"];
        [VARIABLE_FIELDS, FILE_FIELDS, &otherwise].iter().any(|fields| fields.contains(&name))
    };
    match subscript {
        _ if reference.at("apiVersion").text() != "v1" => path.invalid("apiVersion must be v1"),
        Some(("metadata.labels", key)) => reference.syntax_of(key, names::qualified_name),
        Some(("metadata.annotations", key)) => reference.syntax_of(key, names::annotation_key),
        // The older name of `spec.nodeName`.
        None if path.text() == "spec.host" && allowed.contains(&"spec.nodeName") => {}
        None if is_known(path.text()) => _ = path.one_of(allowed),
        _ => _ = path.among(allowed),
    }
}

/// A reference to one of a container's requests or limits.
pub(super) fn resource_reference(reference: Field) {
    const BYTES: &[&str] =
        &["1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"];
    let Some(resource) = reference.at("resource").required().present() else { return };
    let divisors = match resource.text().split_once('.') {
        Some(("limits" | "requests", "cpu")) => &["1m", "1"],
        Some(("limits" | "requests", name)) if resources::is_compute(name) => BYTES,
        _ => {
            return resource.unsupported(&[
                "limits.cpu",
                "limits.memory",
                "requests.cpu",
                "requests.memory",
            ]);
        }
    };
    if reference.at("divisor").text() != "0" {
        reference.at("divisor").among(divisors);
    }
}
