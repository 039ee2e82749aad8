//! Watches that keep only what a controller needs of each object.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{AsyncBufRead, AsyncBufReadExt, StreamExt};
use http::Request;
use http::header::ACCEPT;
use objects::meta::Meta;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::api::{JSON, METADATA};
use super::backoff::Backoff;
use super::echo::Progress;
use super::{Api, Failure, Key, Outline, Resource, Update, list};

/// Far less than a token lasts, so that no watch is cut off and must list again.
const LIFETIME_SECONDS: u32 = 290;
/// A server that is stopping ends each watch at once.
const LEAST_LIFETIME: Duration = Duration::from_millis(100);

type Body = Pin<Box<dyn AsyncBufRead + Send>>;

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
        self.watch_outline(resource, fields, &Outline::default(), project)
    }

    /// As [`Self::watch`], but `project` sees only the `outline`. This is how to watch all pods.
    pub(crate) fn watch_outline<T: Send + 'static>(
        &self,
        resource: Resource,
        fields: &str,
        outline: &Outline,
        project: impl Fn(&Value) -> Option<T> + Send + 'static,
    ) -> BoxStream<'static, Update<T>> {
        Source::new(self, resource, fields, outline, [JSON; 2]).updates(Box::new(project))
    }

    /// As [`Self::watch`], but only `metadata` is sent.
    pub(crate) fn watch_metadata<T: Send + 'static>(
        &self,
        resource: Resource,
        fields: &str,
        project: impl Fn(&Value) -> Option<T> + Send + 'static,
    ) -> BoxStream<'static, Update<T>> {
        let forms = [list::METADATA, METADATA];
        Source::new(self, resource, fields, &Outline::default(), forms).updates(Box::new(project))
    }
}

/// The requests of one watch.
struct Source {
    api: Api,
    resource: Resource,
    /// It ends where another parameter can follow.
    path: String,
    /// What is asked for and what is kept, of a page of the list and of an event.
    page: (&'static str, Outline),
    event: (&'static str, Outline),
    progress: Arc<Progress>,
    backoff: Backoff,
    /// What has been reported so far. Without it, the next step is to list.
    version: Option<String>,
    events: Option<(Body, Instant)>,
}

type Projection<T> = Box<dyn FnMut(&Value) -> Option<T> + Send>;

impl Source {
    fn new(
        api: &Api,
        resource: Resource,
        fields: &str,
        outline: &Outline,
        [page, event]: [&'static str; 2],
    ) -> Self {
        let selector = match fields {
            "" => String::new(),
            _ => format!("fieldSelector={}&", utf8_percent_encode(fields, NON_ALPHANUMERIC)),
        };
        Self {
            api: api.clone(),
            resource,
            path: format!("{}?{selector}", resource.path(&Key::default())),
            page: (page, outline.within("items", "metadata")),
            event: (event, outline.within("object", "type")),
            progress: api.follow(resource),
            backoff: Backoff::default(),
            version: None,
            events: None,
        }
    }

    /// Starts over after any error, since the version that it has reached may be the cause.
    fn updates<T: Send + 'static>(self, project: Projection<T>) -> BoxStream<'static, Update<T>> {
        let updates = stream::unfold((self, project), |(mut source, mut project)| async move {
            loop {
                match source.step(&mut project).await {
                    Ok(update) => return Some((update, (source, project))),
                    Err(failure) => {
                        (source.version, source.events) = (None, None);
                        source.pause_after(failure).await;
                    }
                }
            }
        });
        updates.boxed()
    }

    async fn step<T: Send>(&mut self, project: &mut Projection<T>) -> Result<Update<T>, Failure> {
        if self.version.is_none() {
            let mut listed = Vec::new();
            let mut keep = |it: &Value| listed.extend(project(it).map(|kept| (Key::of(it), kept)));
            self.list(&mut keep).await?;
            // A map that is built at once has full nodes, and so about half the size.
            return Ok(Update::All(BTreeMap::from_iter(listed)));
        }
        let (object, exists) = self.next_change().await?;
        Ok(Update::One(Key::of(&object), exists.then(|| project(&object)).flatten()))
    }

    async fn list(&mut self, visit: &mut (dyn FnMut(&Value) + Send)) -> Result<(), Failure> {
        let first = format!("limit={}", list::PAGE);
        let mut query = first.clone();
        loop {
            let body = match self.open(&query, self.page.0).await {
                Err(busy) if busy.status().is_some_and(|status| status.code == 429) => {
                    self.pause_after(busy).await;
                    continue;
                }
                body => body?,
            };
            let mut text = Vec::new();
            futures::io::copy_buf(body, &mut text).await.map_err(kube::Error::ReadEvents)?;
            let page = self.page.1.decode(&text).map_err(kube::Error::SerdeError)?;
            for object in page.items("/items") {
                self.progress.listing(object);
                visit(object);
            }
            query = match page.text("/metadata/continue") {
                "" => {
                    self.version = Some(page.resource_version().into());
                    self.progress.listed();
                    return Ok(());
                }
                next => format!("{first}&continue={}", utf8_percent_encode(next, NON_ALPHANUMERIC)),
            };
            drop((text, page));
            // Other controllers share this thread.
            tokio::task::yield_now().await;
        }
    }

    /// The next object that has changed, and whether it still exists.
    async fn next_change(&mut self) -> Result<(Value, bool), Failure> {
        loop {
            let line = self.next_line().await?;
            let mut event = self.event.1.decode(&line).map_err(kube::Error::SerdeError)?;
            let object = event.get_mut("object").map(Value::take).unwrap_or_default();
            self.version = Some(object.resource_version().into());
            match event.text("/type") {
                "BOOKMARK" => {}
                "ADDED" | "MODIFIED" => {
                    self.progress.changed(&object);
                    return Ok((object, true));
                }
                "DELETED" => {
                    self.progress.removed(&object);
                    return Ok((object, false));
                }
                _ => {
                    let status = serde_json::from_slice(&line)
                        .and_then(|event: Value| Deserialize::deserialize(&event["object"]));
                    return Err(Failure::Refused(status.map_err(kube::Error::SerdeError)?));
                }
            }
        }
    }

    /// A watch that the server ends is taken up where it was.
    async fn next_line(&mut self) -> Result<Vec<u8>, Failure> {
        loop {
            let Some((events, opened)) = &mut self.events else {
                let query = format!(
                    "watch=true&allowWatchBookmarks=true&timeoutSeconds={LIFETIME_SECONDS}\
                     &resourceVersion={}",
                    self.version.as_deref().unwrap_or_default()
                );
                self.events = Some((self.open(&query, self.event.0).await?, Instant::now()));
                continue;
            };
            let mut line = Vec::new();
            events.read_until(b'\n', &mut line).await.map_err(kube::Error::ReadEvents)?;
            if !line.is_empty() {
                return Ok(line);
            }
            sleep_until(*opened + LEAST_LIFETIME).await;
            self.events = None;
        }
    }

    async fn open(&mut self, query: &str, accept: &str) -> Result<Body, Failure> {
        let request = Request::get(format!("{}{query}", self.path)).header(ACCEPT, accept);
        let request = request.body(Vec::new()).map_err(kube::Error::HttpError)?;
        Ok(Box::pin(self.api.client.request_stream(request).await?))
    }

    async fn pause_after(&mut self, failure: Failure) {
        self.progress.interrupted();
        self.backoff.fail();
        // For an expired version, listing again is all that it takes.
        let has_expired = failure.status().is_some_and(|status| status.code == 410);
        if !has_expired && self.backoff.is_worth_telling() {
            self.api.report(format_args!("watch {}", self.resource.plural), &failure);
        }
        sleep_until(self.backoff.until()).await;
    }
}
