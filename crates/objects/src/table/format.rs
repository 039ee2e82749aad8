//! How values are written in cells.

use std::fmt::{Display, Write};

use jiff::Timestamp;
use serde_json::Value;

use crate::meta::Meta;
use crate::selector::LabelSelector;

/// What a cell shows when there is nothing to show.
pub(crate) const NONE: &str = "<none>";

/// `text`, or the stand-in if it is empty.
pub(crate) fn or(text: impl Into<String>, absent: &str) -> String {
    Some(text.into()).filter(|text| !text.is_empty()).unwrap_or_else(|| absent.to_owned())
}

/// The items, with `separator` between them.
pub(crate) fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    let mut text = String::new();
    for (index, item) in items.into_iter().enumerate() {
        let _ = write!(text, "{}{item}", if index == 0 { "" } else { separator });
    }
    text
}

/// A map of labels as `a=b,c=d`.
pub(crate) fn pairs(labels: &Value) -> String {
    join(labels.entries("").map(|(key, value)| format!("{key}={}", value.text(""))), ",")
}

/// A label selector as it is written in a query; empty if it is absent or malformed.
pub(crate) fn selector(selector: &Value) -> String {
    let parsed = selector.as_object().and_then(|_| LabelSelector::from_value(selector).ok());
    parsed.map(|parsed| parsed.to_string()).unwrap_or_default()
}

/// The time since `then`, as [`duration`] writes it.
pub(crate) fn since(then: Option<Timestamp>, now: Timestamp) -> String {
    then.map_or_else(|| "<unknown>".to_owned(), |then| duration(now.duration_since(then).as_secs()))
}

/// Seconds in two or three significant figures: `90s`, `5m12s`, `3h`, `2d4h`.
pub fn duration(seconds: i64) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    const YEAR: i64 = 365 * DAY;
    /// Below each bound, the unit to count in, and the finer one for the rest if that is shown.
    type Unit = (i64, char);
    const SCALES: [(i64, Unit, Option<Unit>); 8] = [
        (2 * MINUTE, (1, 's'), None),
        (10 * MINUTE, (MINUTE, 'm'), Some((1, 's'))),
        (3 * HOUR, (MINUTE, 'm'), None),
        (8 * HOUR, (HOUR, 'h'), Some((MINUTE, 'm'))),
        (2 * DAY, (HOUR, 'h'), None),
        (8 * DAY, (DAY, 'd'), Some((HOUR, 'h'))),
        (2 * YEAR, (DAY, 'd'), None),
        (8 * YEAR, (YEAR, 'y'), Some((DAY, 'd'))),
    ];

    // Clocks differ a little between machines, so a second in the future still counts as now.
    if seconds < -1 {
        return "<invalid>".to_owned();
    }
    let seconds = seconds.max(0);
    let scale = SCALES.into_iter().find(|&(bound, ..)| seconds < bound);
    let (_, (unit, symbol), finer) = scale.unwrap_or((i64::MAX, (YEAR, 'y'), None));
    let rest = finer.map(|(fine, symbol)| (seconds % unit / fine, symbol));
    match rest.filter(|&(count, _)| count > 0) {
        Some((count, fine_symbol)) => format!("{}{symbol}{count}{fine_symbol}", seconds / unit),
        None => format!("{}{symbol}", seconds / unit),
    }
}

/// A time as documents hold it, to the second.
pub(crate) fn timestamp(time: Timestamp) -> String {
    format!("{time:.0}")
}
