//! Bounds on what a document may cost, whatever its encoding.
//!
//! A limit on bytes is not enough: a few bytes can nest deeper than the stack, ask for a copy of
//! everything before them, or stand for a value that takes a hundred times more memory.

use serde_json::Value;

/// The deepest nesting of lists and maps. It leaves room, below the 128 levels that `serde_json`
/// reads, for what managed fields, lists and watch events add.
pub const MAX_DEPTH: usize = 100;
/// The most values in one request body, counting scalars, lists and maps.
pub const MAX_VALUES: usize = 200_000;
/// The most values that YAML anchors and aliases, or a JSON patch, may copy.
pub(crate) const MAX_COPIED_VALUES: usize = 100_000;
/// The most bytes of keys and strings in those copies.
pub const MAX_COPIED_BYTES: usize = 3 << 20;

/// A limit that was passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Exceeded {
    #[error("lists and maps may be nested at most {MAX_DEPTH} deep")]
    Depth,
    #[error("a document may hold at most {MAX_VALUES} values")]
    Values,
    #[error("at most {MAX_COPIED_VALUES} values and {MAX_COPIED_BYTES} bytes may be copied")]
    Copies,
}

/// What one input may still use.
pub(crate) struct Allowance {
    values: usize,
    copied_values: usize,
    copied_bytes: usize,
}

impl Allowance {
    pub(crate) fn for_request() -> Self {
        Self {
            values: MAX_VALUES,
            copied_values: MAX_COPIED_VALUES,
            copied_bytes: MAX_COPIED_BYTES,
        }
    }

    /// A user's own file may be as long as they like: it may be a dump of a whole cluster.
    pub(crate) fn for_file() -> Self {
        Self { values: usize::MAX, ..Self::for_request() }
    }

    /// Accounts for one value, inside `depth` lists and maps.
    pub(crate) fn value(&mut self, depth: usize) -> Result<(), Exceeded> {
        self.values = self.values.checked_sub(1).ok_or(Exceeded::Values)?;
        if depth > MAX_DEPTH { Err(Exceeded::Depth) } else { Ok(()) }
    }

    /// Accounts for putting a copy of `value` inside `depth` lists and maps.
    pub(crate) fn copy(&mut self, value: &Value, depth: usize) -> Result<(), Exceeded> {
        if depth > MAX_DEPTH {
            return Err(Exceeded::Depth);
        }
        self.copied_values = self.copied_values.checked_sub(1).ok_or(Exceeded::Copies)?;
        match value {
            Value::String(text) => self.copy_text(text),
            Value::Array(items) => items.iter().try_for_each(|item| self.copy(item, depth + 1)),
            Value::Object(map) => map.iter().try_for_each(|(key, value)| {
                self.copy_text(key)?;
                self.copy(value, depth + 1)
            }),
            _ => Ok(()),
        }
    }

    fn copy_text(&mut self, text: &str) -> Result<(), Exceeded> {
        self.copied_bytes = self.copied_bytes.checked_sub(text.len()).ok_or(Exceeded::Copies)?;
        Ok(())
    }
}

/// What copying or hashing `value` costs: one for each value in it, and more for long text.
pub fn weight(value: &Value) -> usize {
    const SHORT: usize = 64;
    1 + match value {
        Value::String(text) => text.len() / SHORT,
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(map) => map.iter().map(|(key, it)| key.len() / SHORT + weight(it)).sum(),
        _ => 0,
    }
}

/// Checks that `value` is not too deep to be put inside `depth` lists and maps.
pub(crate) fn check_depth(value: &Value, depth: usize) -> Result<(), Exceeded> {
    match value {
        _ if depth > MAX_DEPTH => Err(Exceeded::Depth),
        Value::Array(items) => items.iter().try_for_each(|item| check_depth(item, depth + 1)),
        Value::Object(map) => map.values().try_for_each(|value| check_depth(value, depth + 1)),
        _ => Ok(()),
    }
}
