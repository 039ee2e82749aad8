//! What makes a schema structural: every value has one type, found by following `properties`,
//! `additionalProperties` and `items` alone. `anyOf` and its like may only narrow values down.

use serde_json::{Value, json};

use crate::custom::structural::Structural;
use crate::custom::values::{self, Stage};
use crate::meta::Meta;
use crate::schema;
use crate::validation::Field;

pub(super) const EMBEDDED: &str = "x-kubernetes-embedded-resource";
pub(super) const PRESERVES: &str = "x-kubernetes-preserve-unknown-fields";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";

/// Keywords that describe a value, where a junctor may only constrain it.
const DESCRIBING: [&str; 13] = [
    "additionalProperties",
    "default",
    "description",
    "nullable",
    "title",
    "type",
    EMBEDDED,
    INT_OR_STRING,
    PRESERVES,
    "x-kubernetes-list-map-keys",
    "x-kubernetes-list-type",
    "x-kubernetes-map-type",
    "x-kubernetes-validations",
];

pub(super) fn check(root: Field) {
    root.at("type").among(&["object"]);
    root.at("additionalProperties").absent("an object's own fields must be named");
    root.at("properties").key("metadata").then(|metadata| {
        let is_name = |(key, _): (&String, &Value)| matches!(key.as_str(), "name" | "generateName");
        let is_allowed = |(keyword, value): (&String, &Value)| match keyword.as_str() {
            "properties" => value.entries("").all(is_name),
            other => matches!(other, "type" | "default"),
        };
        if !metadata.value().entries("").all(is_allowed) {
            metadata.forbidden("may constrain only name and generateName");
        }
    });
    junctors(root, &mut |part| is_described(part, root));
    skeleton(root, true);
}

/// Calls `visit` on the schemas of a value's parts.
pub(super) fn parts(schema: Field, visit: &mut dyn FnMut(Field)) {
    schema.at("properties").entries().for_each(|(_, property)| visit(property));
    let elements = ["items", "additionalProperties"].map(|key| schema.at(key));
    elements.into_iter().filter(|element| element.value().is_object()).for_each(visit);
}

/// Calls `visit` on the schemas that `allOf`, `anyOf`, `oneOf` and `not` apply to the value itself.
pub(super) fn junctors(schema: Field, visit: &mut dyn FnMut(Field)) {
    for key in ["allOf", "anyOf", "oneOf"] {
        schema.at(key).items().for_each(&mut *visit);
    }
    schema.at("not").then(visit);
}

fn skeleton(schema: Field, is_root: bool) {
    let is = |keyword| schema.at(keyword).is_true();
    if is(EMBEDDED) {
        schema.at("type").required().among(&["object"]);
        schema.at("additionalProperties").absent("an embedded resource's fields must be named");
        if !is(PRESERVES) && !schema.has("properties") {
            schema.at("properties").missing(format_args!("give them, or set {PRESERVES}"));
        }
    } else if !is(INT_OR_STRING) && !is(PRESERVES) {
        schema.at("type").required();
    }
    if schema.at("type").text() == "array" {
        schema.at("items").required();
    }
    for keyword in
        [PRESERVES, EMBEDDED].into_iter().filter(|keyword| is(keyword) && is(INT_OR_STRING))
    {
        schema.at(keyword).invalid(format_args!("cannot be combined with {INT_OR_STRING}"));
    }
    if is_root || is(EMBEDDED) {
        for (name, wanted) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")]
        {
            schema
                .at("properties")
                .key(name)
                .then(|it| _ = it.at("type").or_empty().among(&[wanted]));
        }
    }
    schema.at("default").then(|field| default(schema.value(), field));
    junctors(schema, &mut |part| constraint(part, schema.value()));
    parts(schema, &mut |part| skeleton(part, false));
}

/// Checks a schema inside a junctor of `owner`.
fn constraint(schema: Field, owner: &Value) {
    // The one place where a junctor may name types.
    let spelled_out = json!([{"type": "integer"}, {"type": "string"}]);
    let mut lists = [&owner["anyOf"], &owner["allOf"][0]["anyOf"]].into_iter();
    let is_this = |option: &Value| std::ptr::eq(option, schema.value());
    if lists.any(|list| *list == spelled_out && list.items("").iter().any(is_this)) {
        return;
    }
    for keyword in schema.chosen(&DESCRIBING) {
        schema.at(keyword).forbidden("belongs outside allOf, anyOf, oneOf and not");
    }
    schema.at("properties").key("metadata").absent("cannot be constrained here");
    junctors(schema, &mut |part| constraint(part, owner));
    parts(schema, &mut |part| constraint(part, owner));
}

/// Whatever a junctor at the root constrains must also be described outside it.
fn is_described(constraint: Field, described: Field) {
    if !described.is_set() {
        return described
            .missing("allOf, anyOf, oneOf or not mentions it, so it must be described");
    }
    junctors(constraint, &mut |part| is_described(part, described));
    constraint.at("items").then(|items| is_described(items, described.at("items")));
    for (name, property) in constraint.at("properties").entries() {
        is_described(property, described.at("properties").key(name));
    }
}

fn default(schema: &Value, default: Field) {
    let Some(structural) = Structural::read(schema) else { return };
    match schema::unknown_fields(&structural.node(false), default.value()) {
        Ok(unknown) if unknown.is_empty() => {}
        Ok(unknown) => default.invalid(format_args!("has the unknown field {}", unknown[0])),
        Err(mismatch) => default.invalid(mismatch),
    }
    values::check(&structural, default, None, Stage::Plain);
}
