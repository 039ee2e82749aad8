//! Events, recorded as stock records them: repeats are counted, and floods are thinned.

use std::collections::HashMap;
use std::mem;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{Api, Failure, Key, Patch, Resource};
use crate::Rule;

/// Beyond this many messages with one reason, an object's further ones share an Event.
const DISTINCT: usize = 9;
const DISTINCT_WITHIN: SignedDuration = SignedDuration::from_mins(10);
/// An object may have this many Events of a type at once, and then one for each `REFILL`.
const BURST: i32 = 25;
const REFILL: SignedDuration = SignedDuration::from_mins(5);
/// Between this many and twice as many objects are remembered.
const REMEMBERED: usize = 256;

/// The object that an Event is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Subject {
    pub(crate) resource: Resource,
    pub(crate) key: Key,
    pub(crate) uid: String,
}

impl Subject {
    pub(crate) fn new(resource: Resource, key: &Key, uid: &str) -> Self {
        Self { resource, key: key.clone(), uid: uid.into() }
    }

    pub(crate) fn normal(&self, reason: &str, message: impl Into<String>) -> Event {
        Event {
            subject: self.clone(),
            is_warning: false,
            reason: reason.into(),
            message: message.into(),
        }
    }

    pub(crate) fn warning(&self, reason: &str, message: impl Into<String>) -> Event {
        Event { is_warning: true, ..self.normal(reason, message) }
    }
}

/// Something that people should be able to see has happened.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Event {
    pub(crate) subject: Subject,
    pub(crate) is_warning: bool,
    pub(crate) reason: String,
    pub(crate) message: String,
}

/// Writes one controller's Events, apart from its work.
pub(crate) struct Recorder {
    source: &'static str,
    recent: HashMap<(Subject, bool), History>,
    older: HashMap<(Subject, bool), History>,
}

struct History {
    /// When the object will have its whole burst again.
    rested: Timestamp,
    series: Vec<Series>,
}

/// One stored Event.
struct Series {
    reason: String,
    /// `None` for the one that combines many.
    message: Option<String>,
    count: u32,
    first: Timestamp,
    last: Timestamp,
}

impl Recorder {
    pub(crate) const RULE: Rule = Rule::new(&["create", "patch"], Resource::EVENTS);
    pub(crate) const QUEUE: usize = 4096;

    pub(crate) fn new(source: &'static str) -> Self {
        Self { source, recent: HashMap::new(), older: HashMap::new() }
    }

    pub(crate) async fn run(mut self, api: Api, mut queue: mpsc::Receiver<Event>) {
        while let Some(event) = queue.recv().await {
            let Some(document) = self.document(&event, Timestamp::now()) else { continue };
            if let Err(failure) = store(&api, document).await {
                api.report(format_args!("record an Event for {}", event.subject.key), &failure);
            }
        }
    }

    /// The Event as it should now be stored, unless its object has had too many.
    fn document(&mut self, event: &Event, now: Timestamp) -> Option<Value> {
        let (source, Subject { resource, key, uid }) = (self.source, &event.subject);
        let series = self.history(event, now).count(event, now)?;
        let prefix = if series.message.is_some() { "" } else { "(combined from similar events): " };
        // The object's name and the time, within the 253 characters of a name.
        let stem = key.name[..key.name.floor_char_boundary(236)].trim_end_matches(['-', '.']);
        Some(json!({
            "metadata": {
                "namespace": if key.namespace.is_empty() { "default" } else { &key.namespace },
                "name": format!("{stem}.{:x}", series.first.as_nanosecond()),
            },
            "involvedObject": {
                "apiVersion": resource.api_version(),
                "kind": resource.kind,
                "namespace": key.namespace,
                "name": key.name,
                "uid": uid,
            },
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": format!("{prefix}{}", event.message),
            "source": {"component": source},
            "reportingComponent": source,
            "firstTimestamp": format!("{:.0}", series.first),
            "lastTimestamp": format!("{now:.0}"),
            "count": series.count,
        }))
    }

    fn history(&mut self, event: &Event, now: Timestamp) -> &mut History {
        if self.recent.len() >= REMEMBERED {
            self.older = mem::take(&mut self.recent);
        }
        self.recent.entry((event.subject.clone(), event.is_warning)).or_insert_with_key(|key| {
            self.older.remove(key).unwrap_or(History { rested: now, series: Vec::new() })
        })
    }
}

impl History {
    /// Counts the Event in its series, and returns that if it may be written.
    fn count(&mut self, event: &Event, now: Timestamp) -> Option<&Series> {
        self.series.retain(|series| now.duration_since(series.last) < DISTINCT_WITHIN);
        let alike = || self.series.iter().filter(|series| series.reason == event.reason);
        let is_repeat = alike().any(|series| series.message.as_ref() == Some(&event.message));
        let message = (is_repeat || alike().count() < DISTINCT).then(|| event.message.clone());
        let is_same = |series: &Series| series.reason == event.reason && series.message == message;
        let index = self.series.iter().position(is_same).unwrap_or(self.series.len());
        if index == self.series.len() {
            self.series.push(Series {
                reason: event.reason.clone(),
                message,
                count: 0,
                first: now,
                last: now,
            });
        }
        let series = &mut self.series[index];
        (series.count, series.last) = (series.count.saturating_add(1), now);

        let rested = self.rested.max(now) + REFILL;
        (rested.duration_since(now) <= REFILL * BURST).then(|| {
            self.rested = rested;
            &*series
        })
    }
}

async fn store(api: &Api, event: Value) -> Result<(), Failure> {
    if event["count"] != 1 {
        let [count, message, last] = ["count", "message", "lastTimestamp"].map(|key| &event[key]);
        let patch =
            Patch::Merge(json!({"count": count, "message": message, "lastTimestamp": last}));
        match api.patch(Resource::EVENTS, &Key::of(&event), None, &patch).await {
            // It has expired, or was thinned out.
            Err(failure) if failure.is_not_found() => {}
            result => return result.map(drop),
        }
    }
    api.create(Resource::EVENTS, event).await.map(drop)
}

#[cfg(test)]
mod tests {
    use objects::meta::Meta;

    use super::*;

    fn record(recorder: &mut Recorder, message: &str, second: i64) -> Option<Value> {
        let event =
            Subject::new(Resource::PODS, &Key::new("shop", "web"), "1").normal("A", message);
        recorder.document(&event, Timestamp::from_second(second).unwrap())
    }

    #[test]
    fn a_repeat_is_counted_in_the_first_event() {
        let recorder = &mut Recorder::new("test");
        let [first, other, repeat] =
            [("a", 1), ("b", 2), ("a", 3)].map(|(text, at)| record(recorder, text, at).unwrap());
        assert_eq!((repeat.name(), repeat.integer("/count")), (first.name(), Some(2)));
        assert_ne!(other.name(), first.name());
    }

    #[test]
    fn the_longest_name_still_makes_a_valid_event_name() {
        let key = Key::new("shop", &format!("{}-{}", "a".repeat(235), "b".repeat(17)));
        let event = Subject::new(Resource::PODS, &key, "1").normal("A", "");
        let stored = Recorder::new("test").document(&event, Timestamp::now()).unwrap();
        assert_eq!(objects::names::dns_subdomain(stored.name()), Ok(()));
    }

    #[test]
    fn a_flood_is_combined_and_then_thinned_but_still_counted() {
        let recorder = &mut Recorder::new("test");
        let stored = Vec::from_iter((0..100).filter_map(|n| record(recorder, &n.to_string(), n)));
        assert_eq!(stored.len(), 25);
        assert_eq!(stored[8]["message"], "8");
        assert_eq!(stored[9]["message"], "(combined from similar events): 9");
        let later = record(recorder, "later", 300).unwrap();
        assert_eq!((later.name(), later.integer("/count")), (stored[9].name(), Some(92)));
    }
}
