//! The requests that controllers make, on documents rather than typed objects.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::{Arc, Weak};
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use kube::Client;
use objects::edit::Edit;
use objects::meta::Meta;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::backlog::{Backlog, Queues};
use super::echo::{Echo, Progress};
use super::{Event, Failure, Key, Resource};
use crate::Denial;

const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) const JSON: &str = "application/json";
pub(crate) const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const MERGE: &str = "application/merge-patch+json";
const STRATEGIC: &str = "application/strategic-merge-patch+json";

/// A change to an object.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Patch {
    /// Lists are replaced whole. It works on every kind.
    Merge(Value),
    /// Lists are merged by key. It works on built-in kinds only.
    Strategic(Value),
}

/// One controller's connection to the API server.
#[derive(Clone)]
pub(crate) struct Api {
    pub(super) client: Client,
    shared: Arc<Shared>,
    /// Where the writes of the plan in hand leave what its watches must report.
    echoes: Option<Arc<Mutex<Vec<Echo>>>>,
}

struct Shared {
    controller: &'static str,
    denials: mpsc::Sender<Denial>,
    events: mpsc::Sender<Event>,
    queues: Queues,
    watches: Mutex<HashMap<Resource, Weak<Progress>>>,
}

impl Api {
    pub(crate) fn new(
        client: Client,
        controller: &'static str,
        denials: mpsc::Sender<Denial>,
        events: mpsc::Sender<Event>,
        queues: Queues,
    ) -> Self {
        let shared = Shared { controller, denials, events, queues, watches: Mutex::default() };
        Self { client, shared: shared.into(), echoes: None }
    }

    /// The object, or `None` if there is none.
    pub(crate) async fn get(&self, of: Resource, key: &Key) -> Result<Option<Value>, Failure> {
        found(self.read(&of.path(key), JSON).await)
    }

    /// As [`Self::get`], but only `metadata` is sent.
    pub(crate) async fn get_metadata(
        &self,
        of: Resource,
        key: &Key,
    ) -> Result<Option<Value>, Failure> {
        found(self.read(&of.path(key), METADATA).await)
    }

    /// Gets any path, such as a discovery document or a list, in the form `accept`.
    pub(crate) async fn read(&self, path: &str, accept: &str) -> Result<Value, Failure> {
        self.send(Request::get(path).header(ACCEPT, accept).body(Vec::new())).await
    }

    /// Creates an object in the namespace that its metadata names.
    pub(crate) async fn create(&self, of: Resource, mut object: Value) -> Result<Value, Failure> {
        object.set("/apiVersion", of.api_version());
        object.set("/kind", of.kind);
        let path = of.path(&Key::new(object.namespace(), ""));
        self.write(of, Method::POST, &path, JSON, &object).await
    }

    /// Posts to a subresource, such as `binding` or `token`, or puts to one such as `finalize`.
    pub(crate) async fn submit(
        &self,
        method: Method,
        of: Resource,
        key: &Key,
        subresource: &str,
        body: &Value,
    ) -> Result<Value, Failure> {
        self.write(of, method, &format!("{}/{subresource}", of.path(key)), JSON, body).await
    }

    /// Patches an object, or its `subresource`.
    pub(crate) async fn patch(
        &self,
        of: Resource,
        key: &Key,
        subresource: Option<&str>,
        patch: &Patch,
    ) -> Result<Value, Failure> {
        let path = of.path(key) + &subresource.map_or(String::new(), |name| format!("/{name}"));
        let (media_type, body) = match patch {
            Patch::Merge(body) => (MERGE, body),
            Patch::Strategic(body) => (STRATEGIC, body),
        };
        self.write(of, Method::PATCH, &path, media_type, body).await
    }

    /// Deletes the object that has this uid, and never a later one of the same name. Its
    /// dependents follow it.
    pub(crate) async fn delete(&self, of: Resource, key: &Key, uid: &str) -> Result<(), Failure> {
        let options = json!({"preconditions": {"uid": uid}, "propagationPolicy": "Background"});
        self.delete_with(of, key, options).await.map(drop)
    }

    /// Deletes all of a resource in a namespace. Asking for bare metadata in reply makes that
    /// independent of the resource's conversion webhook.
    pub(crate) async fn delete_all(&self, of: Resource, namespace: &str) -> Result<(), Failure> {
        let uri = format!("{}?propagationPolicy=Background", of.path(&Key::new(namespace, "")));
        let request = Request::delete(uri).header(ACCEPT, super::list::METADATA);
        self.send(request.body(Vec::new())).await.map(drop)
    }

    /// Deletes with these `DeleteOptions`.
    pub(crate) async fn delete_with(
        &self,
        of: Resource,
        key: &Key,
        mut options: Value,
    ) -> Result<Value, Failure> {
        options.set("/apiVersion", "v1");
        options.set("/kind", "DeleteOptions");
        let uid = options.at("/preconditions/uid").as_str();
        // The watch may report the deletion before the reply comes.
        let removal = self.progress(of).zip(uid).map(|(watch, uid)| Echo::removal(watch, uid));
        let reply = self.write(of, Method::DELETE, &of.path(key), JSON, &options).await?;
        if reply["kind"] == "Status" {
            self.expect(removal);
        }
        Ok(reply)
    }

    /// Queues an Event. It is a courtesy, so a full queue drops it.
    pub(crate) fn record(&self, event: Event) {
        _ = self.shared.events.try_send(event);
    }

    /// Logs a failure, and passes it on if it shows that the controller lacks a right.
    pub(crate) fn report(&self, attempt: impl Display, failure: &Failure) {
        if failure.is_denial() { self.deny(attempt, failure) } else { failure.log(attempt) }
    }

    pub(super) fn deny(&self, attempt: impl Display, failure: &Failure) {
        tracing::warn!(error = %failure, "denied: cannot {attempt}");
        let (controller, message) = (self.shared.controller, failure.to_string());
        _ = self.shared.denials.try_send(Denial { controller, message });
    }

    /// Where a loop says how much work waits for it.
    pub(super) fn backlog(&self) -> Backlog {
        self.shared.queues.backlog_of(self.shared.controller)
    }

    /// A handle that notes what its writes should cause the watches to report.
    pub(super) fn listening(&self) -> Self {
        Self { echoes: Some(Arc::default()), ..self.clone() }
    }

    pub(super) fn take_echoes(&self) -> Vec<Echo> {
        self.echoes.as_ref().map(|echoes| std::mem::take(&mut *echoes.lock())).unwrap_or_default()
    }

    /// Begins to follow how far the one watch of a resource has got.
    pub(super) fn follow(&self, resource: Resource) -> Arc<Progress> {
        let (progress, mut watches) = (Arc::default(), self.shared.watches.lock());
        watches.retain(|_, watch| watch.strong_count() > 0);
        watches.insert(resource, Arc::downgrade(&progress));
        progress
    }

    fn progress(&self, resource: Resource) -> Option<Weak<Progress>> {
        self.echoes.as_ref().and_then(|_| self.shared.watches.lock().get(&resource).cloned())
    }

    fn expect(&self, echo: Option<Echo>) {
        if let Some(echoes) = &self.echoes {
            echoes.lock().extend(echo);
        }
    }

    async fn write(
        &self,
        of: Resource,
        method: Method,
        path: &str,
        media_type: &str,
        body: &Value,
    ) -> Result<Value, Failure> {
        let body = serde_json::to_vec(body).map_err(kube::Error::SerdeError)?;
        let uri = format!("{path}?fieldManager={}", self.shared.controller);
        let request = Request::builder().method(method).uri(uri).header(CONTENT_TYPE, media_type);
        let reply = self.send(request.body(body)).await?;
        // A list has the version of the whole store, which a watch of one kind may never reach.
        if let (Ok(version), false) = (reply.resource_version().parse(), reply.has("/items")) {
            self.expect(self.progress(of).map(|watch| Echo::version(watch, version)));
        }
        Ok(reply)
    }

    async fn send(&self, request: http::Result<Request<Vec<u8>>>) -> Result<Value, Failure> {
        let reply = self.client.request(request.map_err(kube::Error::HttpError)?);
        Ok(tokio::time::timeout(TIMEOUT, reply).await.map_err(|_| Failure::TimedOut)??)
    }
}

fn found(reply: Result<Value, Failure>) -> Result<Option<Value>, Failure> {
    reply.map(Some).or_else(|failure| if failure.is_not_found() { Ok(None) } else { Err(failure) })
}
