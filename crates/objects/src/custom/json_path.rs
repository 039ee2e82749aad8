//! Kubernetes' dialect of JSONPath, as far as a table column can use it:
//! `.status.conditions[?(@.type=="Ready")].status`, `.metadata.labels.app\.io/name`, `.ports[0]`.

use std::cmp::Ordering;

use serde_json::Value;

use crate::meta::Meta;

const MAX_LENGTH: usize = 1024;

pub(super) struct JsonPath(Vec<Step>);

enum Step {
    Field(String),
    /// Every item or entry.
    All,
    /// The value and everything in it.
    Descend,
    /// Items from one index up to another; negative ones count from the end.
    Slice(i64, Option<i64>),
    /// Items in which the path finds something, that passes the test if there is one.
    Filter(JsonPath, Option<Test>),
}

struct Test {
    passes: fn(Ordering) -> bool,
    operand: Value,
}

impl JsonPath {
    pub(super) fn parse(text: &str) -> Option<Self> {
        // A second descent would visit the document once for each of its values.
        if text.len() > MAX_LENGTH || text.matches("..").count() > 1 {
            return None;
        }
        let (mut rest, mut steps) = (text.trim(), Vec::new());
        while !rest.is_empty() {
            let step;
            (step, rest) = if let Some(inside) = rest.strip_prefix("[?(") {
                let (filter, after) = inside.split_once(")]")?;
                (self::filter(filter)?, after)
            } else if let Some(inside) = rest.strip_prefix('[') {
                let (subscript, after) = inside.split_once(']')?;
                (self::subscript(subscript)?, after)
            } else if rest.starts_with("..") {
                (Step::Descend, &rest[1..])
            } else {
                field(rest.strip_prefix('.')?)
            };
            if !matches!(&step, Step::Field(name) if name.is_empty()) {
                steps.push(step);
            }
        }
        Some(Self(steps))
    }

    /// The first value that the path finds.
    pub(super) fn first<'v>(&self, document: &'v Value) -> Option<&'v Value> {
        first(&self.0, document)
    }

    /// The keys that the path follows, if it does nothing else.
    pub(super) fn keys(&self) -> Option<Vec<&str>> {
        self.0
            .iter()
            .map(|step| if let Step::Field(key) = step { Some(&**key) } else { None })
            .collect()
    }
}

fn field(text: &str) -> (Step, &str) {
    let (mut name, mut characters) = (String::new(), text.chars());
    while !characters.as_str().starts_with(['.', '[', ' ']) {
        match characters.next() {
            Some('\\') => name.extend(characters.next()),
            Some(plain) => name.push(plain),
            None => break,
        }
    }
    (if name == "*" { Step::All } else { Step::Field(name) }, characters.as_str())
}

fn unquote(text: &str) -> Option<&str> {
    ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

fn subscript(text: &str) -> Option<Step> {
    if let Some(name) = unquote(text) {
        return Some(Step::Field(name.replace('\\', "")));
    }
    let bound = |text: &str| if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) };
    Some(match text.split_once(':') {
        None if text == "*" => Step::All,
        None => {
            let index: i64 = text.parse().ok()?;
            Step::Slice(index, index.checked_add(1).filter(|end| *end != 0))
        }
        Some((from, to)) => Step::Slice(bound(from)?.unwrap_or(0), bound(to)?),
    })
}

fn filter(text: &str) -> Option<Step> {
    const OPERATOR: [char; 4] = ['=', '!', '<', '>'];
    let (path, comparison) = text.split_at(text.find(OPERATOR).unwrap_or(text.len()));
    // No filter is nested in this path, for the first `)]` ended the text.
    let path = JsonPath::parse(path.trim().strip_prefix('@')?)?;
    let operand = comparison.trim_start_matches(OPERATOR);
    let passes = match &comparison[..comparison.len() - operand.len()] {
        "" => return Some(Step::Filter(path, None)),
        "==" => Ordering::is_eq,
        "!=" => Ordering::is_ne,
        "<" => Ordering::is_lt,
        "<=" => Ordering::is_le,
        ">" => Ordering::is_gt,
        ">=" => Ordering::is_ge,
        _ => return None,
    };
    let operand = unquote(operand.trim()).map(Into::into).or_else(|| operand.parse().ok())?;
    Some(Step::Filter(path, Some(Test { passes, operand })))
}

fn first<'v>(steps: &[Step], value: &'v Value) -> Option<&'v Value> {
    let Some((step, rest)) = steps.split_first() else { return Some(value) };
    let items = value.items("");
    let mut children = items.iter().chain(value.entries("").map(|(_, child)| child));
    match step {
        Step::Field(key) => first(rest, value.get(key)?),
        Step::All => children.find_map(|child| first(rest, child)),
        Step::Descend => {
            first(rest, value).or_else(|| children.find_map(|child| first(steps, child)))
        }
        Step::Slice(from, to) => {
            let place = |index: i64| {
                usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok()
            };
            let end = to.map_or(Some(items.len()), place)?;
            items.get(place(*from)?..end)?.iter().find_map(|item| first(rest, item))
        }
        Step::Filter(path, test) => {
            let passes = |found| test.as_ref().is_none_or(|test| test.holds_for(found));
            items
                .iter()
                .filter(|item| path.first(item).is_some_and(passes))
                .find_map(|item| first(rest, item))
        }
    }
}

impl Test {
    fn holds_for(&self, found: &Value) -> bool {
        let order = match (found, &self.operand) {
            (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
            (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
            (Value::Number(a), Value::Number(b)) => a.as_f64().partial_cmp(&b.as_f64()),
            _ => None,
        };
        order.is_some_and(self.passes)
    }
}
