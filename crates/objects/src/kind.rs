//! A kind is a row of data, plus optional hooks for what data cannot say.
//!
//! A write passes through a row in this order: `schema.conform`, [`Kind::apply_defaults`],
//! [`Kind::prepare`], [`Kind::validate`]. Before `prepare`, the server has settled what it owns in
//! the metadata: the name (from `generateName`), namespace, uid and timestamps.

mod row;
mod subresource;
mod write;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
pub use subresource::{Action, ScalePaths, Subresource};
pub(crate) use write::next_generation;

pub use crate::kinds::{
    OWN_GROUP, SYSTEM_PRIORITY_CLASSES, body, builtin, is_builtin_group, is_cluster_scoped,
};
use crate::meta::Meta;
use crate::names::{self, Syntax};
use crate::schema::Schema;
use crate::table::Column;
use crate::validation::Field;

/// One resource of the API, in one version.
#[derive(Clone)]
pub struct Kind {
    /// The API group; empty for the core group.
    pub group: String,
    /// The version, such as `v1`.
    pub version: String,
    /// The name in documents, such as `Pod`.
    pub kind: String,
    /// The `kind` of a list of them, such as `PodList`.
    pub list_kind: String,
    /// The name in URLs and roles, such as `pods`.
    pub plural: String,
    /// The lowercase name, such as `pod`.
    pub singular: String,
    /// Abbreviations that kubectl accepts.
    pub short_names: Vec<String>,
    /// Groupings that kubectl accepts, such as `all`.
    pub categories: Vec<String>,
    /// Whether objects live in a namespace.
    pub namespaced: bool,
    /// The verbs served, as discovery lists them.
    pub verbs: &'static [&'static str],
    /// The shape of its documents.
    pub schema: Schema,
    /// Where its objects are kept.
    pub storage: Storage,
    /// What is served below an object's URL.
    pub subresources: Vec<Subresource>,
    /// What field selectors may name, beyond `metadata.name` and `metadata.namespace`.
    pub fields: Vec<SelectableField>,
    /// The columns of `kubectl get`.
    pub columns: Vec<Column>,
    /// The syntax of its objects' names.
    pub name_syntax: Syntax,
    /// Whether `metadata.generation` counts the changes outside metadata and status.
    pub counts_generations: bool,
    /// Whether a PUT to a name that does not exist creates the object.
    pub create_on_update: bool,
    /// Whether a PUT may leave out `metadata.resourceVersion`.
    pub unconditional_update: bool,
    /// Whether a completed DELETE answers with the object, rather than with a Status.
    pub delete_returns_object: bool,
    /// Whether a DELETE that names no propagation policy orphans the object's dependents.
    pub orphans_by_default: bool,
    /// The warning that every request draws, if this version of the kind is deprecated.
    pub deprecation: Option<String>,
    hooks: Hooks,
}

/// Where a kind's objects are kept.
#[derive(Clone, Copy, Debug)]
pub enum Storage {
    /// Under the kind's own group and plural.
    Own,
    /// Nowhere: a request is a question or a command, and the server answers it.
    Unstored,
    /// As objects of another kind.
    View(View),
}

/// How a kind shows the objects that another kind stores.
///
/// Defaults, preparation, validation and columns work on the view's own form. Its selectable fields
/// read the stored form, and have a twin among the stored kind's: see [`SelectableField::stored_as`].
#[derive(Clone, Copy, Debug)]
pub struct View {
    /// The group of the stored kind.
    pub group: &'static str,
    /// The version of the stored kind.
    pub version: &'static str,
    /// The plural of the stored kind.
    pub plural: &'static str,
    /// Turns a document of the view into the stored form, `apiVersion` included.
    pub to_stored: fn(&mut Value),
    /// Turns a stored document into the view's form, `apiVersion` included.
    pub from_stored: fn(&mut Value),
}

/// What a preparation hook knows about the write.
#[derive(Clone, Copy)]
pub(crate) struct Write<'a> {
    /// The stored object, unless this is a create.
    pub(crate) old: Option<&'a Value>,
    /// The time of the request.
    pub(crate) now: Timestamp,
}

type Defaults = Arc<dyn Fn(&mut Value) + Send + Sync>;
type Preparation = Arc<dyn Fn(&mut Value, Write) + Send + Sync>;
type Validation = Arc<dyn Fn(Field, Option<&Value>) + Send + Sync>;
type Warnings = Arc<dyn Fn(&Value, &mut Vec<String>) + Send + Sync>;
type Reader = Arc<dyn Fn(&Value) -> Cow<'_, str> + Send + Sync>;

/// Hooks are closures, so that a custom resource's can hold its definition.
#[derive(Clone, Default)]
struct Hooks {
    defaults: Option<Defaults>,
    preparation: Option<Preparation>,
    validation: Option<Validation>,
    warnings: Option<Warnings>,
    /// Whether a create may bring its own status.
    status_on_create: bool,
    /// Whether finalizers other than the standard ones need a `domain/` prefix.
    prefixed_finalizers: bool,
}

/// A field that field selectors may name.
#[derive(Clone)]
pub struct SelectableField {
    /// The name in a selector, such as `spec.nodeName`.
    pub label: String,
    /// The same field's label in the stored kind. It differs from `label` only in a [`View`].
    pub stored_as: String,
    reader: Reader,
}

impl SelectableField {
    /// A field that `reader` computes.
    pub(crate) fn new(
        label: &str,
        reader: impl Fn(&Value) -> Cow<'_, str> + Send + Sync + 'static,
    ) -> Self {
        Self { label: label.to_owned(), stored_as: label.to_owned(), reader: Arc::new(reader) }
    }

    /// The string, number or boolean at a JSON pointer, which reads as `absent` when there is none.
    pub(crate) fn at(label: &str, pointer: String, absent: &'static str) -> Self {
        Self::new(label, move |object| match object.at(&pointer) {
            Value::String(text) => text.into(),
            scalar @ (Value::Bool(_) | Value::Number(_)) => scalar.to_string().into(),
            _ => absent.into(),
        })
    }

    /// The field's value in a stored object, as selectors compare it.
    pub fn read<'v>(&self, object: &'v Value) -> Cow<'v, str> {
        (self.reader)(object)
    }
}

impl Kind {
    /// The verbs of an ordinary stored kind.
    pub(crate) const ALL_VERBS: &'static [&'static str] =
        &["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];

    /// An ordinary stored, namespaced kind with no hooks.
    pub(crate) fn new(
        group: &str,
        version: &str,
        kind: &str,
        plural: &str,
        schema: Schema,
    ) -> Self {
        Self {
            group: group.to_owned(),
            version: version.to_owned(),
            kind: kind.to_owned(),
            list_kind: format!("{kind}List"),
            plural: plural.to_owned(),
            singular: kind.to_ascii_lowercase(),
            short_names: Vec::new(),
            categories: Vec::new(),
            namespaced: true,
            verbs: Self::ALL_VERBS,
            schema,
            storage: Storage::Own,
            subresources: Vec::new(),
            fields: Vec::new(),
            columns: vec![Column::name(), Column::created_at()],
            name_syntax: names::dns_subdomain,
            counts_generations: false,
            create_on_update: false,
            unconditional_update: true,
            delete_returns_object: false,
            orphans_by_default: false,
            deprecation: None,
            hooks: Hooks::default(),
        }
    }

    /// The `apiVersion` of its documents: `v1`, `apps/v1`.
    pub fn api_version(&self) -> String {
        match self.group.as_str() {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// Whether the kind serves this verb.
    pub fn serves(&self, verb: &str) -> bool {
        self.verbs.contains(&verb)
    }

    /// Whether it shows only part of another kind's objects, and so cannot be written.
    pub fn is_excerpt(&self) -> bool {
        matches!(self.storage, Storage::View(_)) && !self.serves("update")
    }

    /// The subresource of this name.
    pub fn subresource(&self, name: &str) -> Option<&Subresource> {
        self.subresources.iter().find(|subresource| subresource.name == name)
    }

    /// The selectable field with this label.
    pub fn field(&self, label: &str) -> Option<&SelectableField> {
        self.fields.iter().find(|field| field.label == label)
    }

    /// Sets the hook that fills in absent fields.
    pub(crate) fn with_defaults(
        mut self,
        hook: impl Fn(&mut Value) + Send + Sync + 'static,
    ) -> Self {
        self.hooks.defaults = Some(Arc::new(hook));
        self
    }

    /// Sets the hook that settles what the client does not decide, on a create or a plain update.
    pub(crate) fn with_preparation(
        mut self,
        hook: impl Fn(&mut Value, Write) + Send + Sync + 'static,
    ) -> Self {
        self.hooks.preparation = Some(Arc::new(hook));
        self
    }

    /// Sets the hook that checks a create, or a plain update against the old object.
    pub(crate) fn with_validation(
        mut self,
        hook: impl Fn(Field, Option<&Value>) + Send + Sync + 'static,
    ) -> Self {
        self.hooks.validation = Some(Arc::new(hook));
        self
    }

    /// Sets the hook that finds what is valid but probably not meant.
    pub(crate) fn with_warnings(
        mut self,
        hook: impl Fn(&Value, &mut Vec<String>) + Send + Sync + 'static,
    ) -> Self {
        self.hooks.warnings = Some(Arc::new(hook));
        self
    }

    /// Adds a subresource.
    pub(crate) fn with_subresource(mut self, subresource: Subresource) -> Self {
        self.subresources.push(subresource);
        self
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version(), self.kind)
    }
}
