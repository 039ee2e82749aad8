//! Tells people what happens to their pods, as Events. One that repeats is counted.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event as EventObject;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::mpsc;
use tracing::warn;

use crate::api::{self, Client, Path};
use crate::backoff::Backoff;
use crate::pod::Pod;

/// Events wait here while the server is away. Past this many, new ones are dropped.
const QUEUE: usize = 1024;
/// How many distinct events are remembered for counting.
const REMEMBERED: usize = 1024;
/// The server refuses a longer message.
const MESSAGE_BYTES: usize = 1024;
/// How long one event may hold up the others while the server answers with errors.
const PATIENCE: Duration = Duration::from_secs(120);

/// Something that happened to a pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub is_warning: bool,
    pub reason: Cow<'static, str>,
    pub message: String,
    /// The container that it concerns, if just one.
    pub container: Option<String>,
}

impl Event {
    pub(crate) fn normal(reason: impl Into<Cow<'static, str>>, message: impl Into<String>) -> Self {
        Self { is_warning: false, reason: reason.into(), message: message.into(), container: None }
    }

    pub(crate) fn warning(
        reason: impl Into<Cow<'static, str>>,
        message: impl Into<String>,
    ) -> Self {
        Self { is_warning: true, ..Self::normal(reason, message) }
    }

    pub(crate) fn about(self, container: &str) -> Self {
        Self { container: Some(container.to_owned()), ..self }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Occurrence {
    namespace: String,
    pod: String,
    uid: String,
    field_path: Option<String>,
    event: Event,
}

/// Takes events without ever making the caller wait.
pub(crate) struct Recorder(mpsc::Sender<(Occurrence, Timestamp)>);

impl Recorder {
    /// Returns a recorder, and the future that sends what it records.
    pub(crate) fn new(client: Client, node: String) -> (Self, impl Future<Output = ()>) {
        let (sender, mut queue) = mpsc::channel(QUEUE);
        let mut writer = Writer { client, node, series: HashMap::new() };
        let sending = async move {
            while let Some((occurrence, time)) = queue.recv().await {
                writer.write(occurrence, time).await;
            }
        };
        (Self(sender), sending)
    }

    pub(crate) fn record(&self, pod: &Pod, mut event: Event) {
        event.message.truncate(event.message.floor_char_boundary(MESSAGE_BYTES));
        let occurrence = Occurrence {
            namespace: pod.namespace().to_owned(),
            pod: pod.name().to_owned(),
            uid: pod.uid().to_owned(),
            field_path: event.container.as_deref().map(|name| pod.field_path(name)),
            event,
        };
        let _ = self.0.try_send((occurrence, Timestamp::now()));
    }
}

struct Writer {
    client: Client,
    node: String,
    series: HashMap<Occurrence, Series>,
}

#[derive(Clone, Copy)]
struct Series {
    first: Timestamp,
    last: Timestamp,
    count: u32,
}

impl Writer {
    async fn write(&mut self, occurrence: Occurrence, time: Timestamp) {
        let earlier = self.series.remove(&occurrence);
        let series = Series {
            first: earlier.map_or(time, |earlier| earlier.first),
            last: time,
            count: earlier.map_or(1, |earlier| earlier.count.saturating_add(1)),
        };
        let (mut backoff, began) = (Backoff::default(), tokio::time::Instant::now());
        while let Err(error) = self.send(&occurrence, series).await {
            let is_away = matches!(error, api::Error::Unreachable(_));
            if is_away || (error.is_transient() && began.elapsed() < PATIENCE) {
                backoff.wait().await;
                continue;
            }
            // These come of a pod or a namespace that is gone, or of a retry that had got through.
            let expected = [StatusCode::FORBIDDEN, StatusCode::NOT_FOUND, StatusCode::CONFLICT];
            if !expected.into_iter().any(|code| error.is(code)) {
                let Occurrence { namespace, pod, .. } = &occurrence;
                warn!("cannot record an event of pod {namespace}/{pod}: {error}");
            }
            break;
        }
        if self.series.len() >= REMEMBERED {
            let oldest = self.series.values().map(|series| series.last).min();
            self.series.retain(|_, series| Some(series.last) != oldest);
        }
        self.series.insert(occurrence, series);
    }

    async fn send(
        &self,
        occurrence: &Occurrence,
        series: Series,
    ) -> Result<IgnoredAny, api::Error> {
        let Occurrence { namespace, pod, uid, field_path, event } = occurrence;
        let events = Path::within::<EventObject>(namespace);
        // The suffix must fit in a name's 253 characters.
        let stem = pod[..pod.floor_char_boundary(230)].trim_end_matches(['-', '.']);
        let name = format!("{stem}.{:x}", series.first.as_nanosecond());
        if series.count > 1 {
            let repeat = json!({"count": series.count, "lastTimestamp": Time(series.last)});
            match self.client.patch(&events.join(&name), &repeat).await {
                Err(error) if error.is(StatusCode::NOT_FOUND) => {}
                counted => return counted,
            }
        }
        let object = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name, "namespace": namespace},
            "involvedObject": {
                "apiVersion": "v1",
                "kind": "Pod",
                "namespace": namespace,
                "name": pod,
                "uid": uid,
                "fieldPath": field_path,
            },
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message,
            "count": series.count,
            "firstTimestamp": Time(series.first),
            "lastTimestamp": Time(series.last),
            "source": {"component": "kubelet", "host": self.node},
            "reportingComponent": "kubelet",
            "reportingInstance": self.node,
        });
        self.client.create(&events, &object).await
    }
}
