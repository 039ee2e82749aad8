//! Ingress and IngressClass, which a controller of the user's choice acts on.

use serde_json::Value;

use super::service::balancer_addresses;
use super::service_rules::balancer_point;
use super::{abridged, host_name};
use crate::edit::Edit;
use crate::kind::{Kind, Subresource};
use crate::meta::Meta;
use crate::names::{self, Verdict};
use crate::table::Column;
use crate::table::format::{self, NONE};
use crate::validation::Field;

pub(super) fn kind() -> Kind {
    let hosts = |ingress: &Value| {
        let hosts = ingress.items("/spec/rules").iter().filter_map(|rule| rule["host"].as_str());
        abridged(hosts.map(str::to_owned), "*")
    };
    let status = Subresource::status().with_validation(|ingress, _| {
        ingress.at("status.loadBalancer.ingress").items().for_each(balancer_point)
    });
    Kind::row("networking.k8s.io/v1", "Ingress", "ingresses")
        .short_name("ing")
        .counting_generations()
        .with_columns([
            Column::text_or("Class", "/spec/ingressClassName", NONE),
            Column::new("Hosts", hosts),
            Column::new("Address", |ingress| format::join(balancer_addresses(ingress), ",")),
            Column::new("Ports", |ingress| if ingress.has("/spec/tls") { "80, 443" } else { "80" }),
            Column::age(),
        ])
        .with_validation(validate)
        .with_subresource(status)
}

pub(super) fn class() -> Kind {
    let parameters = |class: &Value| {
        let Some(parameters) = class["spec"].get("parameters") else { return NONE.to_owned() };
        let kind = [parameters["kind"].as_str(), parameters["apiGroup"].as_str()];
        format!("{}/{}", format::join(kind.into_iter().flatten(), "."), parameters.text("/name"))
    };
    Kind::row("networking.k8s.io/v1", "IngressClass", "ingressclasses")
        .cluster_scoped()
        .counting_generations()
        .with_columns([
            Column::text("Controller", "/spec/controller"),
            Column::new("Parameters", parameters),
            Column::age(),
        ])
        .with_defaults(|class| class.fill("/spec/parameters/scope", "Cluster"))
        .with_validation(validate_class)
}

fn validate(ingress: Field, _: Option<&Value>) {
    let spec = ingress.at("spec");
    spec.ensure(spec.has("rules") || spec.has("defaultBackend"), "needs rules or a defaultBackend");
    spec.at("ingressClassName").syntax(names::dns_subdomain);
    spec.at("defaultBackend").then(backend);
    for tls in spec.at("tls").items() {
        tls.at("hosts")
            .each_syntax(|host| names::dns_subdomain(host.strip_prefix("*.").unwrap_or(host)));
        tls.at("secretName").syntax(names::dns_subdomain);
    }
    for rule in spec.at("rules").items() {
        rule.at("host").syntax(|host| host_name(host.strip_prefix("*.").unwrap_or(host)));
        rule.at("http").then(|http| http.at("paths").required().items().for_each(route));
    }
}

fn route(route: Field) {
    let Some(matching) = route.at("pathType").given().present() else { return };
    match matching.one_of(&["Exact", "ImplementationSpecific", "Prefix"]).text() {
        "Exact" | "Prefix" => _ = route.at("path").or_empty().syntax(clean_path),
        "ImplementationSpecific" => _ = route.at("path").syntax(absolute_path),
        _ => {}
    }
    backend(route.at("backend"));
}

fn absolute_path(path: &str) -> Verdict {
    path.starts_with('/').then_some(()).ok_or("must start with '/'")
}

fn clean_path(path: &str) -> Verdict {
    absolute_path(path)?;
    let is_odd = ["//", "%2f", "%2F"].iter().any(|odd| path.contains(odd))
        || path.split('/').any(|step| matches!(step, "." | ".."));
    if is_odd { Err("must not have an empty, '.' or '..' step, or an escaped '/'") } else { Ok(()) }
}

fn backend(backend: Field) {
    match (backend.at("service").present(), backend.at("resource").present()) {
        (Some(service), None) => {
            service.at("name").required().syntax(names::dns_1035_label);
            match (service.at("port.name").present(), service.at("port.number").present()) {
                (Some(name), None) => _ = name.syntax(names::port_name),
                (None, Some(number)) => _ = number.port(),
                (None, None) => backend.missing("give the port's name or its number"),
                (Some(_), Some(_)) => backend.invalid("the port has a name or a number, not both"),
            }
        }
        (None, Some(resource)) => typed_reference(resource),
        _ => backend.invalid("needs exactly one of service and resource"),
    }
}

fn typed_reference(reference: Field) {
    reference.at("apiGroup").syntax(names::dns_subdomain);
    reference.at("kind").required().syntax(names::path_segment);
    reference.at("name").required().syntax(names::path_segment);
}

fn validate_class(class: Field, old: Option<&Value>) {
    class.immutable(old, &["spec.controller"]);
    class.at("spec.controller").required().max_bytes(250).syntax(names::domain_prefixed_path);
    class.at("spec.parameters").then(typed_reference).then(|parameters| {
        let namespace = parameters.at("namespace");
        match parameters.at("scope").one_of(&["Cluster", "Namespace"]).text() {
            "Cluster" => _ = namespace.absent("needs scope: Namespace"),
            "Namespace" => _ = namespace.required().syntax(names::dns_label),
            _ => {}
        }
    });
}
