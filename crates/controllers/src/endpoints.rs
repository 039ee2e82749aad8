//! Publishes which pods stand behind each Service, as [`slices`] and as the older [`classic`] object.
//!
//! They are two controllers, with an account and a cache each. Both read [`service`] and
//! [`backend`] projections through a [`Directory`].

mod backend;
pub(crate) mod classic;
mod service;
pub(crate) mod slices;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use futures::stream::{self, BoxStream, StreamExt};
use serde_json::Value;

use self::backend::Backend;
use self::service::Service;
use crate::Rule;
use crate::control::{self, Api, Cache, Demand, Key, Resource, Update};
use crate::labels::Labels;
use crate::shared::Text;

const WATCH_SERVICES: Rule = Rule::new(&["list", "watch"], Resource::SERVICES);
const WATCH_PODS: Rule = Rule::new(&["list", "watch"], Resource::PODS);

enum Listing {
    Service(Update<Service>),
    Pod(Update<Backend>),
}

/// The Services, and the pods that have addresses.
#[derive(Default)]
struct Directory {
    services: Cache<Service>,
    pods: Cache<Backend>,
}

impl Directory {
    fn watch(api: &Api) -> BoxStream<'static, Listing> {
        let read = |service: &Value| Some(Service::read(service));
        let (demand, services) =
            Demand::raised_by(api, Resource::SERVICES, read, Service::has_selector);
        let pods =
            demand.then(api.watch_outline(Resource::PODS, "", &Backend::outline(), Backend::read));
        stream::select(services.map(Listing::Service), pods.map(Listing::Pod)).boxed()
    }

    /// Takes in news, and adds the Services that it concerns.
    fn observe(&mut self, news: Listing, touched: &mut BTreeSet<Key>) {
        match news {
            Listing::Service(update) => control::observe_each(&mut self.services, update, touched),
            Listing::Pod(update) if !self.pods.is_listed() => {
                self.pods.update(update);
                touched.extend(self.services.iter().map(|(key, _)| key.clone()));
            }
            Listing::Pod(update) => self.pods.apply(update, |key, old, new| {
                for pod in old.into_iter().chain(new) {
                    touched.extend(selecting(&self.services, key, pod));
                }
            }),
        }
    }

    /// Adds the Services that have a pod on one of these nodes.
    fn touch_users_of(&self, nodes: &HashSet<Text>, touched: &mut BTreeSet<Key>) {
        for (key, pod) in self.pods.iter().filter(|(_, pod)| nodes.contains(&pod.node)) {
            touched.extend(selecting(&self.services, key, pod));
        }
    }

    fn is_listed(&self) -> bool {
        self.services.is_listed()
    }

    /// Whether the Service selects pods, and they have not been listed yet.
    fn awaits_pods(&self, key: &Key) -> bool {
        !self.pods.is_listed() && self.services.get(key).is_some_and(Service::has_selector)
    }

    fn backends<'a>(
        &'a self,
        key: &'a Key,
        service: &'a Service,
    ) -> impl Iterator<Item = (&'a Key, &'a Backend)> {
        // Replicas have neighbouring names and the same labels, so one answer serves many.
        let mut last: Option<(&Labels, bool)> = None;
        self.pods.in_namespace(&key.namespace).filter(move |&(_, pod)| {
            last.take_if(|(labels, _)| *labels != &pod.labels);
            last.get_or_insert_with(|| (&pod.labels, service.selects(pod))).1
        })
    }
}

/// The Services that select a pod.
fn selecting(services: &Cache<Service>, key: &Key, pod: &Backend) -> impl Iterator<Item = Key> {
    let services = services.in_namespace(&key.namespace);
    services.filter(|(_, service)| service.selects(pod)).map(|(key, _)| key.clone())
}

/// Stands in the caches for what has been published, which is only ever compared.
fn digest(published: &(impl Hash + ?Sized)) -> u64 {
    let mut hasher = DefaultHasher::new();
    published.hash(&mut hasher);
    hasher.finish()
}

/// As a strategic merge patch, replaces the labels rather than adding to them.
fn replacing(mut labels: Value) -> Value {
    labels["$patch"] = "replace".into();
    labels
}

/// Drops the fields that are null, as the server would.
fn present(mut fields: Value) -> Value {
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    fields
}
