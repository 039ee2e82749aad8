//! Removes from a custom resource what its schema does not mention.

use serde_json::Value;

use super::conform::{conform, retain};
use super::{Mismatch, Node, WhenEmpty};
use crate::location::{Findings, Location};

/// Prunes `value`, noting the unknown fields. A value of the wrong type is left for validation to
/// report, except within built-in types such as the metadata.
pub(super) fn prune(
    node: &Node,
    value: &mut Value,
    at: &Location<'_>,
    unknown: &mut Findings,
) -> Result<(), Mismatch> {
    match (node, &mut *value) {
        (Node::Named(_), _) => conform(node, value, at, unknown),
        (Node::List(list), Value::Array(items)) => (items.iter_mut().enumerate())
            .try_for_each(|(index, item)| prune(&list.items, item, &at.index(index), unknown)),
        (Node::Object(object), Value::Object(map)) => retain(map, |key, value| {
            let (node, nullable) = match (object.field(key), &object.others) {
                (Some(field), _) => (&field.node, field.when_empty == WhenEmpty::Untouched),
                (None, Some(others)) => (others, object.others_nullable),
                (None, None) => {
                    unknown.note(&at.key(key));
                    return Ok(false);
                }
            };
            if value.is_null() {
                return Ok(nullable);
            }
            prune(node, value, &at.key(key), unknown).map(|()| true)
        }),
        _ => Ok(()),
    }
}
