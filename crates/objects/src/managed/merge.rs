//! Lays an applied configuration over an object.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::Error;
use super::shape::{self, Shape};
use crate::location::Location;
use crate::schema::{List, Node};

pub(super) fn merge(
    node: &Node,
    live: &mut Value,
    config: &Value,
    at: &Location<'_>,
) -> Result<(), Error> {
    match Shape::of(node, config) {
        Shape::Empty if Shape::of(node, live).has_parts() => {}
        Shape::Empty | Shape::Whole => live.clone_from(config),
        Shape::Fields(object, fields) => {
            if !live.is_object() {
                *live = Value::Null;
            }
            for (key, value) in fields {
                merge(shape::child(object, key), &mut live[key], value, &at.key(key))?;
            }
        }
        Shape::Items(list, items) => {
            let live_items = live.as_array_mut().map(std::mem::take).unwrap_or_default();
            *live = Value::Array(merge_items(list, live_items, items, at)?);
        }
    }
    Ok(())
}

/// The configuration's items come in its order. Each item that only the object has stays ahead of
/// the shared item that followed it.
fn merge_items(
    list: &List,
    live: Vec<Value>,
    config: &[Value],
    at: &Location<'_>,
) -> Result<Vec<Value>, Error> {
    let steps = steps_of(list, config, at)?;
    let applied: HashSet<&str> = steps.iter().map(String::as_str).collect();
    let mut shared = HashMap::new();
    let mut slots = Vec::with_capacity(live.len());
    for item in live {
        slots.push(match shape::item_step(list, &item).and_then(|step| applied.get(&*step)) {
            Some(step) => {
                // One applied item replaces several of the same key outright.
                shared.entry(*step).and_modify(|first| *first = Value::Null).or_insert(item);
                Slot::Shared(step)
            }
            None => Slot::Unapplied(item),
        });
    }

    let (mut slots, mut merged, mut waiting) = (slots.into_iter(), Vec::new(), Vec::new());
    for (index, (step, item)) in steps.iter().zip(config).enumerate() {
        let counterpart = shared.remove(&**step);
        let is_shared = counterpart.is_some();
        let mut result = counterpart.unwrap_or_default();
        merge(&list.items, &mut result, item, &at.index(index))?;
        waiting.push(result);
        if is_shared {
            let ahead =
                slots.by_ref().take_while(|slot| !matches!(slot, Slot::Shared(s) if s == step));
            merged.extend(ahead.filter_map(Slot::unapplied));
            merged.append(&mut waiting);
        }
    }
    merged.extend(slots.filter_map(Slot::unapplied));
    merged.append(&mut waiting);
    Ok(merged)
}

/// A place in the object's list.
enum Slot<'s> {
    Shared(&'s str),
    Unapplied(Value),
}

impl Slot<'_> {
    fn unapplied(self) -> Option<Value> {
        if let Self::Unapplied(item) = self { Some(item) } else { None }
    }
}

fn steps_of(list: &List, config: &[Value], at: &Location<'_>) -> Result<Vec<String>, Error> {
    let mut seen = HashSet::new();
    let step = |(index, item)| match shape::item_step(list, item) {
        Some(step) if seen.insert(step.clone()) => Ok(step),
        Some(_) => {
            Err(Error::Invalid(format!("{} has the key of an earlier item", at.index(index))))
        }
        None => {
            Err(Error::Invalid(format!("{} lacks the fields that identify it", at.index(index))))
        }
    };
    config.iter().enumerate().map(step).collect()
}
