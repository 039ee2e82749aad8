//! What the controllers that put one object in every namespace have in common.

use std::collections::BTreeSet;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use objects::meta::Meta;
use serde_json::Value;

use crate::Rule;
use crate::control::{Api, Cache, Key, Resource, Update};

/// The right that [`watch`] needs, beside that to watch the object itself.
pub(crate) const RULE: Rule = Rule::new(&["list", "watch"], Resource::NAMESPACES);

pub(crate) enum News<T> {
    Namespace(Update<()>),
    Object(Update<T>),
}

/// Watches the namespaces, and in each of them the object called `name`, and no other.
pub(crate) fn watch<T: Send + 'static>(
    api: &Api,
    resource: Resource,
    name: &str,
    project: impl Fn(&Value) -> Option<T> + Send + 'static,
) -> BoxStream<'static, News<T>> {
    let namespaces = api.watch(Resource::NAMESPACES, "", active);
    let objects = api.watch(resource, &format!("metadata.name={name}"), project);
    stream::select(namespaces.map(News::Namespace), objects.map(News::Object)).boxed()
}

/// Nothing can be created in a namespace that is being deleted.
pub(crate) fn active(namespace: &Value) -> Option<()> {
    (!namespace.is_terminating()).then_some(())
}

/// The active namespaces, and a projection of the object of one name in each.
pub(crate) struct PerNamespace<T> {
    name: &'static str,
    namespaces: Cache<()>,
    objects: Cache<T>,
}

impl<T: PartialEq> PerNamespace<T> {
    pub(crate) fn new(name: &'static str) -> Self {
        Self { name, namespaces: Cache::default(), objects: Cache::default() }
    }

    /// Takes in news, and adds the keys of the objects that it concerns.
    pub(crate) fn observe(&mut self, news: News<T>, touched: &mut BTreeSet<Key>) {
        let mut touch = |namespace: &str| _ = touched.insert(Key::new(namespace, self.name));
        match news {
            News::Namespace(update) => self.namespaces.apply(update, |key, _, _| touch(&key.name)),
            News::Object(update) => self.objects.apply(update, |key, _, _| touch(&key.namespace)),
        }
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.namespaces.is_listed() && self.objects.is_listed()
    }

    /// Whether there should be an object under `key`.
    pub(crate) fn wants(&self, key: &Key) -> bool {
        self.namespaces.get(&Key::new("", &key.namespace)).is_some()
    }

    pub(crate) fn get(&self, key: &Key) -> Option<&T> {
        self.objects.get(key)
    }
}
