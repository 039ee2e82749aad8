//! Reading a stored object no further than the cache and the policy need.
//!
//! Managed fields are half of a typical object and tell them nothing, so their text is only checked.
//! The resource version is spliced into the stored text, which saves encoding it all again.

use std::fmt;

use objects::edit::Edit;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};
use store::Revision;

const VERSION: &str = "resourceVersion";

/// An object with its resource version.
pub(super) struct Skimmed {
    /// On one line, and whole.
    pub(super) json: Vec<u8>,
    /// It may lack its managed fields.
    pub(super) document: Value,
}

pub(super) fn skim(stored: &[u8], revision: Revision) -> serde_json::Result<Skimmed> {
    let version = revision.to_string();
    let (mut document, json) = match splice(stored, &version) {
        Some((document, json)) => (document, Some(json)),
        None => (Value::Object(serde_json::from_slice(stored)?), None),
    };
    document.set("/metadata/resourceVersion", version);
    Ok(Skimmed { json: json.unwrap_or_else(|| crate::reply::encode(&document)), document })
}

/// Nothing, unless the text has the form in which this server stores objects.
fn splice(stored: &[u8], version: &str) -> Option<(Value, Vec<u8>)> {
    let text = str::from_utf8(stored).ok().filter(|text| !text.contains('\n'))?;
    let (mut input, mut follower) = (serde_json::Deserializer::from_str(text), None);
    let reader = Fields { are_metadata: false, follower: &mut follower };
    let document = reader.deserialize(&mut input).ok()?;
    input.end().ok()?;
    let opening_quote = follower?.as_ptr().addr() - text.as_ptr().addr() - 1;
    let (before, after) = text.split_at(opening_quote);
    Some((document, [before, "\"", VERSION, "\":\"", version, "\",", after].concat().into_bytes()))
}

/// The fields of an object, or of its metadata.
struct Fields<'a, 'text> {
    are_metadata: bool,
    /// The first key in the metadata that sorts after the resource version, as a part of the text.
    follower: &'a mut Option<&'text str>,
}

impl<'text> DeserializeSeed<'text> for Fields<'_, 'text> {
    type Value = Value;

    fn deserialize<D: Deserializer<'text>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_map(self)
    }
}

impl<'text> Visitor<'text> for Fields<'_, 'text> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'text>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = input.next_key::<&str>()? {
            if self.are_metadata && key > VERSION {
                self.follower.get_or_insert(key);
            }
            let value = match (self.are_metadata, key) {
                (false, "metadata") => {
                    input.next_value_seed(Fields { are_metadata: true, follower: self.follower })?
                }
                (true, "managedFields") => {
                    input.next_value::<IgnoredAny>()?;
                    continue;
                }
                (true, VERSION) => return Err(A::Error::custom("it has a version already")),
                _ => input.next_value()?,
            };
            if fields.insert(key.to_owned(), value).is_some() {
                return Err(A::Error::custom("it repeats a key"));
            }
        }
        Ok(fields.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_is_what_decoding_and_encoding_would_give() {
        for (stored, is_spliced) in [
            (
                r#"{"a":{"uid":1},"metadata":{"managedFields":[{"z":{}}],"name":"é","uid":"u"}}"#,
                true,
            ),
            (r#"{"metadata":{"labels":{"uid":"u"},"selfLink":"s","uid":"u"},"spec":1.5}"#, true),
            (r#"{"metadata":{"managedFields":[],"name":"n"}}"#, false),
            (r#"{"metadata":{"resourceVersion":"1","uid":"u"}}"#, false),
            (r#"{"metadata":{"uid":"u"},"metadata":{"uid":"v"}}"#, false),
            (r#"{"metadata":{"\u0075id":"u"}}"#, false),
            ("{\n\"metadata\":{\"uid\":\"u\"}}", false),
            (r#"{"metadata":7}"#, false),
            ("{}", false),
        ] {
            let mut expected: Value = serde_json::from_str(stored).unwrap();
            expected.set("/metadata/resourceVersion", "42");
            let Skimmed { json, mut document } = skim(stored.as_bytes(), Revision(42)).unwrap();
            assert_eq!(String::from_utf8(json).unwrap(), expected.to_string());
            document.copy("/metadata/managedFields", &expected);
            assert_eq!(document, expected);
            assert_eq!(splice(stored.as_bytes(), "42").is_some(), is_spliced, "{stored}");
        }
    }

    #[test]
    fn broken_text_is_refused_even_where_it_is_passed_over() {
        for stored in [
            &br#"{"metadata":{"managedFields":[nope],"uid":"u"}}"#[..],
            b"{\"metadata\":{\"managedFields\":\"\xff\",\"uid\":\"u\"}}",
            br#"{"metadata":{"uid":"u"}} {}"#,
            b"[]",
        ] {
            assert!(skim(stored, Revision(1)).is_err(), "{}", stored.escape_ascii());
        }
    }
}
