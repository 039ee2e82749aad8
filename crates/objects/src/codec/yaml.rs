//! Builds documents from a YAML parser's events, so that every alias is paid for before it is
//! expanded and every scalar is read as kubectl reads it.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle, StrInput};

use super::{Decoded, Error, yaml_scalar};
use crate::limits::Allowance;
use crate::location::{Findings, Location};

/// One document of a stream.
pub(super) struct Document {
    pub(super) line: usize,
    pub(super) value: Value,
    /// Where each entry of a top-level `items` starts.
    pub(super) item_lines: Vec<usize>,
    /// The top-level keys that come a second time, each with its line.
    pub(super) repeats: Vec<(String, usize)>,
}

/// Reads a request body.
pub(super) fn decode(text: &str) -> Result<Decoded, Error> {
    let mut reader = Reader::new(text, Allowance::for_request());
    let first = reader.document()?.ok_or_else(|| Error::new("there is no document"))?;
    if let Some(second) = reader.document()? {
        return Err(Error::on_line(second.line, "a second document starts: send one at a time"));
    }
    Ok(Decoded { value: first.value, duplicates: reader.duplicates.into_paths() })
}

pub(super) struct Reader<'t> {
    events: Parser<'t, StrInput<'t>>,
    /// Of the last event.
    line: usize,
    allowance: Allowance,
    anchors: HashMap<usize, Value>,
    duplicates: Findings,
    item_lines: Vec<usize>,
    repeats: Vec<(String, usize)>,
}

impl<'t> Reader<'t> {
    pub(super) fn new(text: &'t str, allowance: Allowance) -> Self {
        let options = granit_parser::options! {
            emit_comments: false,
            block_scalar_eof_without_line_feed: true,
        };
        Self {
            events: Parser::new_from_str_with_options(text, options),
            line: 1,
            allowance,
            anchors: HashMap::new(),
            duplicates: Findings::default(),
            item_lines: Vec::new(),
            repeats: Vec::new(),
        }
    }

    /// The next document that is not empty.
    pub(super) fn document(&mut self) -> Result<Option<Document>, Error> {
        loop {
            let event = self.next()?;
            if matches!(event, Event::StreamEnd { .. }) {
                return Ok(None);
            }
            if event.is_node() {
                let line = self.line;
                let value = self.node(event, &Location::Root, 0);
                let value = value
                    .map_err(|error| Error { line: error.line.or(Some(self.line)), ..error })?;
                let item_lines = std::mem::take(&mut self.item_lines);
                let repeats = std::mem::take(&mut self.repeats);
                if !value.is_null() {
                    return Ok(Some(Document { line, value, item_lines, repeats }));
                }
            }
        }
    }

    fn next(&mut self) -> Result<Event<'t>, Error> {
        let next = self.events.next().ok_or_else(|| Error::new("the text ends too early"))?;
        let (event, span) =
            next.map_err(|error| Error::on_line(error.marker().line(), error.info()))?;
        self.line = span.start.line();
        Ok(event)
    }

    fn node(&mut self, event: Event<'t>, at: &Location<'_>, depth: usize) -> Result<Value, Error> {
        self.allowance.value(depth)?;
        let anchor = event.anchor_id();
        let value = match event {
            Event::Scalar { value, style, tag, .. } => yaml_scalar::read(
                value,
                matches!(style, ScalarStyle::Plain { .. }),
                tag.as_deref(),
            )?,
            Event::SequenceStart { .. } => Value::Array(self.sequence(at, depth)?),
            Event::MappingStart { .. } => Value::Object(self.mapping(at, depth)?),
            alias => {
                let anchored = alias.alias_id().and_then(|id| self.anchors.get(&id));
                let anchored =
                    anchored.ok_or_else(|| Error::new("an alias is inside its anchor"))?;
                self.allowance.copy(anchored, depth)?;
                anchored.clone()
            }
        };
        if let Some(anchor) = anchor {
            self.allowance.copy(&value, 0)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn sequence(&mut self, at: &Location<'_>, depth: usize) -> Result<Vec<Value>, Error> {
        let mut items = Vec::new();
        loop {
            let event = self.next()?;
            if !event.is_node() {
                return Ok(items);
            }
            if matches!(at, Location::Key(Location::Root, "items")) {
                self.item_lines.push(self.line);
            }
            items.push(self.node(event, &at.index(items.len()), depth + 1)?);
        }
    }

    fn mapping(&mut self, at: &Location<'_>, depth: usize) -> Result<Map<String, Value>, Error> {
        let mut map = Map::new();
        // Overriding what `<<` brought is the point of merging, and no duplicate.
        let mut merged = BTreeSet::new();
        loop {
            let event = self.next()?;
            if !event.is_node() {
                return Ok(map);
            }
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = match self.node(event, at, depth + 1)? {
                Value::String(key) => key,
                key @ (Value::Bool(_) | Value::Number(_)) => key.to_string(),
                _ => return Err(Error::new("a key must be a string, a number or a boolean")),
            };
            let line = self.line;
            let event = self.next()?;
            let value = self.node(event, &at.key(&key), depth + 1)?;
            if is_merge {
                for source in merge_sources(value)? {
                    merged.extend(source.keys().cloned());
                    map.extend(source);
                }
            } else {
                if map.contains_key(&key) && !merged.remove(&key) {
                    self.duplicates.note(&at.key(&key));
                    self.repeats.extend((depth == 0).then(|| (key.clone(), line)));
                }
                map.insert(key, value);
            }
        }
    }
}

/// The maps that `<<` names, the one with the last word last.
fn merge_sources(value: Value) -> Result<Vec<Map<String, Value>>, Error> {
    let sources = match value {
        Value::Array(sources) => sources,
        source => vec![source],
    };
    let maps = sources.into_iter().rev().map(|source| match source {
        Value::Object(map) => Ok(map),
        _ => Err(Error::new("the key << takes a map or a list of maps")),
    });
    maps.collect()
}
