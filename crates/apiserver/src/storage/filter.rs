//! Which objects a list or a watch covers.

use std::borrow::Cow;
use std::cell::OnceCell;

use objects::selector::LabelSelector;
use policy::{Fields, State};
use serde_json::Value;

use super::alarms::Topic;
use super::shelf::Part;
use super::{Access, Key, Object};
use crate::catalog::Served;

const NAME_FIELD: &str = "metadata.name";
const NODE_FIELD: &str = "spec.nodeName";

/// The part of a shelf that is worth looking at.
pub(super) struct Scope {
    /// What the objects' paths start with.
    pub(super) prefix: String,
    /// Their node, or empty for any.
    pub(super) node: String,
}

/// An object that is decoded only for a field that the cache does not keep.
struct Candidate<'a> {
    served: &'a Served,
    object: &'a Object,
    document: OnceCell<Value>,
}

impl Candidate<'_> {
    fn document(&self) -> &Value {
        self.document.get_or_init(|| self.served.document(self.object))
    }

    fn cached(&self, label: &str) -> Option<&str> {
        match label {
            NAME_FIELD => Some(self.object.name()),
            "metadata.namespace" => Some(self.object.namespace()),
            _ => Some(self.object.fields.get(self.served.cached_field(label)?)?),
        }
    }

    fn selectable(&self, label: &str) -> Option<Cow<'_, str>> {
        let computed = || Some(self.served.field(label)?.read(self.document()));
        self.cached(label).map(Cow::Borrowed).or_else(computed)
    }
}

impl Fields for Candidate<'_> {
    fn field(&self, path: &str) -> &str {
        self.cached(path).unwrap_or_else(|| self.document().field(path))
    }

    fn label_value(&self, key: &str) -> &str {
        self.object.label(key).unwrap_or_default()
    }
}

impl Access {
    /// Whether the permit's request selects `object`, and its conditions admit it. The request
    /// that was authorized is thus the very one that is carried out.
    pub(super) fn selects(&self, policy: &State, labels: &LabelSelector, object: &Object) -> bool {
        let (target, candidate) = (self.target(), self.candidate(object));
        (self.namespace().is_empty() || self.namespace() == object.namespace())
            && (target.name.is_empty() || target.name == object.name())
            && labels.matches(|key| object.label(key).filter(|_| !self.served().is_excerpt()))
            && self.permit().admits(policy, &candidate)
            && (self.defers_fields() || target.fields.matches(|label| candidate.selectable(label)))
    }

    /// Whether the request selects by fields that only a converter can show. Lists and watches
    /// then leave its field selector to [`selects_fields`](Self::selects_fields).
    pub(crate) fn defers_fields(&self) -> bool {
        self.served().converter().is_some()
            && self.target().fields.terms().iter().any(|it| !it.field.starts_with("metadata."))
    }

    /// Whether the request's field selector takes an object that is in the request's version.
    pub(crate) fn selects_fields(&self, object: &Object) -> bool {
        let candidate = self.candidate(object);
        self.target().fields.matches(|label| candidate.selectable(label))
    }

    /// Whether the permit's conditions let the caller read `object`.
    pub(super) fn admits(&self, policy: &State, object: &Object) -> bool {
        self.permit().admits(policy, &self.candidate(object))
    }

    fn candidate<'a>(&'a self, object: &'a Object) -> Candidate<'a> {
        Candidate { served: self.served(), object, document: OnceCell::new() }
    }

    pub(super) fn scope(&self) -> Scope {
        let across_namespaces = self.served().namespaced && self.namespace().is_empty();
        let prefix = if across_namespaces {
            String::new()
        } else {
            Key::new("", self.namespace(), self.selected_name()).path
        };
        Scope { prefix, node: self.selected_node().to_owned() }
    }

    /// The narrowest topic that every selected object's changes ring.
    pub(super) fn topic(&self) -> Topic<'_> {
        let shelf = self.served().shelf.as_str();
        match (self.selected_node(), self.selected_name(), self.namespace()) {
            ("", "", "") => Topic::Shelf(shelf, Part::shown_by(self.served())),
            ("", "", namespace) => Topic::Namespace(shelf, namespace),
            ("", name, "") => Topic::Name(shelf, name),
            ("", name, namespace) => Topic::Object(shelf, namespace, name),
            (node, _, _) => Topic::OnNode(shelf, node),
        }
    }

    fn selected_name(&self) -> &str {
        self.permit().node_in(NAME_FIELD).unwrap_or(&self.target().name)
    }

    fn selected_node(&self) -> &str {
        let is_indexed = self.served().cached_field(NODE_FIELD).is_some();
        let asked = self.target().fields.exact(NODE_FIELD).filter(|_| is_indexed);
        self.permit().node_in(NODE_FIELD).or(asked).unwrap_or_default()
    }
}
