//! The tree that describes a kind.

use std::borrow::Cow;

use serde_json::Value;

use super::{Scalar, table};

/// A field's name: borrowed from the table, or owned by a custom resource's schema.
pub(crate) type Name = Cow<'static, str>;

/// The type of one value.
#[derive(Debug, Clone)]
pub(crate) enum Node {
    Scalar(Scalar),
    /// Any JSON, treated as one value.
    Raw,
    /// Any JSON, whose maps merge key by key.
    Any,
    List(Box<List>),
    /// A struct, a map, or in a custom resource a mix of both.
    Object(Box<Object>),
    /// A protobuf message whose JSON form is that of the one field that is set.
    OneOf(Vec<Field>),
    /// A type of the table. Naming it lets types contain themselves.
    Named(&'static table::Type),
}

#[derive(Debug, Clone)]
pub(crate) struct List {
    pub(crate) items: Node,
    pub(crate) list_type: ListType,
}

/// What identifies an item for server-side apply.
#[derive(Debug, Clone)]
pub(crate) enum ListType {
    /// Nothing: the list is one value.
    Atomic,
    /// The item itself.
    Set,
    /// These fields of the item.
    Map(Vec<Name>),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Object {
    /// Sorted by name.
    pub(crate) fields: Vec<Field>,
    /// The type under any other key. Without it, other keys are unknown.
    pub(crate) others: Option<Node>,
    /// Whether a custom resource keeps a null under another key.
    pub(crate) others_nullable: bool,
    /// Whether server-side apply treats it as one value.
    pub(crate) atomic: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Field {
    pub(crate) name: Name,
    pub(crate) node: Node,
    pub(crate) when_empty: WhenEmpty,
    /// Stands in for the field where it is missing from the key of a list's item.
    pub(crate) default: Option<Value>,
    /// The protobuf field number in the low byte, and above it those of the inlined messages that
    /// lead there. Zero if the field has none.
    pub(crate) wire: u32,
    pub(crate) patch: PatchStrategy,
}

/// What becomes of a field that is missing, null, or holds its type's zero value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WhenEmpty {
    /// All three are left out.
    Omitted,
    /// Missing and null are left out; a zero is a value like any other.
    Optional,
    /// Missing and null are written as null.
    Null,
    /// Missing and null are written as the zero value.
    Zero,
    /// All three stay as they are.
    Untouched,
}

/// How a strategic merge patch treats a field.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum PatchStrategy {
    /// Maps are merged and lists replaced.
    #[default]
    Plain,
    /// Even a map is replaced.
    Replace,
    /// A list is merged: by this field of its items, or else by their values.
    Merge(Option<&'static str>),
}

impl Node {
    /// The node itself, or the type that it names.
    pub(crate) fn resolve(&self) -> &Self {
        match self {
            Self::Named(named) => named.node(),
            other => other,
        }
    }

    pub(crate) fn as_object(&self) -> Option<&Object> {
        match self.resolve() {
            Self::Object(object) => Some(object),
            _ => None,
        }
    }
}

impl Object {
    pub(crate) fn field(&self, name: &str) -> Option<&Field> {
        // Lengths tell most names apart, so for a built-in type's few fields this is the faster.
        if self.fields.len() <= 64 {
            return self.fields.iter().find(|field| field.name == name);
        }
        let found = self.fields.binary_search_by(|field| (*field.name).cmp(name));
        found.ok().map(|index| &self.fields[index])
    }

    /// The type under `key`, unless the key is unknown.
    pub(crate) fn child(&self, key: &str) -> Option<&Node> {
        self.field(key).map(|field| &field.node).or(self.others.as_ref())
    }
}
