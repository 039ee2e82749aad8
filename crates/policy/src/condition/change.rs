//! Which fields a write may change, and whether it keeps to them.

use std::fmt;

use serde_json::Value;

/// Metadata that the server writes, which never counts as a caller's change.
const SERVER_OWNED: [&str; 7] = [
    "/apiVersion",
    "/kind",
    "/metadata/creationTimestamp",
    "/metadata/generation",
    "/metadata/managedFields",
    "/metadata/resourceVersion",
    "/metadata/uid",
];

/// A field that may change, with everything under it.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// A JSON pointer.
    pub field: String,
    /// The only value that it may take, if there is just one.
    pub to: Option<Value>,
}

impl Change {
    pub fn any(field: &str) -> Self {
        Self { field: field.to_owned(), to: None }
    }

    pub(crate) fn only_to(field: &str, value: impl Into<Value>) -> Self {
        Self { field: field.to_owned(), to: Some(value.into()) }
    }
}

/// Walks two documents together. `at` is the pointer to `old` and `new`.
pub(super) fn only_changes(
    allowed: &[Change],
    old: &Value,
    new: &Value,
    at: &mut String,
) -> Result<(), String> {
    let permits =
        |change: &Change| change.field == *at && change.to.as_ref().is_none_or(|only| only == new);
    if old == new || SERVER_OWNED.contains(&at.as_str()) || allowed.iter().any(permits) {
        return Ok(());
    }
    // An empty object can mean something that an absent one does not: a selector of everything.
    let is_void = |value: &Value| {
        value.is_null() && (at.matches('/').count() < 2 || at.starts_with("/metadata/"))
    };
    if !(old.is_object() || is_void(old)) || !(new.is_object() || is_void(new)) {
        return Err(format!("{} would change", at.escape_debug()));
    }
    let added =
        new.as_object().into_iter().flat_map(|new| new.keys()).filter(|key| old.get(key).is_none());
    for key in old.as_object().into_iter().flat_map(|old| old.keys()).chain(added) {
        let parent = at.len();
        at.push('/');
        at.push_str(&key.replace('~', "~0").replace('/', "~1"));
        only_changes(allowed, &old[key], &new[key], at)?;
        at.truncate(parent);
    }
    Ok(())
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.to {
            Some(value) => write!(f, "{} (to {value})", self.field),
            None => write!(f, "{}", self.field.escape_debug()),
        }
    }
}
