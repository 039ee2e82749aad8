//! Plays a scenario against one server.

use std::collections::HashMap;
use std::io::Read;
use std::sync::LazyLock;
use std::time::Duration;

use flate2::read::GzDecoder;
use objects::codec::{self, Format};
use objects::edit::Edit;
use objects::meta::Meta;
use regex::{Captures, Regex};
use serde_json::{Value, json};
use testkit::client::{Client, Reply, Request};
use testkit::wait;

use super::mutation::mutations;
use super::normal::{Normaliser, by_name};
use super::scenario::{Scenario, Step};

static KEPT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{(\w+)([^}]*)\}").unwrap());
static REPEATED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"<<(\d+)\*(.*?)>>").unwrap());

/// How long to wait for an event or for a cache. Past it, what was seen is compared as it is.
const PATIENCE: Duration = Duration::from_secs(30);

/// The normalised replies to one step, each with the mutation that drew it, or `""`.
pub(super) type Outcome = Vec<(String, Value)>;

struct Player<'a> {
    admin: &'a Client,
    normaliser: Normaliser<'a>,
    kept: HashMap<String, Value>,
}

pub(super) fn play(scenario: &Scenario, admin: &Client) -> Vec<Outcome> {
    let normaliser = Normaliser::new(&scenario.source);
    let mut player = Player { admin, normaliser, kept: HashMap::new() };
    scenario.steps.iter().map(|step| player.step(step)).collect()
}

impl Player<'_> {
    fn step(&mut self, step: &Step) -> Outcome {
        let text = self.expand(&step.body);
        let document = (step.raw.is_none() && !text.is_empty()).then(|| document(step, &text));
        let body = document.as_ref().map_or_else(|| text.replace("\\n", "\n"), Value::to_string);
        let mut seen = Value::Null;
        wait::at_most(PATIENCE, || {
            seen = self.send(step, body.clone());
            let is_settled = step.until.as_ref().is_none_or(|until| holds(until, &seen["body"]));
            (is_settled && (!step.eventually || seen["code"] == step.code)).then_some(())
        });
        if seen.integer("/code").is_some_and(|code| code < 300) {
            for name in step.keep.as_deref().into_iter().chain(["last"]) {
                self.kept.insert(name.to_owned(), seen["body"].clone());
            }
        }
        let mut outcome = vec![(String::new(), self.normalise(step, seen))];
        for (label, mutant) in document.iter().filter(|_| step.mutate).flat_map(mutations) {
            let seen = self.send(step, mutant.to_string());
            outcome.push((label, self.normalise(step, seen)));
        }
        outcome
    }

    /// Fills in `${reply/pointer}` and `<<count*text>>`.
    fn expand(&self, text: &str) -> String {
        let text = KEPT.replace_all(text, |found: &Captures| {
            match self.kept.get(&found[1]).map_or(&Value::Null, |kept| kept.at(&found[2])) {
                Value::String(text) => text.clone(),
                value => value.to_string(),
            }
        });
        let repeat = |found: &Captures| found[2].repeat(found[1].parse().unwrap());
        REPEATED.replace_all(&text, repeat).into_owned()
    }

    fn send(&self, step: &Step, body: String) -> Value {
        let (method, media_type) = match step.verb.as_str() {
            "MERGE" => ("PATCH", "application/merge-patch+json"),
            "JSONPATCH" => ("PATCH", "application/json-patch+json"),
            "STRATEGIC" => ("PATCH", "application/strategic-merge-patch+json"),
            "APPLY" => ("PATCH", "application/apply-patch+yaml"),
            "WATCH" => ("GET", ""),
            method => (method, "application/json"),
        };
        let anonymous = step.anonymous.then(|| self.admin.anonymous());
        let client = anonymous.as_ref().unwrap_or(self.admin);
        let mut request = client.request(method, &self.expand(&step.path));
        request = request.header("user-agent", "scenario/1");
        for (name, value) in &step.headers {
            request = request.header(name, &self.expand(value));
        }
        if step.verb == "WATCH" {
            return watch(request, step.events);
        }
        if !body.is_empty() {
            request = request.body(step.raw.as_deref().unwrap_or(media_type), body);
        }
        match request.try_send() {
            Ok(reply) => observe(&reply),
            Err(error) => json!({"code": 999, "said": error.to_string()}),
        }
    }

    fn normalise(&mut self, step: &Step, mut seen: Value) -> Value {
        self.normaliser.apply(&mut seen["body"]);
        if step.by_name {
            by_name(&mut seen["body"]);
        }
        if !step.only.is_empty() {
            let body = seen.extract("/body");
            step.only
                .iter()
                .for_each(|pointer| seen.set(&format!("/body{pointer}"), body.at(pointer).clone()));
        }
        seen
    }
}

/// A condition is `POINTER`, `!POINTER` or `POINTER=TEXT`.
fn holds(condition: &str, body: &Value) -> bool {
    match (condition.strip_prefix('!'), condition.split_once('=')) {
        (Some(pointer), _) => !body.has(pointer),
        (_, Some((pointer, text))) => body.text(pointer) == text,
        _ => body.has(condition),
    }
}

/// A body is YAML, and each ` + {…}` after it is a merge patch.
fn document(step: &Step, text: &str) -> Value {
    let mut parts = text.split(" + ").map(|part| {
        // The wrapper lets a part be a list, as a JSON patch is.
        let decoded = codec::decode(format!("part: {part}").as_bytes(), Format::Yaml);
        decoded.unwrap_or_else(|error| panic!("{}: {error}", step.place)).value.extract("/part")
    });
    let mut document = parts.next().unwrap();
    parts.for_each(|patch| json_patch::merge(&mut document, &patch));
    document
}

/// Reads `count` events, or all until the watch ends.
fn watch(request: Request, count: Option<usize>) -> Value {
    let mut watch = match request.watch() {
        Ok(watch) => watch,
        Err(reply) => return observe(&reply),
    };
    let mut events = Vec::new();
    while Some(events.len()) != count {
        match watch.next_within(PATIENCE) {
            Ok(Some(event)) => events.push(event),
            Ok(None) => break,
            Err(_) => return json!({"code": 200, "body": events, "stalled": true}),
        }
    }
    json!({"code": 200, "body": events})
}

/// What is compared of a reply. `said` is there to be shown with a difference.
fn observe(reply: &Reply) -> Value {
    let header = |name| reply.headers.get(name).map(|value| value.to_str().unwrap());
    let mut bytes = reply.body.to_vec();
    if header("content-encoding") == Some("gzip") {
        bytes.clear();
        GzDecoder::new(&*reply.body).read_to_end(&mut bytes).unwrap();
    }
    let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| {
        let yaml = codec::decode(&bytes, Format::Yaml).ok();
        let yaml = yaml.filter(|_| header("content-type") == Some("application/yaml"));
        yaml.map_or_else(|| String::from_utf8_lossy(&bytes).into(), |yaml| yaml.value)
    });
    let warnings = reply.headers.get_all("warning").iter();
    let (notices, warnings): (Vec<_>, Vec<_>) = warnings
        .map(|warning| String::from_utf8_lossy(warning.as_bytes()))
        .partition(|warning| warning.contains("Bulkhead"));
    json!({
        "code": reply.status,
        "type": header("content-type"),
        "encoding": header("content-encoding"),
        "warns": !warnings.is_empty(),
        "notice": !notices.is_empty(),
        "said": format!("{} {}", body.text("/message"), warnings.join(" ")).trim(),
        "body": body,
    })
}
