//! The rules for volumes whose files the node writes: Secrets, ConfigMaps, pod fields and tokens.

use super::environment::{self, FILE_FIELDS};
use crate::kinds::body::token_lifetime;
use crate::names;
use crate::validation::{Field, Seen};

fn mode(mode: Field) {
    mode.between(0, 0o777);
}

/// A Secret or ConfigMap, named in the field `name`, and the keys of it that become files.
pub(super) fn keys(source: Field, name: &str) {
    source.at(name).required();
    mode(source.at("defaultMode"));
    for item in source.at("items").items() {
        item.at("key").required();
        file(item);
    }
}

fn file(file: Field) {
    file.at("path").required().syntax(names::volume_file_path);
    mode(file.at("mode"));
}

pub(super) fn downward_api(source: Field) {
    mode(source.at("defaultMode"));
    // The API reports these without the item's index.
    for item in source.at("items").items().map(|item| source.holding(item.value())) {
        file(item);
        match (item.at("fieldRef").present(), item.at("resourceFieldRef").present()) {
            (Some(field), resource) => {
                environment::field_reference(field, FILE_FIELDS);
                item.ensure(resource.is_none(), "fieldRef and resourceFieldRef exclude each other");
            }
            (None, Some(resource)) => {
                resource
                    .at("containerName")
                    .required()
                    .then(|_| environment::resource_reference(resource));
            }
            (None, None) => item.missing("each item needs fieldRef or resourceFieldRef"),
        }
    }
}

pub(super) fn projected(volume: Field) {
    const SOURCES: &[&str] = &["secret", "configMap", "downwardAPI", "serviceAccountToken"];
    mode(volume.at("defaultMode"));
    let mut paths = Seen::new();
    for source in volume.at("sources").items() {
        source.at("secret").then(|secret| keys(secret, "name"));
        source.at("configMap").then(|config_map| keys(config_map, "name"));
        source.at("downwardAPI").then(downward_api);
        source.at("serviceAccountToken").then(|token| {
            token_lifetime(token.at("expirationSeconds"));
            volume
                .at("path")
                .holding(token.at("path").value())
                .required()
                .syntax(names::volume_file_path);
        });
        for name in source.chosen(SOURCES) {
            for item in source.at(name).at("items").items() {
                let path = item.at("path").text();
                let is_new = path.is_empty() || paths.insert(path);
                volume.ensure(is_new, format_args!("two sources write the file {path:?}"));
            }
        }
        if source.chosen(SOURCES).count() > 1 {
            source.forbidden(format_args!("may have only one of {SOURCES:?}"));
        }
    }
}
