//! The tables that `kubectl get` shows: a kind's columns, and an object's cells.

pub mod format;

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::kind::Kind;
use crate::meta::Meta;

type Cell = Arc<dyn Fn(&Value, Timestamp) -> Value + Send + Sync>;

/// One column of a kind's table.
#[derive(Clone)]
pub struct Column {
    /// The heading.
    pub name: String,
    /// The OpenAPI type of its cells: `string`, `integer`, `number`, `boolean` or `date`.
    pub cell_type: String,
    /// A hint to clients, such as `name`.
    pub format: String,
    /// What the column shows, where the heading does not say it.
    pub description: String,
    /// 0 for columns that are always shown, more for those of `-o wide`.
    pub priority: i64,
    cell: Cell,
}

impl Column {
    /// A column of type `string`, whose cells depend on the object and the time.
    pub(crate) fn timed<C: Into<Value>>(
        name: &str,
        cell: impl Fn(&Value, Timestamp) -> C + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.to_owned(),
            cell_type: "string".to_owned(),
            format: String::new(),
            description: String::new(),
            priority: 0,
            cell: Arc::new(move |object, now| cell(object, now).into()),
        }
    }

    /// A column of type `string`, whose cells depend on the object alone.
    pub(crate) fn new<C: Into<Value>>(
        name: &str,
        cell: impl Fn(&Value) -> C + Send + Sync + 'static,
    ) -> Self {
        Self::timed(name, move |object, _| cell(object))
    }

    /// The object's name.
    pub(crate) fn name() -> Self {
        Self { format: "name".to_owned(), ..Self::text("Name", "/metadata/name") }
    }

    /// The object's name, marked if this annotation makes it the default of its kind.
    pub(crate) fn name_marking_default(annotation: &'static str) -> Self {
        let name = move |object: &Value| match object.annotation(annotation) {
            Some("true") => format!("{} (default)", object.name()),
            _ => object.name().to_owned(),
        };
        Self { format: "name".to_owned(), ..Self::new("Name", name) }
    }

    /// How long ago the object was created.
    pub(crate) fn age() -> Self {
        Self::timed("Age", |object, now| {
            format::since(object.time("/metadata/creationTimestamp"), now)
        })
    }

    /// When the object was created.
    pub(crate) fn created_at() -> Self {
        Self::text("Created At", "/metadata/creationTimestamp").typed("date")
    }

    /// The string at a pointer.
    pub(crate) fn text(name: &str, pointer: &'static str) -> Self {
        Self::text_or(name, pointer, "")
    }

    /// The string at a pointer, or a stand-in such as `<none>`.
    pub(crate) fn text_or(name: &str, pointer: &'static str, absent: &'static str) -> Self {
        Self::new(name, move |object| format::or(object.text(pointer), absent))
    }

    /// The integer at a pointer, or 0.
    pub(crate) fn integer(name: &str, pointer: &'static str) -> Self {
        Self::new(name, move |object| object.integer(pointer).unwrap_or(0)).typed("integer")
    }

    /// The boolean at a pointer, or false.
    pub(crate) fn flag(name: &str, pointer: &'static str) -> Self {
        Self::new(name, move |object| object.flag(pointer)).typed("boolean")
    }

    /// The length of the list at a pointer.
    pub(crate) fn count(name: &str, pointer: &'static str) -> Self {
        Self::new(name, move |object| object.items(pointer).len()).typed("integer")
    }

    /// Declares the type of the cells.
    pub(crate) fn typed(self, cell_type: &str) -> Self {
        Self { cell_type: cell_type.to_owned(), ..self }
    }

    /// Shows the column only under `-o wide`.
    pub(crate) fn wide(self) -> Self {
        Self { priority: 1, ..self }
    }
}

/// The `columnDefinitions` of the kind's Table.
pub fn definitions(kind: &Kind) -> Value {
    let definition = |column: &Column| {
        json!({
            "name": column.name,
            "type": column.cell_type,
            "format": column.format,
            "description": column.description,
            "priority": column.priority,
        })
    };
    kind.columns.iter().map(definition).collect()
}

/// The `cells` of the object's row.
pub fn cells(kind: &Kind, object: &Value, now: Timestamp) -> Vec<Value> {
    kind.columns.iter().map(|column| (column.cell)(object, now)).collect()
}
