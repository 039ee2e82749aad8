//! Secret. No error made here repeats a value.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

use super::config_map::{MAX_BYTES, decoded_len, stays_immutable};
use crate::edit::Edit;
use crate::field_error::ErrorKind;
use crate::generated::{self, Recipe};
use crate::kind::{Kind, SelectableField};
use crate::meta::Meta;
use crate::names;
use crate::table::Column;
use crate::token_secret;
use crate::validation::Field;

pub(super) fn kind() -> Kind {
    Kind::row("v1", "Secret", "secrets")
        .selectable(&["type"])
        .with_field(SelectableField::new(generated::FIELD, |secret| {
            secret.annotation(generated::GENERATE).is_some().to_string().into()
        }))
        .with_columns([
            Column::text("Type", "/type"),
            Column::new("Data", |secret| secret.entries("/data").count()),
            Column::age(),
        ])
        .with_defaults(defaults)
        .with_preparation(|secret, write| {
            write.old.into_iter().for_each(|old| generated::keep_values(secret, old));
        })
        .with_validation(validate)
}

fn defaults(secret: &mut Value) {
    secret.fill("/type", "Opaque");
    for (key, text) in secret.extract("/stringData").entries("") {
        secret.fill("/data", Map::new());
        if let Some(data) = secret.make("/data").as_object_mut() {
            data.insert(key.clone(), BASE64_STANDARD.encode(text.text("")).into());
        }
    }
}

fn validate(secret: Field, old: Option<&Value>) {
    let data = secret.at("data");
    let mut bytes = 0;
    for (key, entry) in data.entries() {
        entry.syntax_of(key, names::data_key);
        bytes += decoded_len(entry.text());
    }
    if bytes > MAX_BYTES {
        data.too_long(MAX_BYTES);
    }
    contents_of_type(secret, data, generated::validate(secret).as_ref());
    secret.immutable(old, &["type"]);
    stays_immutable(secret, old, &["data"]);
}

fn contents_of_type(secret: Field, data: Field, recipe: Option<&Recipe>) {
    let is_coming = |key| generated::asks_for(recipe, key);
    let lacks = |key| data.value().get(key).is_none() && !is_coming(key);
    let require = |key| data.key(key).missing("a Secret of this type needs this key");
    match secret.at("type").text() {
        token_secret::TYPE => {
            secret.at("metadata.annotations").key(token_secret::ACCOUNT_NAME).required();
        }
        "kubernetes.io/dockercfg" => docker_config(data.key(".dockercfg")),
        "kubernetes.io/dockerconfigjson" => docker_config(data.key(".dockerconfigjson")),
        "kubernetes.io/basic-auth" if lacks("username") && lacks("password") => {
            ["username", "password"].into_iter().for_each(require);
        }
        "kubernetes.io/ssh-auth" if !is_coming("ssh-privatekey") => {
            data.key("ssh-privatekey").required();
        }
        "kubernetes.io/tls" => {
            ["tls.crt", "tls.key"].into_iter().filter(|key| lacks(*key)).for_each(require);
        }
        _ => {}
    }
}

fn docker_config(entry: Field) {
    if !entry.is_set() {
        return entry.missing("a Secret of this type needs this key");
    }
    let bytes = BASE64_STANDARD.decode(entry.text()).unwrap_or_default();
    // The parser's own message could quote the contents.
    if serde_json::from_slice::<Option<Map<String, Value>>>(&bytes).is_err() {
        entry.report(ErrorKind::Invalid, "the contents (not shown) must be a JSON object");
    }
}
