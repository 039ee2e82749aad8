//! Reading a document without ceremony.
//!
//! The API treats an absent field and an empty one alike, so these readers do too: what is missing
//! or has another type reads as `""`, `false` or no items.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::edit::Edit;
use crate::pointer::{steps, unescape};

/// Readers for any object's metadata, and for any field by JSON pointer.
pub trait Meta {
    /// The value at a JSON pointer such as `/spec/nodeName`, or null.
    fn at(&self, pointer: &str) -> &Value;

    /// Whether there is a value other than null at `pointer`.
    fn has(&self, pointer: &str) -> bool {
        !self.at(pointer).is_null()
    }

    /// The string at `pointer`, or `""`.
    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    /// The integer at `pointer`.
    fn integer(&self, pointer: &str) -> Option<i64> {
        self.at(pointer).as_i64()
    }

    /// Whether the value at `pointer` is `true`.
    fn flag(&self, pointer: &str) -> bool {
        self.at(pointer).as_bool().unwrap_or_default()
    }

    /// The RFC 3339 time at `pointer`.
    fn time(&self, pointer: &str) -> Option<Timestamp> {
        self.at(pointer).as_str()?.parse().ok()
    }

    /// The items of the list at `pointer`.
    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    /// The strings in the list at `pointer`.
    fn texts<'v>(&'v self, pointer: &str) -> Texts<'v> {
        self.items(pointer).iter().filter_map(Value::as_str)
    }

    /// The entries of the map at `pointer`.
    fn entries<'v>(&'v self, pointer: &str) -> Entries<'v> {
        self.at(pointer).as_object().into_iter().flatten()
    }

    /// `metadata.name`.
    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// `metadata.namespace`; empty for a cluster-scoped object.
    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    /// `metadata.uid`.
    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// `metadata.resourceVersion`.
    fn resource_version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }

    /// The value of one label.
    fn label(&self, key: &str) -> Option<&str> {
        self.at("/metadata/labels").get(key)?.as_str()
    }

    /// All labels, as key and value.
    fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries("/metadata/labels").filter_map(|(key, value)| Some((&**key, value.as_str()?)))
    }

    /// The value of one annotation.
    fn annotation(&self, key: &str) -> Option<&str> {
        self.at("/metadata/annotations").get(key)?.as_str()
    }

    /// `metadata.finalizers`.
    fn finalizers(&self) -> Texts<'_> {
        self.texts("/metadata/finalizers")
    }

    /// Whether the object has been deleted and is waiting to go.
    fn is_terminating(&self) -> bool {
        self.has("/metadata/deletionTimestamp")
    }

    /// The owner reference that is marked as the controller.
    fn controller(&self) -> Option<&Value> {
        self.items("/metadata/ownerReferences").iter().find(|owner| owner.flag("/controller"))
    }

    /// The entry of `status.conditions` that has this type.
    fn condition(&self, kind: &str) -> Option<&Value> {
        self.items("/status/conditions").iter().find(|condition| condition.text("/type") == kind)
    }

    /// All of `status.conditions` by type, for looking up many.
    fn conditions(&self) -> BTreeMap<&str, &Value> {
        self.items("/status/conditions")
            .iter()
            .rev()
            .map(|found| (found.text("/type"), found))
            .collect()
    }

    /// Whether the condition of this type is there, with status `True`.
    fn condition_holds(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.text("/status") == "True")
    }
}

/// The iterator of [`Meta::texts`]. Being named, it does not keep the pointer borrowed.
pub type Texts<'v> =
    std::iter::FilterMap<std::slice::Iter<'v, Value>, fn(&'v Value) -> Option<&'v str>>;

/// The iterator of [`Meta::entries`].
pub type Entries<'v> = std::iter::Flatten<std::option::IntoIter<&'v Map<String, Value>>>;

impl Meta for Value {
    // `Value::pointer` allocates for every step, and these readers run on every request.
    fn at(&self, pointer: &str) -> &Value {
        steps(pointer).fold(self, |value, step| {
            match value {
                Value::Array(items) => step.parse().ok().and_then(|index: usize| items.get(index)),
                Value::Object(fields) => fields.get(&*unescape(step)),
                _ => None,
            }
            .unwrap_or(&Value::Null)
        })
    }
}

/// An object's type and metadata, less the metadata that tells of its contents: the last applied
/// configuration repeats them, and managed fields name their keys.
pub fn without_contents(object: &Value) -> Value {
    let mut bare: Value = ["apiVersion", "kind", "metadata"]
        .into_iter()
        .map(|key| (key, object[key].clone()))
        .collect();
    bare.remove("/metadata/managedFields");
    bare.remove("/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration");
    bare
}
