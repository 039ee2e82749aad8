//! Who set which field: `metadata.managedFields`, and server-side apply.
//!
//! Each manager has an [`entry`] that holds a [`field_set`]. An ordinary write takes over the
//! fields that [`compare`] finds changed. An [`apply`](mod@apply) owns the fields that it names: they
//! are [`merge`]d into the object, those that it no longer names are [`prune`]d, and changing
//! another manager's is a [`conflict`]. [`shape`] tells all of these how a value divides into
//! fields, and [`scope`] which fields a write can own.

mod apply;
mod compare;
mod conflict;
mod entry;
mod field_set;
mod merge;
mod prune;
mod scope;
mod shape;

use jiff::Timestamp;
use serde_json::{Value, json};

pub use apply::apply;
pub use conflict::{Conflict, Conflicts};

use crate::edit::Edit;
use crate::kind::Kind;
use crate::meta::Meta;
use entry::{Entries, Entry, Operation};

/// The `Content-Type` of a server-side apply. Its body is YAML or JSON.
pub const APPLY_MEDIA_TYPE: &str = "application/apply-patch+yaml";

const MANAGED_FIELDS: &str = "/metadata/managedFields";

/// Who is writing, through what, and when.
#[derive(Debug, Clone, Copy)]
pub struct Writer<'a> {
    /// The `fieldManager` of the request, or else its user agent up to the first `/`.
    pub manager: &'a str,
    /// The subresource in the URL.
    pub subresource: Option<&'a str>,
    /// The time of the request.
    pub now: Timestamp,
}

/// Why an apply was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The configuration does not fit its kind. The answer is 400.
    #[error("the configuration cannot be applied: {0}")]
    Invalid(String),
    /// It would change fields that other managers own. The answer is 409.
    #[error(transparent)]
    Conflicts(Conflicts),
}

/// Records a create, an update or a patch in `new`'s managed fields.
///
/// Call it on the conformed and defaulted object, before admission and preparation change it, so
/// that the writer owns only what it sent. Managed fields that the client sent replace the old ones
/// if they are well formed, and `[{}]` clears them, after which the object is not tracked again
/// until somebody applies to it.
pub fn record_update(kind: &Kind, old: Option<&Value>, new: &mut Value, writer: &Writer<'_>) {
    let sent = new.extract(MANAGED_FIELDS);
    let stored = old.map_or(&Value::Null, |old| old.at(MANAGED_FIELDS));
    let mut entries = if sent == *stored {
        Entries::stored(sent)
    } else {
        let sent = writer.subresource.is_none().then(|| Entries::sent(sent)).flatten();
        sent.unwrap_or_else(|| Entries::stored(stored.clone()))
    };
    match old {
        Some(_) if entries.is_empty() => {}
        Some(old) => update(kind, old, new, writer, &mut entries),
        None => update(kind, &blank(kind), new, writer, &mut entries),
    }
    entries.write_to(new);
}

/// Hands the fields that differ between `old` and `new` to the writer.
fn update(kind: &Kind, old: &Value, new: &Value, writer: &Writer<'_>, entries: &mut Entries) {
    let changes = scope::changes(kind, writer.subresource, old, new);
    entries.release(&changes);
    if !changes.written.is_empty() {
        let mut entry = entries.take(Entry::new(kind, writer, Operation::Update));
        entry.fields.add(changes.written);
        entry.touch(writer);
        entries.insert(entry);
    }
    entries.cap_updaters();
}

/// What an object is compared with when it is created.
fn blank(kind: &Kind) -> Value {
    let mut blank = json!({});
    kind.schema.conform(&mut blank).expect("an empty object has no field of a wrong type");
    blank
}
