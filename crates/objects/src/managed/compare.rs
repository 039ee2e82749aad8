//! Which fields a document has, and in which two documents differ.

use serde_json::{Map, Value};

use super::field_set::FieldSet;
use super::shape::{self, Shape};
use crate::schema::Node;

/// The difference between two values, below the values themselves.
#[derive(Default)]
pub(super) struct Changes {
    /// Added or modified.
    pub(super) written: FieldSet,
    pub(super) removed: FieldSet,
}

impl Changes {
    pub(super) fn between(node: &Node, old: &Value, new: &Value) -> Self {
        Self::below(Shape::of(node, old), Shape::of(node, new))
    }

    fn below(old: Shape<'_>, new: Shape<'_>) -> Self {
        let mut changes = Self::default();
        if let (Shape::Fields(object, _), _) | (_, Shape::Fields(object, _)) = (old, new) {
            let (old, new) = (fields(old), fields(new));
            for (key, value) in new.into_iter().flatten() {
                let before = old.and_then(|old| old.get(key));
                changes.note(
                    || shape::field_step(key),
                    shape::child(object, key),
                    before,
                    Some(value),
                );
            }
            for (key, value) in old.into_iter().flatten() {
                if !new.is_some_and(|new| new.contains_key(key)) {
                    changes.note(
                        || shape::field_step(key),
                        shape::child(object, key),
                        Some(value),
                        None,
                    );
                }
            }
        } else if let (Shape::Items(list, _), _) | (_, Shape::Items(list, _)) = (old, new) {
            let mut old = shape::by_step(list, items(old));
            for (step, new) in shape::by_step(list, items(new)) {
                changes.note_items(
                    &step,
                    &list.items,
                    &old.remove(&step).unwrap_or_default(),
                    &new,
                );
            }
            for (step, old) in old {
                changes.note_items(&step, &list.items, &old, &[]);
            }
        }
        changes
    }

    fn note(
        &mut self,
        step: impl Fn() -> String,
        node: &Node,
        old: Option<&Value>,
        new: Option<&Value>,
    ) {
        if old == new {
            return;
        }
        let [before, after] =
            [old, new].map(|value| value.map_or(Shape::Empty, |v| Shape::of(node, v)));
        let below = Self::below(before, after);
        let is_replaced = matches!(
            (before, after),
            (Shape::Whole, _) | (_, Shape::Whole) | (Shape::Empty, Shape::Empty)
        );
        self.written.insert(&step, new.is_some() && (old.is_none() || is_replaced), below.written);
        self.removed.insert(&step, new.is_none(), below.removed);
    }

    /// Items that share a step cannot be told apart, so together they count as one whole value.
    fn note_items(&mut self, step: &str, node: &Node, old: &[&Value], new: &[&Value]) {
        if old == new {
            return;
        }
        let step = || step.to_owned();
        let single = |items: &'_ [&'_ Value]| items.len() == 1;
        let (before, after) =
            (old.first().filter(|_| single(old)), new.first().filter(|_| single(new)));
        self.note(step, node, before.copied(), after.copied());
        if new.len() > 1 {
            self.written.insert(step, true, FieldSet::default());
        } else if old.len() > 1 {
            self.removed.insert(step, true, FieldSet::default());
        }
    }
}

fn fields(shape: Shape<'_>) -> Option<&Map<String, Value>> {
    if let Shape::Fields(_, map) = shape { Some(map) } else { None }
}

fn items(shape: Shape<'_>) -> &[Value] {
    if let Shape::Items(_, items) = shape { items } else { &[] }
}

/// The fields that applying `value` lays claim to. A struct or a list that merely leads to such
/// fields is not among them.
pub(super) fn claimed(node: &Node, value: &Value) -> FieldSet {
    let mut set = FieldSet::default();
    match Shape::of(node, value) {
        Shape::Fields(object, map) => {
            for (key, value) in map {
                let node = shape::child(object, key);
                let shape = Shape::of(node, value);
                let leads_on =
                    shape.has_parts() || matches!(shape, Shape::Empty) && value.is_array();
                let member = !leads_on || object.field(key).is_none();
                set.insert(|| shape::field_step(key), member, claimed(node, value));
            }
        }
        Shape::Items(list, items) => {
            for (step, items) in shape::by_step(list, items) {
                let below = if let [item] = items[..] {
                    claimed(&list.items, item)
                } else {
                    FieldSet::default()
                };
                set.insert(|| step, true, below);
            }
        }
        Shape::Whole | Shape::Empty => {}
    }
    set
}
