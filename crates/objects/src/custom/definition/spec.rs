//! What a definition must be, apart from its versions.

use serde_json::Value;

use super::{kind_name, version};
use crate::meta::Meta;
use crate::names;
use crate::validation::{Field, Seen};

const APPROVAL: &str = "api-approved.kubernetes.io";

pub(super) fn definition(definition: Field, old: Option<&Value>) {
    let spec = definition.at("spec");
    let full_name = format!("{}.{}", spec.at("names.plural").text(), spec.at("group").text());
    definition.at("metadata.name").then(|name| {
        name.ensure(name.text() == full_name, "must be spec.names.plural, a dot and spec.group");
    });
    spec.at("group").required().syntax(|group| {
        names::dns_subdomain(group)?;
        if group.contains('.') { Ok(()) } else { Err("must be a domain with at least one '.'") }
    });
    spec.at("scope").required().one_of(&["Cluster", "Namespaced"]);
    names(spec.at("names").requires(&["plural", "singular", "kind", "listKind"]));
    spec.at("preserveUnknownFields").then(|field| {
        field.invalid("must be false: set x-kubernetes-preserve-unknown-fields in the schema");
    });
    version::all(spec);
    conversion(spec.at("conversion"));
    stored_versions(definition);
    approval(definition, old);

    let old_spec = old.map(|old| &old["spec"]);
    spec.immutable(old_spec, &["group", "names.plural"]);
    if old.is_some_and(|old| old.condition_holds("Established")) {
        spec.immutable(old_spec, &["scope", "names.kind"]);
    }
}

pub(super) fn names(names: Field) {
    for key in ["plural", "singular"] {
        names.at(key).unless_empty().syntax(names::dns_1035_label);
    }
    for key in ["shortNames", "categories"] {
        names.at(key).each_syntax(names::dns_1035_label);
    }
    let kind = names.at("kind").unless_empty().syntax(kind_name);
    names.at("listKind").syntax(kind_name).then(|list_kind| {
        list_kind.ensure(list_kind.text() != kind.text(), "must differ from kind");
    });
}

/// The API reports these faults under the names that the fields had in an earlier version.
fn conversion(conversion: Field) {
    let strategy = conversion.at("strategy").required().one_of(&["None", "Webhook"]);
    let webhook = conversion.value().at("/webhook");
    let client = conversion.at("webhookClientConfig").holding(&webhook["clientConfig"]);
    let reviews =
        conversion.at("conversionReviewVersions").holding(&webhook["conversionReviewVersions"]);
    if strategy.text() != "Webhook" {
        client.absent("is only for the strategy Webhook");
        reviews.absent("is only for the strategy Webhook");
        return;
    }
    if client.has("url") == client.has("service") {
        client.missing("give either a url or a service");
    }
    client
        .at("url")
        .then(|url| _ = url.ensure(url.text().starts_with("https://"), "must be https"));
    client
        .at("service")
        .then(|service| _ = service.requires(&["name", "namespace"]).at("port").port());
    reviews.required().each_syntax(names::dns_1035_label).then(|reviews| {
        let is_known = reviews.items().any(|version| matches!(version.text(), "v1" | "v1beta1"));
        reviews.ensure(is_known, "must include v1 or v1beta1");
    });
}

fn stored_versions(definition: Field) {
    let stored = definition.at("status.storedVersions");
    stored.ensure(!stored.is_empty(), "must have at least one version");
    let versions = definition.value().items("/spec/versions");
    let noted: Seen = stored.value().texts("").collect();
    for version in versions.iter().filter(|version| version.flag("/storage")) {
        stored.ensure(noted.contains(version.text("/name")), "must include the storage version");
    }
    let declared: Seen = versions.iter().map(|version| version.text("/name")).collect();
    for version in stored.items() {
        let rule = "objects may be stored in this version, so it must stay in spec.versions";
        version.ensure(declared.contains(version.text()), rule);
    }
}

/// Groups of the Kubernetes project need a link to their approval, or an admission of having none.
fn approval(definition: Field, old: Option<&Value>) {
    let group = format!(".{}", definition.at("spec.group").text());
    let is_protected = group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io");
    let given = definition.value().annotation(APPROVAL);
    if !is_protected || old.is_some_and(|old| old.annotation(APPROVAL) == given) {
        return;
    }
    let rule =
        "this group needs the URL of its approval, or a reason that starts with \"unapproved\"";
    let annotations = definition.at("metadata.annotations");
    match given.unwrap_or_default() {
        "" => annotations.key(APPROVAL).missing(rule),
        text if text.starts_with("unapproved") || text.contains("://") => {}
        _ => annotations.key(APPROVAL).invalid(rule),
    }
}
