//! APIService.

use serde_json::{Value, json};

use crate::edit::Edit;
use crate::kind::{Kind, Subresource, Write};
use crate::meta::Meta;
use crate::names;
use crate::table::{Column, format};
use crate::validation::Field;

pub(super) fn kind() -> Kind {
    Kind::row("apiregistration.k8s.io/v1", "APIService", "apiservices")
        .cluster_scoped()
        .category("api-extensions")
        .named_by(names::path_segment)
        .updated_only_by_version()
        .with_any_finalizers()
        .with_columns([
            Column::new("Service", backend),
            Column::new("Available", availability),
            Column::age(),
        ])
        .with_defaults(|api| api.fill("/spec/service/port", 443))
        .with_preparation(prepare)
        .with_validation(validate)
        .with_subresource(Subresource::status())
}

/// A group that this server serves itself needs nobody to say that it is up.
fn prepare(api: &mut Value, write: Write) {
    if write.old.is_none() && !api.has("/spec/service") {
        let available = json!({
            "type": "Available",
            "status": "True",
            "reason": "Local",
            "message": "The API server serves this group itself",
            "lastTransitionTime": format::timestamp(write.now),
        });
        api.push("/status/conditions", available);
    }
}

fn validate(api: Field, _: Option<&Value>) {
    let spec = api.at("spec");
    let version = spec.at("version").or_empty().syntax(names::dns_1035_label).text();
    let group = spec.at("group").syntax(names::dns_subdomain);
    if version != "v1" {
        group.required();
    }
    let name = format!("{version}.{}", group.text());
    api.at("metadata.name").ensure(
        api.value().name() == name,
        format_args!("must be {name:?}, its version and group"),
    );
    spec.at("groupPriorityMinimum").between(1, 20_000);
    spec.at("versionPriority").between(1, 1000);

    let (authority, skips) =
        (spec.at("caBundle").holding(&Value::Null), spec.at("insecureSkipTLSVerify"));
    if let Some(service) = spec.at("service").present() {
        service.requires(&["namespace", "name"]).at("port").port();
        skips.ensure(!skips.is_true() || !spec.has("caBundle"), "cannot be set with a caBundle");
    } else {
        authority.ensure(!spec.has("caBundle"), "needs a service");
        skips.ensure(!skips.is_true(), "needs a service");
    }
}

fn backend(api: &Value) -> String {
    match api["spec"].get("service") {
        Some(service) => format!("{}/{}", service.text("/namespace"), service.text("/name")),
        None => "Local".to_owned(),
    }
}

fn availability(api: &Value) -> String {
    match api.condition("Available").map(|found| (found.text("/status"), found.text("/reason"))) {
        None => "Unknown".to_owned(),
        Some((status @ "True", _) | (status, "")) => status.to_owned(),
        Some((status, reason)) => format!("{status} ({reason})"),
    }
}
