//! The built-in types, read from `builtin.tsv`, which `cargo xtask schema` generates, and from
//! `bulkhead.tsv` and `metrics.tsv`, which are kept by hand. Those carry their text as the fact `doc`.
//!
//! Columns are separated by tabs. A type's line holds its OpenAPI name and then its facts. Each
//! indented line below it holds a field's JSON name, protobuf number, shape and facts. A number
//! such as `2.19` leads through an inlined message. A shape is a scalar, a type's name, `[]SHAPE`
//! for a list or `{}SHAPE` for a map. A fact is a word or `word=value`.
//!
//! A type is parsed when it is first used, so kinds that a cluster never sees cost no memory.

use std::fmt;
use std::sync::{LazyLock, OnceLock};

use serde_json::Value;

use super::{Field, List, ListType, Node, Object, PatchStrategy, Scalar, WhenEmpty};

const TABLES: [&str; 3] =
    [include_str!("bulkhead.tsv"), include_str!("builtin.tsv"), include_str!("metrics.tsv")];

pub(crate) const OBJECT_META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta";
pub(crate) const LIST_META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.ListMeta";

/// Sorted by name, as in the files.
static TYPES: LazyLock<Vec<Type>> = LazyLock::new(|| TABLES.into_iter().flat_map(types).collect());

fn types(table: &'static str) -> Vec<Type> {
    let mut types = Vec::new();
    let mut rest = table.split_once('\n').map_or("", |(_comment, rest)| rest);
    while let Some((line, below)) = rest.split_once('\n') {
        let rows = below.split_inclusive('\n').take_while(|row| row.starts_with('\t'));
        let (rows, next) = below.split_at(rows.map(str::len).sum());
        let (name, facts) = line.split_once('\t').unwrap_or((line, ""));
        types.push(Type { name, facts: Facts(facts), rows, node: OnceLock::new() });
        rest = next;
    }
    types
}

/// The kinds, sorted by name, each with its `GROUP/VERSION`.
static KINDS: LazyLock<Vec<(&str, &str, &Type)>> = LazyLock::new(|| {
    let kind = |found: &'static Type| {
        let (group_version, kind) = found.facts.get("kind")?.rsplit_once('/')?;
        Some((kind, group_version, found))
    };
    let mut kinds: Vec<_> = TYPES.iter().filter_map(kind).collect();
    kinds.sort_by_key(|(kind, ..)| *kind);
    kinds
});

/// One type of the table.
pub(crate) struct Type {
    pub(crate) name: &'static str,
    pub(crate) facts: Facts,
    rows: &'static str,
    node: OnceLock<Node>,
}

/// One field of a [`Type`].
pub(crate) struct Row {
    pub(crate) name: &'static str,
    wire: &'static str,
    pub(crate) shape: &'static str,
    pub(crate) facts: Facts,
}

/// The last columns of a line.
#[derive(Clone, Copy)]
pub(crate) struct Facts(&'static str);

impl Facts {
    /// The value of a fact, which is empty for a bare word.
    pub(crate) fn get(self, word: &str) -> Option<&'static str> {
        let facts = self.0.split('\t').map(|fact| fact.split_once('=').unwrap_or((fact, "")));
        facts.into_iter().find(|(found, _)| *found == word).map(|(_, value)| value)
    }

    pub(crate) fn has(self, word: &str) -> bool {
        self.get(word).is_some()
    }
}

impl Type {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        TYPES.binary_search_by(|found| found.name.cmp(name)).ok().map(|index| &TYPES[index])
    }

    pub(crate) fn of_kind(group: &str, version: &str, kind: &str) -> Option<&'static Self> {
        let from = KINDS.partition_point(|(name, ..)| *name < kind);
        let mut namesakes = KINDS[from..].iter().take_while(|(name, ..)| *name == kind);
        let is_here =
            |place: &str| place == "*/*" || place.split_once('/') == Some((group, version));
        namesakes.find(|(_, place, _)| is_here(place)).map(|(.., found)| *found)
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = Row> + use<> {
        self.rows.lines().map(|line| {
            let mut columns = line[1..].splitn(4, '\t');
            let mut next = || columns.next().unwrap_or_default();
            Row { name: next(), wire: next(), shape: next(), facts: Facts(next()) }
        })
    }

    pub(crate) fn node(&self) -> &Node {
        self.node.get_or_init(|| match self.facts.get("form") {
            None => Node::Object(Box::new(Object {
                fields: self.rows().map(Row::field).collect(),
                atomic: self.facts.get("map") == Some("atomic"),
                ..Object::default()
            })),
            Some("one-of") => Node::OneOf(self.rows().map(Row::field).collect()),
            Some(form) => node(form, Facts("")),
        })
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name)
    }
}

impl Row {
    pub(crate) fn default(&self) -> Option<Value> {
        serde_json::from_str(self.facts.get("default")?).ok()
    }

    fn field(self) -> Field {
        let facts = self.facts;
        // Go writes a struct even where its tag says `omitempty`.
        let is_struct = Type::named(self.shape).is_some();
        let when_empty = match (facts.has("pointer"), facts.has("omitempty")) {
            (true, true) => WhenEmpty::Optional,
            (true, false) => WhenEmpty::Null,
            (false, omit) if facts.has("omitzero") || omit && !is_struct => WhenEmpty::Omitted,
            (false, _) => WhenEmpty::Zero,
        };
        let numbers = self.wire.split('.').filter_map(|number| number.parse::<u8>().ok());
        Field {
            name: self.name.into(),
            node: node(self.shape, facts),
            when_empty,
            default: self.default(),
            wire: numbers.fold(0, |path, number| path << 8 | u32::from(number)),
            patch: patch_strategy(facts),
        }
    }
}

fn patch_strategy(facts: Facts) -> PatchStrategy {
    match facts.get("patch") {
        Some("replace") => PatchStrategy::Replace,
        Some(strategy) if strategy.contains("merge") => {
            PatchStrategy::Merge(facts.get("merge-key"))
        }
        _ => PatchStrategy::Plain,
    }
}

fn list_type(facts: Facts) -> ListType {
    match (facts.get("list"), patch_strategy(facts)) {
        (Some("map"), _) => {
            let keys = facts.get("keys").unwrap_or_default().split(',');
            ListType::Map(keys.map(Into::into).collect())
        }
        (Some("set"), _) | (None, PatchStrategy::Merge(None)) => ListType::Set,
        (None, PatchStrategy::Merge(Some(key))) => ListType::Map(vec![key.into()]),
        _ => ListType::Atomic,
    }
}

fn node(shape: &str, facts: Facts) -> Node {
    let atomic = facts.get("map").map(|map_type| map_type == "atomic");
    if let Some(items) = shape.strip_prefix("[]") {
        return Node::List(Box::new(List {
            items: node(items, Facts("")),
            list_type: list_type(facts),
        }));
    }
    if let Some(values) = shape.strip_prefix("{}") {
        return Node::Object(Box::new(Object {
            others: Some(node(values, Facts(""))),
            atomic: atomic.unwrap_or_default(),
            ..Object::default()
        }));
    }
    Node::Scalar(match shape {
        "string" => Scalar::String,
        "bytes" => Scalar::Bytes,
        "bool" => Scalar::Boolean,
        "int32" => Scalar::Int32,
        "int64" => Scalar::Int64,
        "double" => Scalar::Double,
        "int-or-string" => Scalar::IntOrString,
        "quantity" => Scalar::Quantity,
        "time" => Scalar::Time,
        "micro-time" => Scalar::MicroTime,
        "raw" | "any" => return Node::Raw,
        name => {
            let named = Node::Named(Type::named(name).expect("the table defines what it names"));
            // A field may overrule whether its type is atomic.
            return match atomic.and_then(|atomic| Some((atomic, named.as_object()?))) {
                Some((atomic, object)) => {
                    Node::Object(Box::new(Object { atomic, ..object.clone() }))
                }
                None => named,
            };
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_parses_and_is_sorted_for_searching() {
        assert!(TYPES.is_sorted_by_key(|found| found.name));
        for object in TYPES.iter().filter_map(|found| found.node().as_object()) {
            assert!(object.fields.is_sorted_by_key(|field| &field.name));
        }
    }
}
