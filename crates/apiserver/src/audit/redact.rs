//! What is kept out of the log, and the form that the rest takes.
//!
//! No body and no credential header is ever read into an event. What is left to mind is the text
//! that callers choose: URLs, names and user agents.

use std::fmt::Write;

use http::Uri;
use serde_json::Value;

/// The query parameters that are logged. Others may hold anything: a token, or a command.
const LOGGED_PARAMETERS: [&str; 23] = [
    "allowWatchBookmarks",
    "container",
    "dryRun",
    "explain",
    "fieldManager",
    "fieldSelector",
    "fieldValidation",
    "follow",
    "force",
    "gracePeriodSeconds",
    "labelSelector",
    "limit",
    "ports",
    "previous",
    "propagationPolicy",
    "resourceVersion",
    "resourceVersionMatch",
    "sendInitialEvents",
    "stdin",
    "timeout",
    "timeoutSeconds",
    "tty",
    "watch",
];

/// How tokens start, and how much at least follows. A JSON Web Token has `{"` in base64. An
/// invitation starts as a host name might, but is longer than any node's.
const TOKENS: [(&str, usize); 2] = [(authority::invitation::PREFIX, 64), ("eyJ", 0)];
const REDACTED: &str = "REDACTED";

const LONGEST_TEXT: usize = 1024;
const MOST_ITEMS: usize = 32;

/// The path and the query, where a count stands for the parameters that are left out.
pub(super) fn uri(uri: &Uri) -> String {
    let is_logged =
        |pair: &&str| LOGGED_PARAMETERS.contains(&pair.split('=').next().unwrap_or_default());
    let pairs = uri.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
    let (mut logged, omitted): (Vec<_>, Vec<_>) = pairs.partition(is_logged);
    let count = format!("omitted={}", omitted.len());
    logged.extend((!omitted.is_empty()).then_some(&*count));
    let mark = if logged.is_empty() { "" } else { "?" };
    format!("{}{mark}{}", uri.path(), logged.join("&"))
}

/// `text`, without what looks like a token, and cut short.
pub(super) fn text(text: impl Into<String>) -> String {
    let mut kept = TOKENS.into_iter().fold(text.into(), without_tokens);
    if kept.len() > LONGEST_TEXT {
        kept.truncate(kept.floor_char_boundary(LONGEST_TEXT));
        kept.push_str("...");
    }
    kept
}

fn without_tokens(text: String, (start, shortest): (&str, usize)) -> String {
    if !text.contains(start) {
        return text;
    }
    let is_of_token = |next: char| next.is_ascii_alphanumeric() || "-_.%=".contains(next);
    let (mut kept, mut rest) = (String::new(), &*text);
    while let Some((before, token)) = rest.split_once(start) {
        rest = token.trim_start_matches(is_of_token);
        match &token[..token.len() - rest.len()] {
            short if short.len() < shortest => kept.extend([before, start, short]),
            _ => kept.extend([before, REDACTED]),
        }
    }
    kept + rest
}

/// An event as one line of ASCII, which a terminal shows as it is.
pub(super) fn line(mut event: Value) -> String {
    tame(&mut event);
    let json = serde_json::to_string(&event).expect("events have only strings for keys");
    if json.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return json + "\n";
    }
    let mut line = String::with_capacity(json.len() + 1);
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(plain @ b' '..=b'~') => line.push(plain.into()),
            _ => write!(line, "\\u{unit:04x}").expect("a string takes any write"),
        }
    }
    line + "\n"
}

fn tame(value: &mut Value) {
    match value {
        Value::String(chosen) => *chosen = text(std::mem::take(chosen)),
        Value::Array(items) => {
            items.truncate(MOST_ITEMS);
            items.iter_mut().for_each(tame);
        }
        Value::Object(fields) => {
            let given = std::mem::take(fields).into_iter().filter(|(_, value)| !value.is_null());
            *fields = given.take(MOST_ITEMS).map(|(key, value)| (text(key), value)).collect();
            fields.values_mut().for_each(tame);
        }
        _ => {}
    }
}
