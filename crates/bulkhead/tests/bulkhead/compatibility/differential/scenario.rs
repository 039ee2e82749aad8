//! Reads scenario files. `scenarios/README.md` describes their syntax.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$(\w+)").unwrap());

/// One request, and how its two replies are compared.
#[derive(Clone, Default)]
pub(super) struct Step {
    /// The file and line.
    pub(super) place: String,
    /// The status that stock answers with, so that a mistyped case cannot pass as two 404s.
    pub(super) code: u16,
    pub(super) verb: String,
    pub(super) path: String,
    pub(super) body: String,
    pub(super) headers: Vec<(String, String)>,
    pub(super) raw: Option<String>,
    pub(super) keep: Option<String>,
    pub(super) events: Option<usize>,
    pub(super) only: Vec<String>,
    pub(super) anonymous: bool,
    pub(super) eventually: bool,
    pub(super) until: Option<String>,
    pub(super) by_name: bool,
    pub(super) mutate: bool,
    pub(super) differences: Vec<Deliberate>,
}

/// A claim that Bulkhead differs on purpose, in one way.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(super) struct Deliberate {
    pub(super) place: String,
    /// Its name in docs/compatibility.md.
    pub(super) name: String,
    /// The status that Bulkhead answers with, or a pointer to what differs.
    pub(super) target: String,
}

/// What a file has declared so far. Each file starts from a copy of the prelude.
#[derive(Clone, Default)]
pub(super) struct Scenario {
    pub(super) steps: Vec<Step>,
    /// The differences that any step may show.
    pub(super) throughout: Vec<Deliberate>,
    /// The text of the file. Values that it spells out are never normalised.
    pub(super) source: String,
    variables: BTreeMap<String, String>,
    definitions: BTreeMap<String, (Vec<String>, Vec<String>)>,
}

impl Scenario {
    /// This scenario, followed by the statements of a file.
    pub(super) fn with(&self, file: &str, text: &str) -> Self {
        let mut scenario = self.clone();
        scenario.source += text;
        let mut statements = statements(text).into_iter();
        while let Some((line, statement)) = statements.next() {
            if let Some(head) = statement.strip_prefix("define ") {
                let (name, parameters) = first_word(head);
                let body =
                    statements.by_ref().map(|(_, each)| each).take_while(|each| each != "end");
                scenario.definitions.insert(name.to_owned(), (words(parameters), body.collect()));
            } else {
                scenario.add(&format!("{file}:{line}"), &statement);
            }
        }
        scenario
    }

    fn add(&mut self, place: &str, statement: &str) {
        let (keyword, rest) = first_word(statement);
        // Names that are not variables, such as a strategic patch's `$patch`, stay as they are.
        let expand = |found: &Captures| {
            self.variables.get(&found[1]).cloned().unwrap_or_else(|| found[0].to_owned())
        };
        let rest = VARIABLE.replace_all(rest, expand).into_owned();
        if keyword == "let" {
            let (name, value) = rest.split_once(" = ").unwrap_or_else(|| panic!("{place}: no ="));
            self.variables.insert(name.to_owned(), value.to_owned());
        } else if keyword == "throughout" {
            self.throughout.extend(deliberate(place, &rest));
        } else if let Some((parameters, body)) = self.definitions.get(keyword).cloned() {
            let (arguments, options) = rest.split_at(rest.find("| ").unwrap_or(rest.len()));
            let arguments = arguments.trim().splitn(parameters.len(), ' ').map(str::to_owned);
            self.variables.extend(parameters.into_iter().zip(arguments));
            body.iter().for_each(|statement| self.add(place, &format!("{statement} {options}")));
        } else {
            let code = keyword.parse().unwrap_or_else(|_| panic!("{place}: what is {keyword:?}?"));
            self.steps.push(step(place, code, &rest));
        }
    }
}

fn step(place: &str, code: u16, text: &str) -> Step {
    let mut parts = text.split(" | ");
    let (verb, rest) = first_word(parts.next().unwrap());
    let (path, body) = first_word(rest);
    let [place, verb, path, body] = [place, verb, path, body].map(str::to_owned);
    let mut step = Step { place, code, verb, path, body, ..Step::default() };
    for option in parts {
        match first_word(option) {
            ("header", header) => {
                let (name, value) = header.split_once(": ").expect("a header has a value");
                step.headers.push((name.to_owned(), value.to_owned()));
            }
            ("as", user) => step.headers.push(("impersonate-user".to_owned(), user.to_owned())),
            ("raw", media_type) => step.raw = Some(media_type.to_owned()),
            ("keep", name) => step.keep = Some(name.to_owned()),
            ("events", count) => step.events = Some(count.parse().expect("a number of events")),
            ("only", pointers) => step.only = words(pointers),
            ("anonymous", "") => step.anonymous = true,
            ("eventually", "") => step.eventually = true,
            ("until", condition) => step.until = Some(condition.to_owned()),
            ("by-name", "") => step.by_name = true,
            ("mutate", "") => step.mutate = true,
            ("differs", claim) => step.differences.extend(deliberate(&step.place, claim)),
            _ => panic!("{}: {option:?} is not an option", step.place),
        }
    }
    step
}

fn deliberate(place: &str, claim: &str) -> Vec<Deliberate> {
    let (name, targets) = first_word(claim);
    assert!(!targets.is_empty(), "{place}: say how {name} differs");
    let each = |target| Deliberate { place: place.to_owned(), name: name.to_owned(), target };
    words(targets).into_iter().map(each).collect()
}

/// Each statement with its first line's number. An indented line continues the one before.
fn statements(text: &str) -> Vec<(usize, String)> {
    let mut statements: Vec<(usize, String)> = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        match (line.trim(), statements.last_mut()) {
            (blank, _) if blank.is_empty() || blank.starts_with('#') => {}
            (more, Some((_, last))) if line.starts_with(' ') => *last += &format!(" {more}"),
            (statement, _) => statements.push((number, statement.to_owned())),
        }
    }
    statements
}

fn first_word(text: &str) -> (&str, &str) {
    text.trim().split_once(' ').unwrap_or((text.trim(), ""))
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}
