//! The configuration file: a YAML map from the names of flags to a value, or to a list of values.
//!
//! It is read as events, so that a value stays the text that was written, as on a command line:
//! `log: off` is no boolean, and `node-name: 007` no number. No error quotes a value, which could
//! be a token.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle, StrInput};

const LARGEST: usize = 1 << 20;
const LONGEST_KEY: usize = 64;
const EXPECTED: &str = "expected a flag's name, a colon, a space and a value, as in `log: info`";

pub(super) struct Entry {
    pub(super) line: usize,
    pub(super) key: String,
    pub(super) values: Vec<String>,
}

pub(super) fn read(path: &Path) -> Result<Vec<Entry>> {
    let name = path.display();
    let mut text = String::new();
    let read = File::open(path).and_then(|file| {
        let decoded = DecodeReaderBytesBuilder::new().build(file);
        decoded.take(LARGEST as u64 + 1).read_to_string(&mut text)
    });
    read.map_err(|error| anyhow!("cannot read the configuration file {name}: {error}"))?;
    ensure!(text.len() <= LARGEST, "{name} is too large for a configuration file; check the path");
    let options = granit_parser::options! { emit_comments: false };
    let mut reader = Reader { events: Parser::new_from_str_with_options(&text, options), line: 1 };
    reader.entries().map_err(|fault| anyhow!("{name}:{}: {fault}", reader.line))
}

struct Reader<'t> {
    events: Parser<'t, StrInput<'t>>,
    /// Of the last event, or of the fault.
    line: usize,
}

impl<'t> Reader<'t> {
    fn entries(&mut self) -> Result<Vec<Entry>, String> {
        let mut entries = Vec::new();
        loop {
            match self.next()? {
                Event::StreamEnd { .. } => return Ok(entries),
                Event::MappingStart { .. } => self.map(&mut entries)?,
                event if event.is_node() && !is_null(&event) => return Err(EXPECTED.into()),
                _ => {}
            }
        }
    }

    fn map(&mut self, entries: &mut Vec<Entry>) -> Result<(), String> {
        loop {
            let event = self.next()?;
            if !event.is_node() {
                return Ok(());
            }
            // Where a colon or a space is missing, the key has its value in it.
            let is_name = |key: &str| {
                key.len() <= LONGEST_KEY
                    && key.chars().all(|it| it.is_alphanumeric() || "-_".contains(it))
            };
            let key = event.scalar().map(|(key, _)| key).filter(|key| is_name(key));
            let (key, line) = (key.ok_or(EXPECTED)?.to_owned(), self.line);
            if let Some(first) = entries.iter().find(|it| it.key == key) {
                return Err(format!("{key} is also on line {}; keep one", first.line));
            }
            let values = self.values(&key)?;
            entries.push(Entry { line, key, values });
        }
    }

    fn values(&mut self, key: &str) -> Result<Vec<String>, String> {
        let line = self.line;
        let mut events = vec![self.next()?];
        if matches!(events[0], Event::SequenceStart { .. }) {
            events.clear();
            while let Some(event) = Some(self.next()?).filter(Event::is_node) {
                events.push(event);
            }
        }
        self.line = line;
        let text = |event: &Event| match event.scalar() {
            _ if is_null(event) => {
                Err(format!("{key}: give a value, \"\" for an empty one, or remove the line"))
            }
            Some((text, _)) => Ok(text.to_owned()),
            None => {
                Err(format!("{key}: give a value or a list of values; put [, {{ and * in quotes"))
            }
        };
        events.iter().map(text).collect()
    }

    fn next(&mut self) -> Result<Event<'t>, String> {
        match self.events.next().ok_or("the text ends too early")? {
            Ok((event, span)) => {
                self.line = span.start.line();
                Ok(event)
            }
            Err(error) => {
                self.line = error.marker().line();
                Err(format!("this is not YAML: {}", error.info()))
            }
        }
    }
}

fn is_null(event: &Event) -> bool {
    matches!(event.scalar(), Some(("" | "~" | "null", ScalarStyle::Plain { .. })))
}
