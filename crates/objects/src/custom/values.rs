//! Checks a custom resource's values against its schema.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use serde_json::{Map, Number, Value};

use super::format;
use super::structural::{Additional, Merging, Structural};
use crate::field_error::ErrorKind;
use crate::limits::Exceeded;
use crate::meta::Meta;
use crate::names;
use crate::validation::{self, Field, metadata};

/// How far a value has come.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// Its defaults may be missing: it is a default itself, or its status has been reset.
    Plain,
    /// It is an object whose fields have been defaulted.
    Resource,
    /// It has been defaulted, so a missing default is one that did not fit.
    Defaulted,
}

/// Checks `field`. What equals its `old` value passes, so that a stricter schema does not lock the
/// objects that were stored before it.
pub(super) fn check(schema: &Structural, field: Field, old: Option<&Value>, stage: Stage) {
    let value = field.value();
    if old == Some(value) {
        return;
    }
    if let Some(expected) = wrong_type(schema, value) {
        field.report(ErrorKind::TypeInvalid, format_args!("must be of type {expected}"));
    }
    if !schema.choices.is_empty() && !schema.choices.contains(value) {
        let spell = |choice: &Value| choice.as_str().map_or_else(|| choice.to_string(), Into::into);
        let choices: Vec<String> = schema.choices.iter().take(50).map(spell).collect();
        field.unsupported(&choices.iter().map(String::as_str).collect::<Vec<_>>());
    }
    match value {
        Value::Null => return,
        Value::Bool(_) => {}
        Value::Number(value) => number(schema, field, value),
        Value::String(text) => string(schema, field, text),
        Value::Array(_) => list(schema, field, old, stage),
        Value::Object(map) => object(schema, field, map, old, stage),
    }
    alternatives(schema, field);
}

fn wrong_type<'s>(schema: &'s Structural, value: &Value) -> Option<&'s str> {
    let expected = if schema.int_or_string { "integer or string" } else { &schema.type_name };
    let fits = match value {
        Value::Null => schema.nullable,
        Value::Bool(_) => expected == "boolean",
        Value::Number(number) => {
            expected == "number" || expected.starts_with("integer") && number.is_i64()
        }
        Value::String(_) => expected.ends_with("string"),
        Value::Array(_) => expected == "array",
        Value::Object(_) => expected == "object",
    };
    (!fits && !expected.is_empty()).then_some(expected)
}

fn number(schema: &Structural, field: Field, value: &Number) {
    let compare = |bound: &Number| match (value.as_i64(), bound.as_i64()) {
        (Some(value), Some(bound)) => Some(value.cmp(&bound)),
        _ => value.as_f64().partial_cmp(&bound.as_f64()),
    };
    for (bound, exclusive, wrong, words) in [
        (&schema.minimum, schema.exclusive_minimum, Ordering::Less, ["at least", "above"]),
        (&schema.maximum, schema.exclusive_maximum, Ordering::Greater, ["at most", "below"]),
    ] {
        if let Some(bound) = bound {
            let holds = compare(bound).is_some_and(|is| is != wrong && !(exclusive && is.is_eq()));
            field.ensure(holds, format_args!("must be {} {bound}", words[usize::from(exclusive)]));
        }
    }
    if let Some(factor) = schema.multiple_of {
        let times = value.as_f64().unwrap_or_default() / factor;
        let holds =
            factor > 0.0 && (times - times.round()).abs() <= times.abs() * f64::EPSILON * 4.0;
        field.ensure(holds, format_args!("must be a multiple of {factor}"));
    }
}

fn string(schema: &Structural, field: Field, text: &str) {
    let length = || text.chars().count() as i64;
    if let Some(most) = schema.max_length.filter(|most| length() > *most) {
        field.report(ErrorKind::TooLong, format_args!("must have at most {most} characters"));
    } else if let Some(least) = schema.min_length.filter(|least| length() < *least) {
        field.invalid(format_args!("must have at least {least} characters"));
    } else if let Some(pattern) = schema.pattern.as_ref().filter(|pattern| !pattern.matches(text)) {
        field.invalid(format_args!("must match the pattern {:.500}", pattern.source));
    }
    if !format::holds(&schema.format, text) {
        field.report(ErrorKind::TypeInvalid, format_args!("must be a valid {}", schema.format));
    }
}

fn count(field: Field, count: usize, least: Option<i64>, most: Option<i64>) {
    if let Some(least) = least {
        field.ensure(count as i64 >= least, format_args!("must have at least {least} items"));
    }
    if let Some(most) = most {
        field.max_items(most.try_into().unwrap_or(0));
    }
}

fn list<'v>(schema: &Structural, field: Field<'v, '_>, old: Option<&'v Value>, stage: Stage) {
    count(field, field.len(), schema.min_items, schema.max_items);
    let identity = |item: &'v Value| match schema.list_type {
        Merging::Map => schema.list_keys.iter().map(|key| &item[key]).collect(),
        _ => vec![item],
    };
    if matches!(schema.list_type, Merging::Map | Merging::Set) {
        let mut seen = HashSet::new();
        field
            .items()
            .filter(|item| !seen.insert(identity(item.value())))
            .for_each(|item| item.duplicate());
    }
    // Only keys can say which old item a new one continues.
    let before =
        old.filter(|_| schema.list_type == Merging::Map).map_or(&[][..], |old| old.items(""));
    let before: HashMap<_, _> = before.iter().map(|item| (identity(item), item)).collect();
    let Some(items) = &schema.items else { return };
    for item in field.items() {
        let old = if before.is_empty() { None } else { before.get(&identity(item.value())) };
        check(items, item, old.copied(), stage);
    }
}

fn object(
    schema: &Structural,
    field: Field,
    map: &Map<String, Value>,
    old: Option<&Value>,
    stage: Stage,
) {
    count(field, map.len(), schema.min_properties, schema.max_properties);
    for name in schema.required.iter().filter(|name| !map.contains_key(*name)) {
        field.at(name).missing("");
    }
    let mut defaulted = schema.properties.iter().filter(|(_, property)| property.default.is_some());
    if stage == Stage::Defaulted && defaulted.any(|(name, _)| !map.contains_key(name)) {
        field.report(ErrorKind::TooLong, format_args!("too many defaults: {}", Exceeded::Copies));
    }
    let below = if stage == Stage::Plain { stage } else { Stage::Defaulted };
    for (key, value) in map {
        match (schema.child(key), &schema.additional_properties) {
            (Some(child), _) => {
                check(child, field.at(key).holding(value), old.and_then(|old| old.get(key)), below);
            }
            (None, Some(Additional::Allowed(false))) => {
                field.invalid(format_args!("must not have the key {key:.100}"));
            }
            (None, _) => {}
        }
    }
    if schema.embedded_resource && stage != Stage::Resource {
        embedded_resource(field);
    }
}

fn embedded_resource(resource: Field) {
    resource.at("apiVersion").required().then(|api_version| {
        let text = api_version.text();
        let holds = !text.is_empty() && text.matches('/').count() <= 1;
        api_version.ensure(holds, "must be a version, or a group and a version");
    });
    resource.at("kind").required().syntax(super::definition::kind_name);
    resource.at("metadata").then(|metadata| {
        metadata.at("name").syntax(names::path_segment);
        metadata.at("namespace").syntax(names::dns_label);
        metadata::labels_and_annotations(metadata);
    });
}

/// Each option is checked once, or nested ones would take exponential time.
fn alternatives(schema: &Structural, field: Field) {
    let faults = |option: &Structural| {
        validation::check(field.value(), |alone| check(option, alone, None, Stage::Plain))
    };
    schema.all_of.iter().for_each(|part| check(part, field, None, Stage::Plain));
    for (options, most, rule) in [
        (&schema.any_of, usize::MAX, "must fit at least one of the schemas in anyOf"),
        (&schema.one_of, 1, "must fit exactly one of the schemas in oneOf"),
    ] {
        let outcomes: Vec<_> = options.iter().map(faults).collect();
        let fitting = outcomes.iter().filter(|faults| faults.is_empty()).count();
        if options.is_empty() || (1..=most).contains(&fitting) {
            continue;
        }
        field.invalid(rule);
        for fault in outcomes.into_iter().min_by_key(Vec::len).into_iter().flatten() {
            let place = if fault.path.is_empty() { field } else { field.at(&fault.path) };
            place.report(fault.kind, &fault.message);
        }
    }
    if schema.not.as_ref().is_some_and(|forbidden| faults(forbidden).is_empty()) {
        field.invalid("must not fit the schema in not");
    }
}
