//! What a round trip through Go's types does to a document.

use serde_json::{Map, Value};

use super::{Field, Mismatch, Node, Object, Scalar, WhenEmpty};
use crate::location::{Findings, Location};

/// Conforms `value` to `node`, noting the unknown fields that it removes.
pub(super) fn conform(
    node: &Node,
    value: &mut Value,
    at: &Location<'_>,
    unknown: &mut Findings,
) -> Result<(), Mismatch> {
    let node = node.resolve();
    match (node, &mut *value) {
        (Node::Scalar(Scalar::Bytes), Value::Null) => *value = "".into(),
        (_, Value::Null) => *value = zero(node),
        (Node::Scalar(scalar), _) => {
            scalar.conform(value).ok_or_else(|| Mismatch::new(at, scalar.expected()))?;
        }
        (Node::List(list), Value::Array(items)) => {
            for (index, item) in items.iter_mut().enumerate() {
                conform(&list.items, item, &at.index(index), unknown)?;
            }
        }
        (Node::List(_), _) => return Err(Mismatch::new(at, "a list")),
        (Node::Object(object), Value::Object(map)) => conform_object(object, map, at, unknown)?,
        (Node::Object(_), _) => return Err(Mismatch::new(at, "an object")),
        (Node::OneOf(members), _) => {
            let fits = |member: &&Field| match member.node.resolve() {
                Node::List(_) => value.is_array(),
                Node::Object(_) => value.is_object(),
                _ => value.is_boolean(),
            };
            let member = members.iter().find(fits).ok_or_else(|| Mismatch::new(at, "a schema"))?;
            conform(&member.node, value, at, unknown)?;
        }
        (Node::Raw | Node::Any | Node::Named(_), _) => {}
    }
    Ok(())
}

fn conform_object(
    object: &Object,
    map: &mut Map<String, Value>,
    at: &Location<'_>,
    unknown: &mut Findings,
) -> Result<(), Mismatch> {
    retain(map, |key, value| {
        let at = at.key(key);
        match (object.field(key), &object.others) {
            (Some(field), _) => conform_field(field, value, &at, unknown),
            (None, Some(others)) => conform(others, value, &at, unknown).map(|()| true),
            (None, None) => {
                unknown.note(&at);
                Ok(false)
            }
        }
    })?;
    add_missing(object, map);
    Ok(())
}

/// Says whether the field stays.
fn conform_field(
    field: &Field,
    value: &mut Value,
    at: &Location<'_>,
    unknown: &mut Findings,
) -> Result<bool, Mismatch> {
    if !value.is_null() {
        conform(&field.node, value, at, unknown)?;
    }
    let is_zero = match (field.node.resolve(), &*value) {
        (_, Value::Null) => true,
        _ if !matches!(field.when_empty, WhenEmpty::Omitted | WhenEmpty::Zero) => false,
        (Node::Scalar(_), Value::String(text)) => text.is_empty(),
        (Node::Scalar(_), other) => *other == 0 || *other == false,
        (Node::List(_), Value::Array(items)) => items.is_empty(),
        (Node::Object(object), Value::Object(map)) => object.others.is_some() && map.is_empty(),
        _ => false,
    };
    match field.when_empty {
        WhenEmpty::Omitted | WhenEmpty::Optional => return Ok(!is_zero),
        // Storage cannot tell an empty list from none, so both come back as null.
        WhenEmpty::Zero if is_zero && *value != "" => *value = zero(&field.node),
        _ => {}
    }
    Ok(true)
}

fn add_missing(object: &Object, map: &mut Map<String, Value>) {
    for field in &object.fields {
        let is_written = matches!(field.when_empty, WhenEmpty::Null | WhenEmpty::Zero);
        if is_written && !map.contains_key(&*field.name) {
            let is_null = field.when_empty == WhenEmpty::Null;
            map.insert(
                field.name.to_string(),
                if is_null { Value::Null } else { zero(&field.node) },
            );
        }
    }
}

fn zero(node: &Node) -> Value {
    match node.resolve() {
        Node::Scalar(scalar) => scalar.zero(),
        Node::Object(object) if object.others.is_none() => {
            let mut map = Map::new();
            add_missing(object, &mut map);
            Value::Object(map)
        }
        _ => Value::Null,
    }
}

/// [`Map::retain`] with a test that can fail, after which the remaining entries are left alone.
pub(super) fn retain(
    map: &mut Map<String, Value>,
    mut keep: impl FnMut(&str, &mut Value) -> Result<bool, Mismatch>,
) -> Result<(), Mismatch> {
    let mut outcome = Ok(());
    map.retain(|key, value| {
        outcome.is_err()
            || keep(key, value).unwrap_or_else(|mismatch| {
                outcome = Err(mismatch);
                true
            })
    });
    outcome
}
