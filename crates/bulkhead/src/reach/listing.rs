//! Reads a JSON list one item at a time, and skips the bulk of each: what no verdict depends on,
//! and whatever could hold a Secret's contents.

use std::fmt;

use objects::meta::Meta;
use objects::token_secret;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Hands each item to `take`, which may refuse it, and gives the token for the next page or `""`.
pub(super) fn read(
    bytes: &[u8],
    mut take: impl FnMut(Value) -> Result<(), &'static str>,
) -> serde_json::Result<String> {
    let mut input = serde_json::Deserializer::from_slice(bytes);
    let next = input.deserialize_map(List(&mut take))?;
    input.end().map(|()| next)
}

type Take<'a> = &'a mut dyn FnMut(Value) -> Result<(), &'static str>;

struct List<'a>(Take<'a>);

impl<'de> Visitor<'de> for List<'_> {
    type Value = String;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of objects")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<String, A::Error> {
        let (mut metadata, mut has_items) = (Value::Null, false);
        while let Some(key) = input.next_key::<String>()? {
            match key.as_str() {
                "metadata" => metadata = input.next_value()?,
                "items" => {
                    input.next_value_seed(Items(&mut *self.0))?;
                    has_items = true;
                }
                _ => drop(input.next_value::<IgnoredAny>()?),
            }
        }
        let next = metadata.text("/continue").to_owned();
        if has_items { Ok(next) } else { Err(de::Error::missing_field("items")) }
    }
}

struct Items<'a>(Take<'a>);

impl<'de> DeserializeSeed<'de> for Items<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("items")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<(), A::Error> {
        while let Some(item) = input.next_element_seed(Part::Object)? {
            let taken = if item.is_object() { self.0(item) } else { Err("an item is no object") };
            taken.map_err(de::Error::custom)?;
        }
        Ok(())
    }
}

/// A place in an object. The items of a list are in the same place as the list.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Object,
    Metadata,
    Annotations,
    Spec,
    Container,
    Variable,
    Status,
    /// All of it is kept.
    Whole,
}

impl Part {
    /// The place of a field, unless it is skipped.
    fn field(self, key: &str) -> Option<Self> {
        Some(match (self, key) {
            (Self::Object, "data" | "stringData" | "binaryData")
            | (Self::Metadata, "managedFields" | "creationTimestamp" | "resourceVersion") => {
                return None;
            }
            (Self::Object, "metadata") => Self::Metadata,
            (Self::Object, "spec") => Self::Spec,
            (Self::Object, "status") => Self::Status,
            (Self::Metadata, "annotations") => Self::Annotations,
            (Self::Spec, _) if objects::pod::CONTAINER_LISTS.contains(&key) => Self::Container,
            (Self::Container, "env") => Self::Variable,
            (Self::Annotations, _) if key.starts_with("bulkhead.dev/") => Self::Whole,
            (Self::Annotations, token_secret::ACCOUNT_NAME)
            | (Self::Container, "envFrom" | "securityContext")
            | (Self::Variable, "valueFrom")
            | (Self::Status, "phase")
            | (Self::Object | Self::Metadata | Self::Spec, _) => Self::Whole,
            _ => return None,
        })
    }
}

impl<'de> DeserializeSeed<'de> for Part {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        if self == Self::Whole { Value::deserialize(input) } else { input.deserialize_any(self) }
    }
}

impl<'de> Visitor<'de> for Part {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a map or a list")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| input.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(field) = input.next_key_seed(Key(self))? {
            match field {
                Some((key, part)) => drop(kept.insert(key, input.next_value_seed(part)?)),
                None => drop(input.next_value::<IgnoredAny>()?),
            }
        }
        Ok(kept.into())
    }
}

/// Reads a key, and copies it only if its field is kept.
struct Key(Part);

impl<'de> DeserializeSeed<'de> for Key {
    type Value = Option<(String, Part)>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        input.deserialize_str(self)
    }
}

impl Visitor<'_> for Key {
    type Value = Option<(String, Part)>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(self.0.field(key).map(|part| (key.to_owned(), part)))
    }
}
