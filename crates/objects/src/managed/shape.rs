//! How a value divides into parts that can have different owners, and what each part is called.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::schema::{List, ListType, Node, Object};

/// A map about which the schema says nothing.
static OPEN: Object =
    Object { fields: Vec::new(), others: None, others_nullable: true, atomic: false };

#[derive(Clone, Copy)]
pub(super) enum Shape<'a> {
    /// One value with one set of owners.
    Whole,
    /// Null, or an empty list or map that would otherwise have parts.
    Empty,
    Fields(&'a Object, &'a Map<String, Value>),
    Items(&'a List, &'a [Value]),
}

impl<'a> Shape<'a> {
    pub(super) fn of(node: &'a Node, value: &'a Value) -> Self {
        match (object(node), list(node), value) {
            (Some(object), _, Value::Object(map)) if !map.is_empty() => Self::Fields(object, map),
            (_, Some(list), Value::Array(items)) if !items.is_empty() => Self::Items(list, items),
            (Some(_), _, Value::Object(_) | Value::Null)
            | (_, Some(_), Value::Array(_) | Value::Null) => Self::Empty,
            _ => Self::Whole,
        }
    }

    pub(super) fn has_parts(self) -> bool {
        matches!(self, Self::Fields(..) | Self::Items(..))
    }
}

/// The schema of a map whose keys can have different owners.
pub(super) fn object(node: &Node) -> Option<&Object> {
    match node.resolve() {
        Node::Object(object) if !object.atomic => Some(object),
        Node::Any => Some(&OPEN),
        _ => None,
    }
}

/// The schema of a list whose items can have different owners.
pub(super) fn list(node: &Node) -> Option<&List> {
    match node.resolve() {
        Node::List(list) if !matches!(list.list_type, ListType::Atomic) => Some(list),
        _ => None,
    }
}

pub(super) fn child<'a>(object: &'a Object, key: &str) -> &'a Node {
    object.child(key).unwrap_or(&Node::Any)
}

pub(super) fn field_step(key: &str) -> String {
    ["f:", key].concat()
}

/// The step to an item, unless the item lacks all of its keys.
pub(super) fn item_step(list: &List, item: &Value) -> Option<String> {
    let ListType::Map(keys) = &list.list_type else {
        return (!item.is_null()).then(|| format!("v:{item}"));
    };
    let (fields, schema) = (item.as_object()?, list.items.as_object()?);
    let given = |key: &str| fields.get(key).filter(|value| !value.is_null());
    let value = |key: &str| given(key).or_else(|| schema.field(key)?.default.as_ref());
    let present: BTreeMap<_, _> = keys.iter().filter_map(|key| Some((key, value(key)?))).collect();
    let json = serde_json::to_string(&present).ok()?;
    (!present.is_empty()).then(|| ["k:", &json].concat())
}

/// A list's items by their steps. Stored lists can have several under one, such as two
/// environment variables of the same name.
pub(super) fn by_step<'v>(list: &List, items: &'v [Value]) -> BTreeMap<String, Vec<&'v Value>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for item in items {
        if let Some(step) = item_step(list, item) {
            groups.entry(step).or_default().push(item);
        }
    }
    groups
}
