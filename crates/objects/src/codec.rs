//! Bytes to documents: JSON, YAML and protobuf request bodies, and users' files of manifests.
//!
//! Every reader works within [`limits`](crate::limits), and no error quotes a value, which might
//! be a Secret's.

mod json;
mod manifests;
mod protobuf;
mod wire;
mod yaml;
mod yaml_scalar;

use std::fmt;

use serde_json::Value;

pub use manifests::{Manifest, manifests};

use crate::limits::{Allowance, Exceeded};

/// An encoding of request bodies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// `application/json`.
    Json,
    /// `application/yaml`, and the body of a server-side apply.
    Yaml,
    /// `application/vnd.kubernetes.protobuf`.
    Protobuf,
}

impl Format {
    /// The format that a `Content-Type` names. Its parameters are ignored.
    pub fn from_media_type(media_type: &str) -> Option<Self> {
        let formats = [
            ("application/json", Self::Json),
            ("application/yaml", Self::Yaml),
            ("application/vnd.kubernetes.protobuf", Self::Protobuf),
        ];
        by_media_type(media_type, formats)
    }
}

pub(crate) fn by_media_type<T>(
    media_type: &str,
    choices: impl IntoIterator<Item = (&'static str, T)>,
) -> Option<T> {
    let essence = media_type.split(';').next()?.trim();
    choices.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(essence)).map(|found| found.1)
}

/// A request body, not yet conformed to any schema.
#[derive(Debug, Clone, PartialEq)]
pub struct Decoded {
    /// The document.
    pub value: Value,
    /// The paths of keys that were given more than once. The last value of each counts.
    pub duplicates: Vec<String>,
}

/// Why bytes are no document.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    /// The line on which reading stopped, counted from 1, if the input is text.
    pub line: Option<usize>,
    /// What is wrong.
    pub problem: String,
}

impl Error {
    fn new(problem: impl fmt::Display) -> Self {
        Self { line: None, problem: problem.to_string() }
    }

    fn on_line(line: usize, problem: impl fmt::Display) -> Self {
        Self { line: Some(line), ..Self::new(problem) }
    }
}

impl From<Exceeded> for Error {
    fn from(limit: Exceeded) -> Self {
        Self::new(limit)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(out, "line {line}: {}", self.problem),
            None => out.write_str(&self.problem),
        }
    }
}

/// Reads one document. A protobuf body names its own kind, which must be a built-in one.
pub fn decode(bytes: &[u8], format: Format) -> Result<Decoded, Error> {
    match format {
        Format::Json => json::decode(bytes, 0, &mut Allowance::for_request()),
        // Programs send JSON even where YAML is allowed, and it is read several times faster.
        Format::Yaml => decode(bytes, Format::Json).or_else(|_| yaml::decode(&text(bytes)?)),
        Format::Protobuf => Ok(Decoded { value: protobuf::decode(bytes)?, duplicates: Vec::new() }),
    }
}

/// Writes a document as YAML that kubectl reads back unchanged.
pub fn to_yaml(value: &Value) -> String {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    // JSON is YAML too.
    serde_saphyr::to_string_with_options(value, options).unwrap_or_else(|_| format!("{value}\n"))
}

/// Reads UTF-8, or UTF-16 if a byte order mark says so, as Windows tools write it.
fn text(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, Error> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
        let text = text.ok().filter(|_| odd.is_empty());
        text.map(Into::into).ok_or_else(|| Error::new("the text is not valid UTF-16"))
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => match str::from_utf8(bytes) {
            Ok(text) => Ok(text.trim_start_matches('\u{feff}').into()),
            Err(error) => {
                let line = 1 + newlines(&bytes[..error.valid_up_to()]);
                Err(Error::on_line(line, "the text is not valid UTF-8"))
            }
        },
    }
}

fn newlines(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte == b'\n').count()
}
