//! Removes what a manager applied last time and nobody owns any more.

use serde_json::Value;

use super::field_set::Branch;
use super::shape::{self, Shape};
use crate::schema::Node;

/// `last` is what the manager owned below `value`, and `owned` what anybody owns there now.
pub(super) fn prune(node: &Node, value: &mut Value, last: Branch<'_>, owned: Option<Branch<'_>>) {
    let keep = |step: &str, node: &Node, part: &mut Value, is_struct_field: bool| {
        let Some(last) = last.child(step) else { return true };
        let owned = owned.and_then(|owned| owned.child(step));
        // To own anything in a struct's field is to own the field, so that it goes with the
        // defaults that were filled into it, and stays while anybody has a part of it.
        let holds = |branch: Branch<'_>| is_struct_field || branch.is_member();
        if holds(last) && !owned.is_some_and(holds) {
            return false;
        }
        let had_parts = Shape::of(node, part).has_parts();
        prune(node, part, last, owned);
        !had_parts || Shape::of(node, part).has_parts() || owned.is_some_and(Branch::is_member)
    };
    match (value, shape::object(node), shape::list(node)) {
        (Value::Object(map), Some(object), _) => map.retain(|key, part| {
            let is_struct_field = object.field(key).is_some();
            keep(&shape::field_step(key), shape::child(object, key), part, is_struct_field)
        }),
        (Value::Array(items), _, Some(list)) => items.retain_mut(|item| {
            shape::item_step(list, item).is_none_or(|step| keep(&step, &list.items, item, false))
        }),
        _ => {}
    }
}
