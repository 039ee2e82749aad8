//! Event: stored in the core group, and shown under other field names in `events.k8s.io`.

use jiff::Timestamp;
use serde_json::Value;

use crate::edit::Edit;
use crate::kind::{Kind, SelectableField, View};
use crate::meta::Meta;
use crate::names;
use crate::table::{Column, format};
use crate::validation::Field;

/// Fields of a core Event, and their names in `events.k8s.io`.
const RENAMED: [(&str, &str); 7] = [
    ("/involvedObject", "/regarding"),
    ("/message", "/note"),
    ("/reportingComponent", "/reportingController"),
    ("/source", "/deprecatedSource"),
    ("/firstTimestamp", "/deprecatedFirstTimestamp"),
    ("/lastTimestamp", "/deprecatedLastTimestamp"),
    ("/count", "/deprecatedCount"),
];

const SUBJECT_FIELDS: [&str; 7] =
    ["kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath"];

pub(super) fn kinds() -> [Kind; 2] {
    let subject = SUBJECT_FIELDS.map(|name| format!("involvedObject.{name}"));
    let core = row("v1")
        .named_by(names::path_segment)
        .with_any_finalizers()
        .selectable(&subject.each_ref().map(String::as_str))
        .selectable(&["reason", "reportingComponent", "type"])
        .with_field(SelectableField::new("source", |event| component(event).into()))
        .with_validation(|event, _| validate(event, "reportingComponent"));

    let view = View { group: "", version: "v1", plural: "events", to_stored, from_stored };
    let mut modern = row("events.k8s.io/v1").view_of(view).with_validation(validate_modern);
    for mut field in core.fields.iter().filter(|field| field.label != "source").cloned() {
        field.label =
            field.label.replace("involvedObject", "regarding").replace("Component", "Controller");
        modern.fields.push(field);
    }
    [core, modern]
}

fn row(api_version: &str) -> Kind {
    let columns = vec![
        Column::timed("Last Seen", last_seen),
        Column::text("Type", "/type"),
        Column::text("Reason", "/reason"),
        Column::new("Object", subject),
        Column::new("Subobject", |event| {
            read(event, "/involvedObject").text("/fieldPath").to_owned()
        })
        .wide(),
        Column::new("Source", source).wide(),
        Column::new("Message", |event| read(event, "/message").text("").trim().to_owned()),
        Column::timed("First Seen", first_seen).wide(),
        Column::new("Count", count).wide(),
        Column::name().wide(),
    ];
    let mut row = Kind::row(api_version, "Event", "events").short_name("ev").created_by_update();
    row.columns = columns;
    row
}

fn to_stored(event: &mut Value) {
    RENAMED.iter().for_each(|(core, modern)| event.rename(modern, core));
    event.set("/apiVersion", "v1");
    // What the core form always writes.
    event.fill("/reportingComponent", "");
    event.fill("/reportingInstance", "");
    event.fill("/firstTimestamp", Value::Null);
    event.fill("/lastTimestamp", Value::Null);
}

fn from_stored(event: &mut Value) {
    for always_written in ["/reportingComponent", "/reportingInstance"] {
        if event.text(always_written).is_empty() {
            event.remove(always_written);
        }
    }
    RENAMED.iter().for_each(|(core, modern)| event.rename(core, modern));
    event.set("/apiVersion", "events.k8s.io/v1");
    event.fill("/deprecatedFirstTimestamp", Value::Null);
    event.fill("/deprecatedLastTimestamp", Value::Null);
}

/// The rules of both forms, on the core one. `reporter` is the path for the reporting component.
fn validate(event: Field, reporter: &str) {
    let (namespace, about) = (event.value().namespace(), event.at("involvedObject.namespace"));
    const RULE: &str = "must be the event's own namespace";
    if !event.has("eventTime") {
        about.ensure(namespace == if about.is_empty() { "default" } else { about.text() }, RULE);
        return;
    }
    about.ensure(!about.is_empty() || matches!(namespace, "default" | "kube-system"), RULE);
    let reporter = event.at(reporter).holding(event.at("reportingComponent").value());
    reporter.required().or_empty().syntax(names::qualified_name);
    event.requires(&["reportingInstance", "action", "reason"]);
    for (name, most) in
        [("reportingInstance", 128), ("action", 128), ("reason", 128), ("message", 1024)]
    {
        let text = event.at(name);
        text.ensure(text.text().len() <= most, format_args!("must have at most {most} bytes"));
    }
}

/// The API reports faults in the modern form under the core form's names.
fn validate_modern(event: Field, old: Option<&Value>) {
    let as_stored = |event: &Value| {
        let mut event = event.clone();
        to_stored(&mut event);
        event
    };
    let (stored, old) = (as_stored(event.value()), old.map(as_stored));
    let event = event.holding(&stored);
    validate(event, "reportingController");
    if old.as_ref().is_none_or(|old| old["series"] != stored["series"]) {
        event.at("series").then(|series| {
            series.at("count").at_least(2);
            series.at("lastObservedTime").required();
        });
    }
    if let Some(old) = &old {
        event.immutable(Some(old), &["involvedObject", "reason", "message", "source", "count"]);
        event.immutable(Some(old), &["firstTimestamp", "lastTimestamp", "eventTime", "type"]);
        event.immutable(Some(old), &["action", "related", "reportingInstance"]);
        let reporter = event.at("reportingController").holding(&stored["reportingComponent"]);
        reporter.unchanged(&old["reportingComponent"]);
        return;
    }
    event.at("eventTime").required();
    event.at("type").or_empty().among(&["Normal", "Warning"]);
    const RULE: &str = "belongs to the older form of Event, and must be left out";
    for name in ["firstTimestamp", "lastTimestamp", "count"] {
        event.at(name).ensure(!event.has(name), RULE);
    }
    event.at("source").ensure(!event.has("source.component") && !event.has("source.host"), RULE);
}

/// Reads a field, by its core name, from either form.
fn read<'v>(event: &'v Value, core: &str) -> &'v Value {
    let modern = RENAMED.iter().find(|(name, _)| *name == core).filter(|_| !event.has(core));
    event.at(modern.map_or(core, |(_, modern)| modern))
}

fn component(event: &Value) -> &str {
    read(event, "/source")["component"]
        .as_str()
        .unwrap_or(read(event, "/reportingComponent").text(""))
}

fn source(event: &Value) -> String {
    match read(event, "/source")["host"].as_str().unwrap_or(event.text("/reportingInstance")) {
        "" => component(event).to_owned(),
        instance => format!("{}, {instance}", component(event)),
    }
}

fn subject(event: &Value) -> String {
    let subject = read(event, "/involvedObject");
    let kind = subject.text("/kind").to_lowercase();
    match subject.text("/name") {
        "" => kind,
        name => format!("{kind}/{name}"),
    }
}

fn first_seen(event: &Value, now: Timestamp) -> String {
    format::since(read(event, "/firstTimestamp").time("").or(event.time("/eventTime")), now)
}

fn last_seen(event: &Value, now: Timestamp) -> String {
    match event.time("/series/lastObservedTime").or(read(event, "/lastTimestamp").time("")) {
        None => first_seen(event, now),
        last => format::since(last, now),
    }
}

fn count(event: &Value) -> i64 {
    event.integer("/series/count").or(read(event, "/count").as_i64()).unwrap_or(1)
}
