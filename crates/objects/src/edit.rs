//! Changing a document by JSON pointer, without ever panicking on its shape.
//!
//! In [`Edit::each`], [`Edit::fill`], [`Edit::fill_zero`] and [`Edit::remove`], the step `*` stands for
//! every item of a list, and nothing happens below a parent that is absent. So a default reads as
//! `spec.fill("/volumes/*/secret/defaultMode", 0o644)`.

use serde_json::{Map, Value};

use crate::meta::Meta;
use crate::pointer::{first_step, last_step, steps, unescape};

/// Editors for any document.
pub trait Edit {
    /// The value at `pointer`, made null if absent, with the objects that lead to it.
    fn make(&mut self, pointer: &str) -> &mut Value;

    /// Calls `visit` on each value other than null that `pattern` finds.
    fn each(&mut self, pattern: &str, visit: impl FnMut(&mut Value));

    /// Removes whatever `pattern` finds.
    fn remove(&mut self, pattern: &str);

    /// Removes and returns the value at `pointer`, or null.
    fn extract(&mut self, pointer: &str) -> Value;

    /// Gives absent fields a value.
    fn fill(&mut self, pattern: &str, value: impl Into<Value> + Clone);

    /// Gives a value to fields that are absent, or that are always written and hold `""` or 0.
    fn fill_zero(&mut self, pattern: &str, value: impl Into<Value> + Clone);

    /// Sets a field, making the objects that lead to it. Setting null removes it.
    fn set(&mut self, pointer: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => _ = self.extract(pointer),
            value => *self.make(pointer) = value,
        }
    }

    /// Makes the field at `pointer` what it is in `source`, be that absent.
    fn copy(&mut self, pointer: &str, source: &Value) {
        self.set(pointer, source.at(pointer).clone());
    }

    /// Moves a field, if it is there.
    fn rename(&mut self, from: &str, to: &str) {
        let value = self.extract(from);
        self.set(to, value);
    }

    /// Keeps the items of the list at `pointer` that `keep` accepts. A list left empty is removed.
    fn retain(&mut self, pointer: &str, keep: impl FnMut(&Value) -> bool) {
        if let Value::Array(mut items) = self.extract(pointer) {
            items.retain(keep);
            self.set(pointer, (!items.is_empty()).then_some(items));
        }
    }

    /// Appends to the list at `pointer`, making it if need be.
    fn push(&mut self, pointer: &str, item: impl Into<Value>) {
        match self.make(pointer) {
            Value::Array(items) => items.push(item.into()),
            other => *other = Value::Array(vec![item.into()]),
        }
    }
}

impl Edit for Value {
    fn make(&mut self, pointer: &str) -> &mut Value {
        steps(pointer).map(unescape).fold(self, |value, key| {
            if !value.is_object() {
                *value = Map::new().into();
            }
            &mut value[&*key]
        })
    }

    fn each(&mut self, pattern: &str, mut visit: impl FnMut(&mut Value)) {
        walk(self, pattern, &mut visit);
    }

    fn remove(&mut self, pattern: &str) {
        with_parents(self, pattern, &mut |parent, key| _ = parent.remove(key));
    }

    fn extract(&mut self, pointer: &str) -> Value {
        let mut taken = None;
        with_parents(self, pointer, &mut |parent, key| taken = parent.remove(key));
        taken.unwrap_or_default()
    }

    fn fill(&mut self, pattern: &str, value: impl Into<Value> + Clone) {
        fill_where(self, pattern, Value::is_null, &|| value.clone().into());
    }

    fn fill_zero(&mut self, pattern: &str, value: impl Into<Value> + Clone) {
        let is_zero = |found: &Value| found.is_null() || found == "" || found == 0;
        fill_where(self, pattern, is_zero, &|| value.clone().into());
    }
}

fn walk(value: &mut Value, pattern: &str, visit: &mut dyn FnMut(&mut Value)) {
    let Some((step, rest)) = first_step(pattern) else {
        if !value.is_null() {
            visit(value);
        }
        return;
    };
    match value {
        Value::Array(items) if step == "*" => {
            items.iter_mut().for_each(|item| walk(item, rest, visit));
        }
        Value::Object(fields) => {
            if let Some(field) = fields.get_mut(&*unescape(step)) {
                walk(field, rest, visit);
            }
        }
        _ => {}
    }
}

type Fields = Map<String, Value>;

/// Calls `visit` with each object that would hold the pattern's last step, and with that step.
fn with_parents(value: &mut Value, pattern: &str, visit: &mut dyn FnMut(&mut Fields, &str)) {
    let Some((parents, key)) = last_step(pattern) else { return };
    let key = unescape(key);
    walk(value, parents, &mut |parent| {
        if let Value::Object(fields) = parent {
            visit(fields, &key);
        }
    });
}

fn fill_where(
    value: &mut Value,
    pattern: &str,
    vacant: fn(&Value) -> bool,
    new: &dyn Fn() -> Value,
) {
    with_parents(value, pattern, &mut |parent, key| {
        if parent.get(key).is_none_or(vacant) {
            parent.insert(key.to_owned(), new());
        }
    });
}
