//! Watches that keep only what a controller needs of each object.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::runtime::watcher::{self, Event, watcher};
use objects::meta::Meta;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::backoff::Backoff;
use super::echo::Progress;
use super::{Api, Failure, Key, Resource, Update};

impl Api {
    /// Lists and then watches, for ever, the objects that the field selector `fields` matches.
    /// One that `project` turns down counts as absent.
    ///
    /// Watch a resource once, and hand the stream to the loop unbuffered: an update that has left
    /// the stream counts as seen.
    pub(crate) fn watch<T: Send + 'static>(
        &self,
        resource: Resource,
        fields: &str,
        project: impl Fn(&Value) -> Option<T> + Send + 'static,
    ) -> BoxStream<'static, Update<T>> {
        self.updates::<T, false>(resource, fields, project)
    }

    /// As [`Self::watch`], but only `metadata` is sent.
    pub(crate) fn watch_metadata<T: Send + 'static>(
        &self,
        resource: Resource,
        fields: &str,
        project: impl Fn(&Value) -> Option<T> + Send + 'static,
    ) -> BoxStream<'static, Update<T>> {
        self.updates::<T, true>(resource, fields, project)
    }

    fn updates<T: Send + 'static, const METADATA: bool>(
        &self,
        resource: Resource,
        fields: &str,
        project: impl Fn(&Value) -> Option<T> + Send + 'static,
    ) -> BoxStream<'static, Update<T>> {
        let (progress, mut listed) = (self.follow(resource), BTreeMap::new());
        let events = self.events::<METADATA>(resource, fields, Arc::clone(&progress));
        let updates = events.filter_map(move |event| {
            std::future::ready(match event {
                Event::Init => {
                    listed.clear();
                    None
                }
                Event::InitApply(Document { value, .. }) => {
                    progress.listing(&value);
                    listed.extend(project(&value).map(|kept| (Key::of(&value), kept)));
                    None
                }
                Event::InitDone => {
                    progress.listed();
                    Some(Update::All(mem::take(&mut listed)))
                }
                Event::Apply(Document { value, .. }) => {
                    progress.changed(&value);
                    Some(Update::One(Key::of(&value), project(&value)))
                }
                Event::Delete(Document { value, .. }) => {
                    progress.removed(&value);
                    Some(Update::One(Key::of(&value), None))
                }
            })
        });
        updates.boxed()
    }

    /// Starts over after any error: left alone, a watcher retries a refused version for ever.
    fn events<const METADATA: bool>(
        &self,
        resource: Resource,
        fields: &str,
        progress: Arc<Progress>,
    ) -> BoxStream<'static, Event<Document<METADATA>>> {
        let objects = kube::Api::all_with(self.client.clone(), &resource.dynamic());
        let field_selector = (!fields.is_empty()).then(|| fields.into());
        let config = watcher::Config { field_selector, ..watcher::Config::default() };
        let start = move || watcher(objects.clone(), config.clone()).boxed();
        let state = (start(), start, Backoff::default(), self.clone(), progress);
        let events = stream::unfold(state, move |mut state| async move {
            let (events, start, backoff, api, progress) = &mut state;
            loop {
                let error = match events.next().await? {
                    Ok(event) => return Some((event, state)),
                    Err(error) => error,
                };
                progress.interrupted();
                backoff.fail();
                if let Some(failure) = failure_of(error).filter(|_| backoff.is_worth_telling()) {
                    api.report(format_args!("watch {}", resource.plural), &failure);
                }
                *events = start();
                tokio::time::sleep_until(backoff.until()).await;
            }
        });
        events.boxed()
    }
}

/// `None` where listing again is all that it takes.
fn failure_of(error: watcher::Error) -> Option<Failure> {
    use watcher::Error::*;
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
            Some(error.into())
        }
        WatchError(status) => (status.code != 410).then_some(Failure::Refused(status)),
        NoResourceVersion => None,
    }
}

/// An object as it was sent, with the one field that the watcher reads.
#[derive(Clone, Debug)]
struct Document<const METADATA: bool> {
    value: Value,
    metadata: ObjectMeta,
}

impl<'de, const METADATA: bool> Deserialize<'de> for Document<METADATA> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let resource_version = Some(value.resource_version().into());
        Ok(Self { value, metadata: ObjectMeta { resource_version, ..ObjectMeta::default() } })
    }
}

impl<const METADATA: bool> kube::Resource for Document<METADATA> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.kind).into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.group).into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.version).into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.plural).into()
    }

    fn metadata_api() -> bool {
        METADATA
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
