//! The row of CustomResourceDefinitions. [`spec`] checks one, [`version`] each of its versions, and
//! [`structure`] and [`keywords`] their schemas.

mod keywords;
mod spec;
mod structure;
mod version;

use serde_json::{Value, json};

use super::storage_version;
use crate::edit::Edit;
use crate::kind::{Kind, Subresource};
use crate::meta::Meta;
use crate::names::{self, Verdict};

pub(crate) fn kind() -> Kind {
    let status =
        Subresource::status().with_validation(|new, _| spec::names(new.at("status.acceptedNames")));
    Kind::row("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
        .cluster_scoped()
        .short_name("crd")
        .short_name("crds")
        .category("api-extensions")
        .counting_generations()
        .updated_only_by_version()
        .with_any_finalizers()
        .with_subresource(status)
        .with_defaults(defaults)
        .with_preparation(|definition, _| note_storage_version(definition))
        .with_validation(spec::definition)
        .with_warnings(warnings)
}

/// The syntax of a kind's name.
pub(super) fn kind_name(text: &str) -> Verdict {
    names::dns_1035_label(&text.to_ascii_lowercase())
        .or(Err("must be at most 63 letters, digits and '-', starting with a letter"))
}

fn defaults(definition: &mut Value) {
    let kind = definition.text("/spec/names/kind").to_owned();
    if !kind.is_empty() {
        definition.fill("/spec/names/singular", kind.to_ascii_lowercase());
        definition.fill("/spec/names/listKind", kind + "List");
    }
    definition.fill("/spec/conversion", json!({"strategy": "None"}));
    definition.fill("/spec/conversion/webhook/clientConfig/service/port", 443);
    if !definition.has("/status/storedVersions") {
        note_storage_version(definition);
    }
}

fn note_storage_version(definition: &mut Value) {
    let is_new = |version: &&str| definition.texts("/status/storedVersions").all(|v| v != *version);
    if let Some(version) = storage_version(definition).filter(is_new).map(str::to_owned) {
        definition.push("/status/storedVersions", version);
    }
}

fn warnings(definition: &Value, warnings: &mut Vec<String>) {
    let versions = definition.items("/spec/versions");
    if versions.iter().any(|version| has_rules(version.at("/schema/openAPIV3Schema"))) {
        warnings.push("x-kubernetes-validations: CEL rules are stored but not enforced".into());
    }
}

fn has_rules(schema: &Value) -> bool {
    let properties = schema.entries("/properties").map(|(_, property)| property);
    let elements = ["items", "additionalProperties"].into_iter().filter_map(|key| schema.get(key));
    schema.has("/x-kubernetes-validations") || properties.chain(elements).any(has_rules)
}
