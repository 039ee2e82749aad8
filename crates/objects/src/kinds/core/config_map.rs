//! ConfigMap, and the rules that it shares with Secret.

use serde_json::Value;

use crate::kind::Kind;
use crate::meta::Meta;
use crate::names;
use crate::table::Column;
use crate::validation::Field;

/// The most that the values of one ConfigMap or Secret may hold together.
pub(super) const MAX_BYTES: usize = 1 << 20;

pub(super) fn kind() -> Kind {
    let keys = |map: &Value| map.entries("/data").chain(map.entries("/binaryData")).count();
    Kind::row("v1", "ConfigMap", "configmaps")
        .short_name("cm")
        .with_columns([Column::new("Data", keys), Column::age()])
        .with_validation(validate)
}

fn validate(config_map: Field, old: Option<&Value>) {
    let (text, binary) = (config_map.at("data"), config_map.at("binaryData"));
    let mut bytes = 0;
    for (key, entry) in text.entries() {
        entry.syntax_of(key, names::data_key);
        let entry_alone = entry.holding(&Value::Null);
        entry_alone.ensure(!binary.key(key).is_set(), "this key is in binaryData too");
        bytes += entry.text().len();
    }
    for (key, entry) in binary.entries() {
        entry.syntax_of(key, names::data_key);
        bytes += decoded_len(entry.text());
    }
    if bytes > MAX_BYTES {
        // The limit is on both maps together, and this is how the API spells "no one field".
        config_map.at("[]").too_long(MAX_BYTES);
    }
    stays_immutable(config_map, old, &["data", "binaryData"]);
}

/// The number of bytes that base64 text stands for.
pub(super) fn decoded_len(base64: &str) -> usize {
    base64.trim_end_matches('=').len() * 3 / 4
}

/// Once an object is marked immutable, neither the mark nor these fields may change.
pub(super) fn stays_immutable(object: Field, old: Option<&Value>, contents: &[&str]) {
    let Some(old) = old.filter(|old| old.flag("/immutable")) else { return };
    for name in ["immutable"].iter().chain(contents) {
        if object.at(name).value() != &old[name] {
            object.at(name).forbidden(
                "field is immutable when `immutable` is set; delete the object and create it anew",
            );
        }
    }
}
