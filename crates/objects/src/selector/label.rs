//! Label selectors: `app=web,tier in (a,b),!canary`, and their form inside objects.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::{Error, check_length};
use crate::names;

/// Requirements that must all hold. The default selects everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct LabelSelector {
    /// Sorted by key.
    requirements: Vec<Requirement>,
    selects_nothing: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Requirement {
    key: String,
    test: Test,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Test {
    Exists,
    Absent,
    Equals(String),
    Differs(String),
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

impl LabelSelector {
    /// Reads `{matchLabels, matchExpressions}`. Null selects nothing, and `{}` everything.
    pub fn from_value(selector: &Value) -> Result<Self, Error> {
        if !selector.is_object() {
            return Ok(Self { requirements: Vec::new(), selects_nothing: true });
        }
        let requirements = equalities(&selector["matchLabels"])
            .chain(expressions(&selector["matchExpressions"], false));
        Self::new(requirements.collect::<Result<_, _>>()?)
    }

    /// Reads a plain map of labels, such as a pod's `nodeSelector`. Null selects everything.
    pub fn from_labels(labels: &Value) -> Result<Self, Error> {
        Self::new(equalities(labels).collect::<Result<_, _>>()?)
    }

    /// Reads the `matchExpressions` of a node selector term, which may also use `Gt` and `Lt`.
    pub fn from_node_expressions(expressions: &Value) -> Result<Self, Error> {
        Self::new(self::expressions(expressions, true).collect::<Result<_, _>>()?)
    }

    /// Whether an object is selected, given a way to read its labels.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        !self.selects_nothing && self.requirements.iter().all(|r| r.test.passes(label(&r.key)))
    }

    /// Whether the labels in a JSON map are selected.
    pub fn matches_map(&self, labels: &Value) -> bool {
        self.matches(|key| labels[key].as_str())
    }

    /// A value that the label `key` has in everything selected.
    pub fn exact(&self, key: &str) -> Option<&str> {
        let mut tests = self.requirements.iter().filter(|r| r.key == key).map(|r| &r.test);
        tests.find_map(|test| match test {
            Test::Equals(value) => Some(&**value),
            Test::In(values) if values.len() == 1 => Some(&*values[0]),
            _ => None,
        })
    }

    /// Whether it selects everything.
    pub fn is_empty(&self) -> bool {
        !self.selects_nothing && self.requirements.is_empty()
    }

    fn new(mut requirements: Vec<Requirement>) -> Result<Self, Error> {
        requirements.iter().try_for_each(Requirement::check)?;
        requirements.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(Self { requirements, selects_nothing: false })
    }
}

fn equalities(labels: &Value) -> impl Iterator<Item = Result<Requirement, Error>> {
    labels.as_object().into_iter().flatten().map(|(key, value)| {
        Ok(Requirement { key: key.clone(), test: Test::Equals(string(value)?) })
    })
}

fn expressions(list: &Value, numeric: bool) -> impl Iterator<Item = Result<Requirement, Error>> {
    list.as_array().into_iter().flatten().map(move |expression| {
        let values = expression["values"].as_array().into_iter().flatten().map(string);
        let values = sorted(values.collect::<Result<_, _>>()?);
        let key = string(&expression["key"])?;
        let test = match (expression["operator"].as_str().unwrap_or_default(), &values[..]) {
            ("In", [_, ..]) => Test::In(values),
            ("NotIn", [_, ..]) => Test::NotIn(values),
            ("Exists", []) => Test::Exists,
            ("DoesNotExist", []) => Test::Absent,
            ("Gt", [bound]) if numeric => Test::Above(integer(bound)?),
            ("Lt", [bound]) if numeric => Test::Below(integer(bound)?),
            (operator, values) => {
                let count = values.len();
                return Err(Error(format!(
                    "{key:?} cannot be tested by the operator {operator:?} with {count} values"
                )));
            }
        };
        Ok(Requirement { key, test })
    })
}

fn string(value: &Value) -> Result<String, Error> {
    let text = value.as_str().ok_or_else(|| Error("label keys and values are strings".into()))?;
    Ok(text.to_owned())
}

fn integer(text: &str) -> Result<i64, Error> {
    check_value(text)?;
    text.parse().map_err(|_| Error(format!("{text:?} is compared by size but is no integer")))
}

fn sorted(mut values: Vec<String>) -> Vec<String> {
    values.sort_unstable();
    values.dedup();
    values
}

fn check_value(value: &str) -> Result<(), Error> {
    names::label_value(value).map_err(|why| Error(format!("{value:?} is no label value: {why}")))
}

impl Requirement {
    fn check(&self) -> Result<(), Error> {
        let key = &self.key;
        names::qualified_name(key)
            .map_err(|why| Error(format!("{key:?} is no label key: {why}")))?;
        match &self.test {
            Test::Equals(value) | Test::Differs(value) => check_value(value),
            Test::In(values) | Test::NotIn(values) => {
                values.iter().try_for_each(|value| check_value(value))
            }
            _ => Ok(()),
        }
    }
}

impl Test {
    fn passes(&self, label: Option<&str>) -> bool {
        let is_among = |values: &[String]| {
            label.is_some_and(|label| values.binary_search_by(|v| v.as_str().cmp(label)).is_ok())
        };
        let number = || label?.parse::<i64>().ok();
        match self {
            Self::Exists => label.is_some(),
            Self::Absent => label.is_none(),
            Self::Equals(value) => label == Some(value),
            Self::Differs(value) => label != Some(value),
            Self::In(values) => is_among(values),
            Self::NotIn(values) => !is_among(values),
            Self::Above(bound) => number().is_some_and(|number| number > *bound),
            Self::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

impl FromStr for LabelSelector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        check_length(text)?;
        let mut parser = Parser { rest: text.trim_matches(BLANKS) };
        let mut requirements = Vec::new();
        while !parser.rest.is_empty() {
            if !requirements.is_empty() {
                parser.expect(",")?;
            }
            requirements.push(parser.requirement()?);
        }
        Self::new(requirements)
    }
}

const BLANKS: [char; 4] = [' ', '\t', '\r', '\n'];
const SYMBOLS: [char; 7] = ['=', '!', '(', ')', ',', '>', '<'];

struct Parser<'a> {
    /// Never starts with a blank.
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn requirement(&mut self) -> Result<Requirement, Error> {
        let absent = self.eat("!");
        let key = self.word().to_owned();
        let test = if key.is_empty() {
            return Err(self.unexpected("a label key"));
        } else if absent {
            Test::Absent
        } else if self.rest.is_empty() || self.rest.starts_with(',') {
            Test::Exists
        } else if self.eat("==") || self.eat("=") {
            Test::Equals(self.word().to_owned())
        } else if self.eat("!=") {
            Test::Differs(self.word().to_owned())
        } else if self.eat(">") {
            Test::Above(integer(self.word())?)
        } else if self.eat("<") {
            Test::Below(integer(self.word())?)
        } else {
            let before = Self { rest: self.rest };
            match self.word() {
                "in" => Test::In(self.set()?),
                "notin" => Test::NotIn(self.set()?),
                _ => return Err(before.unexpected("=, ==, !=, <, >, in or notin")),
            }
        };
        Ok(Requirement { key, test })
    }

    fn set(&mut self) -> Result<Vec<String>, Error> {
        self.expect("(")?;
        let mut values = vec![self.word().to_owned()];
        while self.eat(",") {
            values.push(self.word().to_owned());
        }
        self.expect(")")?;
        Ok(sorted(values))
    }

    fn word(&mut self) -> &'a str {
        let end = self.rest.find(|c| BLANKS.contains(&c) || SYMBOLS.contains(&c));
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest.trim_start_matches(BLANKS);
        word
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let rest = self.rest.strip_prefix(symbol);
        self.rest = rest.unwrap_or(self.rest).trim_start_matches(BLANKS);
        rest.is_some()
    }

    fn expect(&mut self, symbol: &str) -> Result<(), Error> {
        if self.eat(symbol) { Ok(()) } else { Err(self.unexpected(&format!("{symbol:?}"))) }
    }

    fn unexpected(&self, wanted: &str) -> Error {
        Error(match self.rest {
            "" => format!("expected {wanted} at the end"),
            rest => format!("expected {wanted} at {:?}", rest.chars().take(40).collect::<String>()),
        })
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Requirement { key, test }) in self.requirements.iter().enumerate() {
            out.write_str(if index == 0 { "" } else { "," })?;
            match test {
                Test::Exists => write!(out, "{key}"),
                Test::Absent => write!(out, "!{key}"),
                Test::Equals(value) => write!(out, "{key}={value}"),
                Test::Differs(value) => write!(out, "{key}!={value}"),
                Test::In(values) => write!(out, "{key} in ({})", values.join(",")),
                Test::NotIn(values) => write!(out, "{key} notin ({})", values.join(",")),
                Test::Above(bound) => write!(out, "{key}>{bound}"),
                Test::Below(bound) => write!(out, "{key}<{bound}"),
            }?;
        }
        Ok(())
    }
}
