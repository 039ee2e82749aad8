//! The kinds that are served, and how each relates to what is stored.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;
use objects::custom;
use objects::edit::Edit;
use objects::kind::{self, Kind, Storage};
use objects::meta::Meta;
use policy::Resource;
use serde_json::Value;
use store::Revision;

use crate::error::{ApiError, Result};
use crate::reply;
use crate::storage::{Key, Object};
use crate::webhooks::conversion::Converter;

/// The group and the resource of CustomResourceDefinitions.
pub(crate) const DEFINITIONS: (&str, &str) = ("apiextensions.k8s.io", "customresourcedefinitions");

#[derive(Clone, Default)]
pub(crate) struct Catalog {
    builtin: Vec<Arc<Served>>,
    /// By the name of their definition.
    custom: BTreeMap<String, Vec<Arc<Served>>>,
    by_plural: HashMap<String, Vec<Arc<Served>>>,
}

/// A kind, in one version.
pub(crate) struct Served {
    kind: Kind,
    /// Where its objects are stored. Several kinds can show one shelf.
    pub(crate) shelf: String,
    /// The labels of the selectable fields that the cache keeps for that shelf.
    cached_fields: Vec<String>,
    custom: Option<Custom>,
}

struct Custom {
    /// The stored version, unless this is it.
    stored: Option<Kind>,
    converter: Option<Arc<Converter>>,
    /// A definition may store a version that it does not serve.
    is_public: bool,
    /// A digest of the definition, and the revision since which it has had it.
    digest: u64,
    since: Revision,
}

impl Catalog {
    pub(crate) fn builtin() -> Self {
        let kinds = kind::builtin();
        let served = |kind: &Kind| {
            let shows = |other: &&Kind| matches!(kind.storage, Storage::View(view) if (view.group, view.version, view.plural) == (&other.group, &other.version, &other.plural));
            let owner = kinds.iter().find(shows).unwrap_or(kind);
            Arc::new(Served {
                kind: kind.clone(),
                shelf: Key::shelf_of(&owner.group, &owner.plural),
                cached_fields: owner.fields.iter().map(|field| field.label.clone()).collect(),
                custom: None,
            })
        };
        Self { builtin: kinds.iter().map(served).collect(), ..Self::default() }.indexed()
    }

    /// The catalog once the definition `name` reads as given, or is gone; nothing if it is the same.
    pub(crate) fn with_definition(
        &self,
        name: &str,
        definition: Option<(Revision, &Value)>,
    ) -> Option<Self> {
        let old = self.custom.get(name).and_then(|versions| versions.first()?.custom.as_ref());
        let definition = definition
            .filter(|(_, definition)| !self.has_builtin_group(definition.text("/spec/group")));
        if old.map(|old| old.digest) == definition.map(|(_, definition)| digest(definition)) {
            return None;
        }
        let mut catalog = self.clone();
        match definition {
            Some((since, definition)) => {
                catalog.custom.insert(name.to_owned(), versions_of(definition, since))
            }
            None => catalog.custom.remove(name),
        };
        Some(catalog.indexed())
    }

    /// A definition in such a group could share a shelf, or a role, with a built-in kind.
    pub(crate) fn has_builtin_group(&self, group: &str) -> bool {
        self.builtin.iter().any(|served| served.group == group)
    }

    fn indexed(mut self) -> Self {
        let mut by_plural: HashMap<_, Vec<_>> = HashMap::new();
        for served in self.builtin.iter().chain(self.custom.values().flatten()) {
            by_plural.entry(served.plural.clone()).or_default().push(Arc::clone(served));
        }
        self.by_plural = by_plural;
        self
    }

    /// What clients are served, in the order of discovery.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = &Arc<Served>> {
        self.builtin
            .iter()
            .chain(self.custom.values().flatten())
            .filter(|served| served.is_public())
    }

    pub(crate) fn find(&self, group: &str, version: &str, plural: &str) -> Option<&Arc<Served>> {
        let mut versions = self.by_plural.get(plural)?.iter();
        versions
            .find(|served| served.group == group && served.version == version && served.is_public())
    }

    /// The version of a resource that is stored.
    pub(crate) fn stored_form(&self, group: &str, plural: &str) -> Option<&Arc<Served>> {
        self.by_plural
            .get(plural)?
            .iter()
            .find(|served| served.group == group && served.owns_its_shelf())
    }

    /// All versions of a resource, in whichever group.
    pub(crate) fn versions_of(&self, served: &Served) -> impl Iterator<Item = &Arc<Served>> {
        let namesakes = self.by_plural.get(&served.plural).into_iter().flatten();
        namesakes.filter(|other| other.shelf == served.shelf)
    }

    /// Whether `served` is still how its kind is defined.
    pub(crate) fn holds(&self, served: &Arc<Served>) -> bool {
        self.by_plural
            .get(&served.plural)
            .is_some_and(|versions| versions.iter().any(|other| Arc::ptr_eq(other, served)))
    }
}

fn digest(definition: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    (definition.uid(), &definition["spec"], definition.at("/status/acceptedNames"))
        .hash(&mut hasher);
    definition.condition_holds("Established").hash(&mut hasher);
    hasher.finish()
}

fn versions_of(definition: &Value, since: Revision) -> Vec<Arc<Served>> {
    let mut serving_all = definition.clone();
    serving_all.each("/spec/versions/*", |version| version.set("/served", true));
    let (kinds, digest) = (custom::kinds(&serving_all), digest(definition));
    let stored =
        kinds.iter().find(|kind| Some(&*kind.version) == custom::storage_version(definition));
    let converter = Converter::of(definition).map(Arc::new);
    let served = |kind: &Kind| {
        let mut versions = definition.items("/spec/versions").iter();
        let is_public = versions
            .any(|version| version.text("/name") == kind.version && version.flag("/served"));
        let stored = stored.filter(|stored| stored.version != kind.version).cloned();
        Arc::new(Served {
            kind: kind.clone(),
            shelf: Key::shelf_of(&kind.group, &kind.plural),
            cached_fields: Vec::new(),
            custom: Some(Custom { stored, converter: converter.clone(), is_public, digest, since }),
        })
    };
    kinds.iter().map(served).collect()
}

impl Served {
    pub(crate) fn is(&self, group: &str, plural: &str) -> bool {
        self.group == group && self.plural == plural
    }

    fn is_public(&self) -> bool {
        self.custom.as_ref().is_none_or(|custom| custom.is_public)
    }

    pub(crate) fn owns_its_shelf(&self) -> bool {
        matches!(self.storage, Storage::Own)
            && self.custom.as_ref().is_none_or(|custom| custom.stored.is_none())
    }

    /// The webhook that converts between its versions. With one, nothing here changes an object's
    /// version: [`conversion`](crate::webhooks::conversion) does, since that takes a wait.
    pub(crate) fn converter(&self) -> Option<&Converter> {
        self.custom.as_ref()?.converter.as_deref()
    }

    /// The version of a custom resource that is stored.
    pub(crate) fn stored_kind(&self) -> &Kind {
        self.custom.as_ref().and_then(|custom| custom.stored.as_ref()).unwrap_or(self)
    }

    /// The definition of a custom resource.
    pub(crate) fn definition(&self) -> Option<Resource> {
        let name = || format!("{}.{}", self.plural, self.group);
        self.custom.as_ref().map(|_| Resource::new(DEFINITIONS.0, DEFINITIONS.1).named(&name()))
    }

    /// Where the cache keeps the selectable field with this label, if it does.
    pub(crate) fn cached_field(&self, label: &str) -> Option<usize> {
        let field = self.field(label)?;
        self.cached_fields.iter().position(|cached| *cached == field.stored_as)
    }

    /// A stored object as this kind shows it.
    pub(crate) fn document(&self, object: &Object) -> Value {
        self.show(object.document(), object.revision)
    }

    /// Like [`document`](Self::document), from and to bytes, which mostly pass untouched.
    pub(crate) fn json(&self, stored: Bytes, written: Revision) -> Bytes {
        if self.shows_as_stored(written) {
            stored
        } else {
            reply::encode(&self.show(reply::decode(&stored), written)).into()
        }
    }

    /// A custom object that is older than its definition may lack defaults or be of another version.
    fn shows_as_stored(&self, written: Revision) -> bool {
        self.owns_its_shelf() && self.custom.as_ref().is_none_or(|custom| custom.since < written)
    }

    fn show(&self, document: Value, written: Revision) -> Value {
        if self.shows_as_stored(written) { document } else { self.adopt(document) }
    }

    /// A document in its stored form, as this kind shows it.
    pub(crate) fn adopt(&self, mut document: Value) -> Value {
        if let Storage::View(view) = self.storage {
            (view.from_stored)(&mut document);
        } else if self.converter().is_some() {
            if document["apiVersion"] == self.api_version() {
                let _ = convert(&mut document, self);
            }
        } else if let Some(custom) = &self.custom {
            let stored = custom.stored.as_ref();
            // What is stored is shown even if the schema has changed so that it no longer fits.
            let _ = convert(&mut document, stored.unwrap_or(self));
            let _ = stored.map(|_| convert(&mut document, self));
        }
        document
    }

    pub(crate) fn to_stored<'a>(&self, document: &'a Value) -> Result<Cow<'a, Value>> {
        let mut document = Cow::Borrowed(document);
        if let Storage::View(view) = self.storage {
            (view.to_stored)(document.to_mut());
        } else if let Some(Custom { stored: Some(stored), converter: None, .. }) = &self.custom {
            convert(document.to_mut(), stored).map_err(ApiError::bad_request)?;
        }
        Ok(document)
    }
}

/// Gives a custom object the name, the shape and the defaults of a version.
pub(crate) fn convert(document: &mut Value, to: &Kind) -> Result<(), objects::schema::Mismatch> {
    let mut converted = document.clone();
    let fit = to.schema.conform(&mut converted);
    if fit.is_ok() {
        to.apply_defaults(&mut converted);
        *document = converted;
    }
    document.set("/apiVersion", to.api_version());
    fit.map(drop)
}

impl Deref for Served {
    type Target = Kind;

    fn deref(&self) -> &Kind {
        &self.kind
    }
}
