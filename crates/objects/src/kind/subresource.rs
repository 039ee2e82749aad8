//! What is served below an object's URL.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Preparation, Validation, Write};
use crate::edit::Edit;
use crate::meta::Meta;
use crate::table::format;
use crate::validation::Field;

/// One subresource of a kind.
#[derive(Clone)]
pub struct Subresource {
    /// The last step of its URL, such as `status`.
    pub name: &'static str,
    /// The verbs served, as discovery lists them.
    pub verbs: &'static [&'static str],
    /// The group, version and kind of its body, unless that is the object itself.
    /// [`body`](super::body) has the row for it.
    pub body: Option<(&'static str, &'static str, &'static str)>,
    /// What a request to it does.
    pub action: Action,
    pub(super) preparation: Option<Preparation>,
    pub(super) validation: Option<Validation>,
}

/// What a request to a subresource does.
#[derive(Clone, Debug)]
pub enum Action {
    /// Reads the object and updates a part of it: an ordinary update, with the subresource's name
    /// given to `prepare` and `validate`.
    Part,
    /// Reads and writes the object's replicas as a Scale. The result is a plain update.
    Scale(ScalePaths),
    /// Something that the server does itself: a binding, an eviction, a token, a stream.
    Command,
}

impl Subresource {
    const EDIT_VERBS: &'static [&'static str] = &["get", "patch", "update"];

    /// `status`: updates through it change nothing but the status and the metadata, and other
    /// updates leave the status alone.
    pub(crate) fn status() -> Self {
        Self::part("status")
    }

    /// `status`, for kinds whose metadata cannot be changed through it either.
    pub(crate) fn status_alone() -> Self {
        Self::status().with_preparation(|new, old, _| {
            let sent = new.extract("/metadata");
            new.copy("/metadata", old);
            for field in ["/managedFields", "/resourceVersion"] {
                new.make("/metadata").copy(field, &sent);
            }
        })
    }

    /// `scale`, over these fields of the object.
    pub(crate) fn scale(paths: ScalePaths) -> Self {
        let body = Some(("autoscaling", "v1", "Scale"));
        Self { body, action: Action::Scale(paths), ..Self::part("scale") }
    }

    /// A subresource whose preparation hook decides which part of the object it may change.
    pub(crate) fn part(name: &'static str) -> Self {
        let (verbs, action) = (Self::EDIT_VERBS, Action::Part);
        Self { name, verbs, body: None, action, preparation: None, validation: None }
    }

    /// A subresource that the server carries out itself.
    pub(crate) fn command(
        name: &'static str,
        verbs: &'static [&'static str],
        body: Option<(&'static str, &'static str, &'static str)>,
    ) -> Self {
        Self { verbs, body, action: Action::Command, ..Self::part(name) }
    }

    pub(crate) fn with_verbs(self, verbs: &'static [&'static str]) -> Self {
        Self { verbs, ..self }
    }

    /// Sets the hook that runs, in place of the kind's own, on updates through this subresource.
    pub(crate) fn with_preparation(
        self,
        hook: impl Fn(&mut Value, &Value, jiff::Timestamp) + Send + Sync + 'static,
    ) -> Self {
        let hook = move |new: &mut Value, write: Write| {
            hook(new, write.old.unwrap_or(&Value::Null), write.now);
        };
        Self { preparation: Some(Arc::new(hook)), ..self }
    }

    /// Sets the hook that checks, in place of the kind's own, updates through this subresource.
    pub(crate) fn with_validation(
        self,
        hook: impl Fn(Field, &Value) + Send + Sync + 'static,
    ) -> Self {
        let hook = move |new: Field, old: Option<&Value>| hook(new, old.unwrap_or(&Value::Null));
        Self { validation: Some(Arc::new(hook)), ..self }
    }
}

/// Where an object keeps what a Scale shows, as JSON pointers.
#[derive(Clone, Debug)]
pub struct ScalePaths {
    /// The wanted number of replicas.
    pub replicas: String,
    /// The observed number of replicas.
    pub status_replicas: String,
    /// The selector of the replicas: a string, a label selector or a map of labels.
    pub selector: Option<String>,
}

impl ScalePaths {
    /// The paths of the built-in workloads.
    pub(crate) fn of_workloads() -> Self {
        Self {
            replicas: "/spec/replicas".to_owned(),
            status_replicas: "/status/replicas".to_owned(),
            selector: Some("/spec/selector".to_owned()),
        }
    }

    /// The object as an `autoscaling/v1` Scale.
    pub fn to_scale(&self, object: &Value) -> Value {
        let mut scale = json!({
            "apiVersion": "autoscaling/v1",
            "kind": "Scale",
            "spec": {},
            "status": {"replicas": object.integer(&self.status_replicas).unwrap_or(0)},
        });
        for field in ["/name", "/namespace", "/uid", "/resourceVersion", "/creationTimestamp"] {
            scale.make("/metadata").copy(field, &object["metadata"]);
        }
        if let Some(replicas) = object.integer(&self.replicas).filter(|&replicas| replicas != 0) {
            scale.set("/spec/replicas", replicas);
        }
        let selector = self.selector.as_ref().map(|pointer| selector_text(object.at(pointer)));
        if let Some(selector) = selector.filter(|selector| !selector.is_empty()) {
            scale.set("/status/selector", selector);
        }
        scale
    }

    /// Writes a Scale's wanted replicas into the object.
    pub fn apply(&self, scale: &Value, object: &mut Value) {
        object.set(&self.replicas, scale.integer("/spec/replicas").unwrap_or(0));
    }
}

fn selector_text(selector: &Value) -> String {
    match selector {
        Value::String(text) => text.clone(),
        Value::Object(labels) if labels.values().all(Value::is_string) => format::pairs(selector),
        _ => format::selector(selector),
    }
}
