//! The keywords that a definition's schema may use, and the values that they may have.

use serde_json::Value;

use super::structure::{PRESERVES, junctors, parts};
use crate::custom::pattern;
use crate::meta::Meta;
use crate::validation::{Field, Seen};

const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];
const UNSUPPORTED: [&str; 7] = [
    "$ref",
    "additionalItems",
    "definitions",
    "dependencies",
    "id",
    "patternProperties",
    "uniqueItems",
];
const LIST_TYPE: &str = "x-kubernetes-list-type";
const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
const MAP_TYPE: &str = "x-kubernetes-map-type";

pub(super) fn check(root: Field) {
    for name in ["apiVersion", "kind", "metadata"] {
        root.at("properties").key(name).then(no_defaults);
    }
    schema(root);
}

fn no_defaults(schema: Field) {
    schema.at("default").absent("an object's type and metadata take no defaults");
    parts(schema, &mut no_defaults);
}

fn schema(schema: Field) {
    schema.at("type").one_of(&TYPES);
    for keyword in schema.chosen(&UNSUPPORTED) {
        schema.at(keyword).forbidden("this keyword is not supported");
    }
    if schema.at("items").value().is_array() {
        schema.at("items").forbidden("must be one schema, not a list of them");
    }
    if schema.has("properties") && !schema.at("additionalProperties").is_true() {
        schema.at("additionalProperties").absent("cannot be combined with properties");
    }
    schema.at("pattern").then(|field| {
        field.ensure(pattern::is_valid(field.text()), "must be a regular expression");
    });
    schema
        .at(PRESERVES)
        .then(|field| _ = field.ensure(field.is_true(), "must be true or left out"));
    schema.at(MAP_TYPE).one_of(&["atomic", "granular"]).then(|_| {
        schema.at("type").required().among(&["object"]);
    });
    schema.at(LIST_TYPE).one_of(&["atomic", "map", "set"]).then(|_| {
        schema.at("type").required().among(&["array"]);
    });
    schema.at(LIST_KEYS).then(|_| _ = schema.at(LIST_TYPE).required().among(&["map"]));
    match schema.at(LIST_TYPE).text() {
        "set" => set_items(schema.at("items")),
        "map" => keyed_items(schema.at("items"), schema.at(LIST_KEYS).required()),
        _ => {}
    }
    for rule in schema.at("x-kubernetes-validations").items() {
        rule.at("rule").required();
    }
    parts(schema, &mut self::schema);
    junctors(schema, &mut self::schema);
}

/// An item of a set is its own key, so it cannot have parts with different owners.
fn set_items(items: Field) {
    items.at("nullable").absent("the items of a set cannot be null");
    match items.at("type").text() {
        "array" => _ = items.at(LIST_TYPE).among(&["atomic"]),
        "object" => _ = items.at(MAP_TYPE).or_empty().among(&["atomic"]),
        _ => {}
    }
}

fn keyed_items(items: Field, keys: Field) {
    items.at("nullable").absent("items that have keys cannot be null");
    if items.at("type").or_empty().among(&["object"]).text() != "object" {
        return;
    }
    let required: Seen = items.value().texts("/required").collect();
    let (properties, mut seen) = (items.at("properties"), Seen::new());
    for key in keys.value().items("").iter().filter_map(Value::as_str) {
        keys.ensure(seen.insert(key), "must not name a key twice");
        let property = properties.key(key);
        keys.ensure(property.is_set(), "must name properties of the items");
        let is_scalar = !matches!(property.at("type").text(), "array" | "object");
        property.at("type").ensure(is_scalar, "a key must be a scalar");
        property.at("nullable").absent("a key cannot be null");
        if property.is_set() && !required.contains(key) && !property.has("default") {
            property.at("default").missing("a key must be required or have a default");
        }
    }
}
