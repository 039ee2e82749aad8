//! Log lines as JSON objects.

use std::fmt::{Debug, Display};

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use crate::terminal;

/// Logs a line that is meant for people, whatever the level asked for.
pub(crate) fn say(level: Level, text: impl Display) {
    let mut fields = Fields::default();
    fields.0.insert("message".into(), text.to_string().into());
    terminal::log_json(&fields.into_line(level, "bulkhead"));
}

pub(super) fn is_entry(line: &str) -> bool {
    serde_json::from_str::<Value>(line).is_ok_and(|entry| entry["level"].is_string())
}

/// Hands each event to a function, as one line. A span's fields are under the span's name.
pub(super) struct Entries<F>(pub(super) F);

impl<S: Subscriber + for<'a> LookupSpan<'a>, F: Fn(&str) + 'static> Layer<S> for Entries<F> {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut fields = Fields::default();
        for span in context.event_scope(event).into_iter().flatten() {
            if let Some(Fields(own)) = span.extensions().get() {
                fields.0.insert(span.name().into(), own.clone().into());
            }
        }
        event.record(&mut fields);
        self.0(&fields.into_line(*event.metadata().level(), event.metadata().target()));
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Fields {
    fn into_line(mut self, level: Level, target: &str) -> String {
        let mut entry = json!({
            "time": format!("{:.6}", Timestamp::now()),
            "level": level.as_str().to_ascii_lowercase(),
            "target": target,
            "message": self.0.remove("message").unwrap_or_else(|| "".into()),
        });
        if !self.0.is_empty() {
            entry["fields"] = self.0.into();
        }
        entry.to_string()
    }

    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.insert(field.name().into(), value.into());
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.set(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field, value);
    }
}

#[cfg(test)]
mod tests {
    use tracing_subscriber::prelude::*;

    use super::*;

    #[test]
    fn an_event_is_one_line_in_which_no_text_or_field_passes_for_another() {
        let (sender, lines) = std::sync::mpsc::channel();
        let entries = Entries(move |line: &str| sender.send(line.to_owned()).unwrap());
        tracing::subscriber::with_default(tracing_subscriber::registry().with(entries), || {
            let _span = tracing::error_span!("controller", name = "job").entered();
            tracing::warn!(target: "store", level = "error", count = 2, "{}", "\"}\n{");
        });
        let line = lines.recv().unwrap();
        assert!(is_entry(&line) && !line.contains('\n') && !is_entry("sudo: no"));
        let mut entry: Value = serde_json::from_str(&line).unwrap();
        entry["time"].take().as_str().unwrap().parse::<Timestamp>().unwrap();
        let fields = json!({"controller": {"name": "job"}, "level": "error", "count": 2});
        let expected = json!({
            "time": null, "level": "warn", "target": "store", "message": "\"}\n{", "fields": fields,
        });
        assert_eq!(entry, expected);
    }
}
