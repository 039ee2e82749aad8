//! Replaces what two correct servers need not agree on: what they draw at random or from a clock,
//! and their wording. Nothing that a scenario spelled out itself is replaced.

use std::collections::HashSet;
use std::sync::LazyLock;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use objects::edit::Edit;
use objects::meta::Meta;
use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

/// What servers choose, wherever in a text it turns up.
static CHOSEN: LazyLock<[(Regex, &str); 7]> = LazyLock::new(|| {
    [
        (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "<uid>"),
        (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", "<time>"),
        (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", "<micro time>"),
        (r"(kube-api-access|generated)-[a-z0-9]{5}\b", "<generated name>"),
        (r"10\.96\.\d+\.\d+", "<service address>"),
        (r":3\d{4}/", ":<node port>/"),
        (r"X509SHA256=[0-9a-f]{64}", "<fingerprint>"),
    ]
    .map(|(pattern, name)| (Regex::new(pattern).unwrap(), name))
});
static AGE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(\d+m)?\d+s$|^\d+m$").unwrap());

/// Normalises the replies of one server, in order.
pub(super) struct Normaliser<'a> {
    source: &'a str,
    /// The objects' versions in earlier replies, which tell a write from one that changed nothing.
    versions: HashSet<String>,
}

impl<'a> Normaliser<'a> {
    pub(super) fn new(source: &'a str) -> Self {
        Self { source, versions: HashSet::new() }
    }

    pub(super) fn apply(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => {
                for (pattern, name) in CHOSEN.iter() {
                    let replace = |found: &Captures| self.unless_given(&found[0], name);
                    *text = pattern.replace_all(text, replace).into_owned();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply(item)),
            Value::Object(fields) => {
                let is_object = fields.contains_key("name");
                for (key, field) in fields {
                    self.field(key, field, is_object);
                }
            }
            _ => {}
        }
    }

    fn field(&mut self, key: &str, value: &mut Value, is_object: bool) {
        match (key, &mut *value) {
            (_, Value::String(text)) if text.is_empty() => {}
            ("resourceVersion", Value::String(version)) if is_object => {
                let is_new = self.versions.insert(version.clone());
                *value = if is_new { "<new version>" } else { "<earlier version>" }.into();
            }
            ("resourceVersion" | "continue", Value::String(_)) => *value = "<position>".into(),
            ("message" | "description" | "error", Value::String(text)) => {
                *text = self.unless_given(text, "<words>")
            }
            ("reason", Value::String(text)) if text.contains(' ') => {
                *text = self.unless_given(text, "<words>")
            }
            ("nodePort" | "healthCheckNodePort", Value::Number(port)) => {
                *value = self.unless_given(&port.to_string(), "<node port>").into();
            }
            ("token", Value::String(token)) => {
                if let Some(claims) = claims(token) {
                    *value = claims;
                }
                self.apply(value);
            }
            ("cells", Value::Array(cells)) => {
                for cell in cells {
                    if cell.as_str().is_some_and(|cell| AGE.is_match(cell)) {
                        *cell = "<age>".into();
                    }
                    self.apply(cell);
                }
            }
            // Stock lists causes in the order of a Go map at times, and says some of them twice.
            ("causes", Value::Array(causes)) => {
                let name =
                    |cause: &Value| format!("{} {}", cause.text("/reason"), cause.text("/field"));
                *value = causes.iter().map(|cause| (name(cause), true)).collect();
            }
            // Managers are in order of time, which is kept in whole seconds.
            ("managedFields", Value::Array(entries)) => {
                let mut managers = json!({});
                for entry in entries.drain(..) {
                    let way =
                        ["/operation", "/subresource", "/apiVersion"].map(|at| entry.text(at));
                    managers[entry.text("/manager")][way.join(" ")].push("", entry.clone());
                }
                *value = managers;
                self.apply(value);
            }
            _ => self.apply(value),
        }
    }

    fn unless_given(&self, text: &str, name: &str) -> String {
        if self.source.contains(text) { text } else { name }.to_owned()
    }
}

/// What a token says, with its times counted from when it was issued.
fn claims(token: &str) -> Option<Value> {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let mut claims: Value = serde_json::from_slice(&payload).ok()?;
    let issued = claims.integer("/iat")?;
    for time in ["/iat", "/nbf", "/exp", "/kubernetes.io/warnafter"] {
        claims.each(time, |time| *time = json!(time.as_i64().unwrap_or_default() - issued));
    }
    Some(claims)
}

/// Sorts lists of words and turns lists of named things into maps, for documents whose order means nothing. One entry more
/// or less then differs alone, instead of shifting all the rest.
pub(super) fn by_name(value: &mut Value) {
    fn name(item: &Value) -> Option<&str> {
        let fields =
            ["/metadata/name", "/name", "/resource", "/subresource", "/versions/0/version"];
        fields.into_iter().find_map(|field| item.at(field).as_str())
    }
    match value {
        Value::Array(items)
            if !items.is_empty() && items.iter().all(|item| name(item).is_some()) =>
        {
            let mut named = Map::new();
            for mut item in items.drain(..) {
                let mut key = name(&item).unwrap().to_owned();
                while named.contains_key(&key) {
                    key.push('+');
                }
                by_name(&mut item);
                named.insert(key, item);
            }
            *value = named.into();
        }
        Value::Array(items) if items.iter().all(Value::is_string) => {
            items.sort_by_key(Value::to_string)
        }
        Value::Array(items) => items.iter_mut().for_each(by_name),
        Value::Object(fields) => fields.values_mut().for_each(by_name),
        _ => {}
    }
}
