//! What fields an object has, of which types, and how they merge.
//!
//! A [`Schema`] is a tree of [`Node`]s. Built-in kinds get theirs from a generated [`table`];
//! custom resources build theirs at run time. [`conform`] brings a document into the shape that
//! Kubernetes would store, using [`scalar`] for the leaves and [`prune`] for custom resources.

mod conform;
mod node;
mod prune;
pub(crate) mod scalar;
pub(crate) mod table;

use std::sync::Arc;

use serde_json::Value;

pub(crate) use node::{Field, List, ListType, Node, Object, PatchStrategy, WhenEmpty};
pub(crate) use scalar::Scalar;

use crate::location::{Findings, Location};

/// The shape of one kind. It is cheap to clone.
#[derive(Debug, Clone)]
pub struct Schema(Source);

#[derive(Debug, Clone)]
pub(crate) enum Source {
    Builtin(&'static table::Type),
    Custom(Arc<Custom>),
}

#[derive(Debug)]
pub(crate) struct Custom {
    root: Node,
    /// The definition's own schema, as JSON text, which takes a fraction of a tree's memory.
    pub(crate) openapi: Box<str>,
}

/// A value that does not have its field's type. It never holds the value, which may be secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{} must be {expected}", if path.is_empty() { "the document" } else { path })]
pub struct Mismatch {
    /// Where it is, such as `spec.containers[0].ports`.
    pub path: String,
    /// What belongs there, such as `a list`.
    pub expected: &'static str,
}

impl Mismatch {
    pub(crate) fn new(at: &Location<'_>, expected: &'static str) -> Self {
        Self { path: at.to_string(), expected }
    }
}

impl Schema {
    /// The schema of a kind that Kubernetes itself defines. The core group is `""`.
    pub fn builtin(group: &str, version: &str, kind: &str) -> Option<Self> {
        table::Type::of_kind(group, version, kind).map(|found| Self(Source::Builtin(found)))
    }

    /// Whether this is the schema of a custom resource, which has no protobuf form and takes no
    /// strategic merge patch.
    pub fn is_custom(&self) -> bool {
        matches!(self.0, Source::Custom(_))
    }

    /// Brings `document` into the form that Kubernetes stores, and returns the paths of the
    /// unknown fields that it removed.
    ///
    /// For a built-in kind that is what a round trip through Go's types does: wrong types are
    /// refused, nulls and most empty values go, the zero values that Go always writes appear, and
    /// quantities, times and base64 become canonical. A custom resource is only pruned, apart from
    /// its metadata; its types are left to validation.
    pub fn conform(&self, document: &mut Value) -> Result<Vec<String>, Mismatch> {
        let mut unknown = Findings::default();
        match &self.0 {
            _ if !document.is_object() => return Err(Mismatch::new(&Location::Root, "an object")),
            Source::Builtin(_) => {
                conform::conform(self.root(), document, &Location::Root, &mut unknown)?
            }
            Source::Custom(_) => {
                prune::prune(self.root(), document, &Location::Root, &mut unknown)?
            }
        }
        Ok(unknown.into_paths())
    }

    /// The schema of a custom resource, from its tree and the OpenAPI schema that it came from.
    pub(crate) fn custom(root: Node, openapi: &Value) -> Self {
        Self(Source::Custom(Arc::new(Custom { root, openapi: openapi.to_string().into() })))
    }

    pub(crate) fn source(&self) -> &Source {
        &self.0
    }

    pub(crate) fn root(&self) -> &Node {
        match &self.0 {
            Source::Builtin(builtin) => builtin.node(),
            Source::Custom(custom) => &custom.root,
        }
    }
}

/// What pruning would remove from a part of a custom resource.
pub(crate) fn unknown_fields(node: &Node, value: &Value) -> Result<Vec<String>, Mismatch> {
    let mut unknown = Findings::default();
    prune::prune(node, &mut value.clone(), &Location::Root, &mut unknown)?;
    Ok(unknown.into_paths())
}
