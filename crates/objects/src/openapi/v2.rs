//! OpenAPI 2 in the protobuf messages of the gnostic project, made from OpenAPI 3 schemas.

use serde_json::{Map, Value};

use super::{API_LEVEL, TITLE};
use crate::meta::Meta;

/// A protobuf message. Every field that is needed here holds a string or another message.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn with(mut self, number: usize, content: impl AsRef<[u8]>) -> Self {
        for mut varint in [number << 3 | 2, content.as_ref().len()] {
            while varint >= 0x80 {
                self.0.push(varint as u8 | 0x80);
                varint >>= 7;
            }
            self.0.push(varint as u8);
        }
        self.0.extend(content.as_ref());
        self
    }

    /// The wrappers around types, items and maps of schemas all repeat field 1.
    fn of(contents: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        contents.into_iter().fold(Self::default(), |message, content| message.with(1, content))
    }

    fn named(name: &str, value: Self) -> Self {
        Self::of([name]).with(2, value)
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The field numbers of `Document`.
mod document {
    pub(super) const SWAGGER: usize = 1;
    pub(super) const INFO: usize = 2;
    pub(super) const PATHS: usize = 8;
    pub(super) const DEFINITIONS: usize = 9;
}

/// The field numbers of `Schema`.
mod schema {
    pub(super) const REF: usize = 1;
    pub(super) const FORMAT: usize = 2;
    pub(super) const DESCRIPTION: usize = 4;
    pub(super) const REQUIRED: usize = 19;
    pub(super) const ADDITIONAL_PROPERTIES: usize = 21;
    pub(super) const TYPE: usize = 22;
    pub(super) const ITEMS: usize = 23;
    pub(super) const PROPERTIES: usize = 25;
    pub(super) const EXTENSION: usize = 31;
}

pub(super) fn document(schemas: &Map<String, Value>) -> Vec<u8> {
    let document = Message::default()
        .with(document::SWAGGER, "2.0")
        .with(document::INFO, Message::of([TITLE]).with(2, API_LEVEL))
        .with(document::PATHS, [])
        .with(document::DEFINITIONS, named_schemas(schemas.iter()));
    document.0
}

fn named_schemas<'v>(schemas: impl Iterator<Item = (&'v String, &'v Value)>) -> Message {
    Message::of(schemas.map(|(name, schema)| Message::named(name, convert(schema))))
}

fn convert(v3: &Value) -> Message {
    v3.entries("").fold(Message::default(), |v2, (keyword, value)| match keyword.as_str() {
        "$ref" => v2.with(schema::REF, reference(v3)),
        "allOf" => v2.with(schema::REF, reference(&value[0])),
        "format" => v2.with(schema::FORMAT, value.text("")),
        "description" => v2.with(schema::DESCRIPTION, value.text("")),
        "required" => value.texts("").fold(v2, |v2, name| v2.with(schema::REQUIRED, name)),
        "type" => v2.with(schema::TYPE, Message::of([value.text("")])),
        // Version 2 has no alternatives, and kubectl lets a number pass as a string.
        "oneOf" => v2.with(schema::TYPE, Message::of(["string"])),
        "items" => v2.with(schema::ITEMS, Message::of([convert(value)])),
        "additionalProperties" => {
            v2.with(schema::ADDITIONAL_PROPERTIES, Message::of([convert(value)]))
        }
        "properties" => v2.with(schema::PROPERTIES, named_schemas(value.entries(""))),
        extension if extension.starts_with("x-") => {
            let as_yaml = Message::default().with(2, value.to_string());
            v2.with(schema::EXTENSION, Message::named(extension, as_yaml))
        }
        _ => v2,
    })
}

fn reference(v3: &Value) -> String {
    v3.text("/$ref").replace("components/schemas", "definitions")
}
