//! Fields that an apply would take from other managers, as the user is told of them.

use std::fmt::{self, Write};

use serde_json::Value;

use super::entry::{Entries, Entry, Operation};
use super::field_set::{Branch, FieldSet};
use crate::location::MAX_KEY_LENGTH;
use crate::meta::Meta;

/// The most conflicts that are listed.
const MAX_CONFLICTS: usize = 200;

/// One field with one other owner: a cause in the 409 reply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Conflict {
    /// The cause's `field`, such as `.spec.containers[name="web"].image`.
    pub field: String,
    /// The cause's `message`. Clients find the owner in it, after `conflict with`.
    pub message: String,
}

impl Conflict {
    /// The cause's `reason`.
    pub const REASON: &str = "FieldManagerConflict";
}

/// Every conflict of one apply; there is at least one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct Conflicts(pub Vec<Conflict>);

impl fmt::Display for Conflicts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.0.len();
        write!(out, "Apply failed with {count} conflict{}", if count == 1 { "" } else { "s" })?;
        out.write_str(": force it to take these fields over, or leave them out")?;
        self.0.iter().try_for_each(|found| write!(out, "\n- {}: {}", found.message, found.field))
    }
}

/// The conflicts that writing the fields in `written` has with `others`.
pub(super) fn find(others: &Entries, written: &FieldSet) -> Option<Conflicts> {
    let mut found = Vec::new();
    for entry in others.iter() {
        let contested = entry.fields.intersection(written);
        list(contested.root(), &mut String::new(), entry, &mut found);
    }
    (!found.is_empty()).then_some(Conflicts(found))
}

fn list(branch: Branch<'_>, path: &mut String, owner: &Entry, found: &mut Vec<Conflict>) {
    let length = path.len();
    for (step, below) in branch.children() {
        if found.len() == MAX_CONFLICTS {
            return;
        }
        path.extend(spell(step).chars().take(MAX_KEY_LENGTH));
        if below.is_member() {
            found.push(Conflict { field: path.clone(), message: message(owner) });
        }
        list(below, path, owner, found);
        path.truncate(length);
    }
}

fn spell(step: &str) -> String {
    match step.split_once(':').unwrap_or_default() {
        ("k", keys) => {
            let keys: Value = serde_json::from_str(keys).unwrap_or_default();
            let keys: Vec<_> =
                keys.entries("").map(|(key, value)| format!("{key}={value}")).collect();
            format!("[{}]", keys.join(","))
        }
        ("v", value) => format!("[={value}]"),
        (_, name) => format!(".{name}"),
    }
}

fn message(owner: &Entry) -> String {
    let mut message = format!("conflict with {:?}", owner.manager);
    if !owner.subresource.is_empty() {
        let _ = write!(message, " with subresource {:?}", owner.subresource);
    }
    if owner.operation == Operation::Update {
        let _ = write!(message, " using {}", owner.api_version.escape_debug());
    }
    message
}
