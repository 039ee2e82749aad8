//! JSON, read within limits and with an eye for repeated keys.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Value};

use super::{Decoded, Error};
use crate::limits::Allowance;
use crate::location::{Findings, Location};
use crate::schema::scalar::double;

/// Reads a document that will sit inside `depth` lists and maps.
pub(super) fn decode(
    bytes: &[u8],
    depth: usize,
    allowance: &mut Allowance,
) -> Result<Decoded, Error> {
    let mut duplicates = Findings::default();
    let mut input = serde_json::Deserializer::from_slice(bytes);
    let reader = Reader { at: &Location::Root, depth, allowance, duplicates: &mut duplicates };
    let value = reader.deserialize(&mut input).and_then(|value| input.end().map(|()| value));
    Ok(Decoded { value: value.map_err(describe)?, duplicates: duplicates.into_paths() })
}

fn describe(error: serde_json::Error) -> Error {
    let text = error.to_string();
    let problem = text.rsplit_once(" at line ").map_or(&*text, |(problem, _)| problem);
    Error::on_line(error.line(), format_args!("{problem}, at column {}", error.column()))
}

struct Reader<'a> {
    at: &'a Location<'a>,
    depth: usize,
    allowance: &'a mut Allowance,
    duplicates: &'a mut Findings,
}

impl Reader<'_> {
    fn inside<'a>(&'a mut self, at: &'a Location<'a>) -> Reader<'a> {
        Reader { at, depth: self.depth + 1, allowance: self.allowance, duplicates: self.duplicates }
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        self.allowance.value(self.depth).map_err(de::Error::custom)?;
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(double(value).unwrap_or_default())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut input: A) -> Result<Value, A::Error> {
        let (at, mut items) = (self.at, Vec::new());
        while let Some(item) = input.next_element_seed(self.inside(&at.index(items.len())))? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut input: A) -> Result<Value, A::Error> {
        let (at, mut map) = (self.at, Map::new());
        while let Some(key) = input.next_key::<String>()? {
            let value = input.next_value_seed(self.inside(&at.key(&key)))?;
            match map.entry(key) {
                Entry::Vacant(entry) => drop(entry.insert(value)),
                Entry::Occupied(mut entry) => {
                    self.duplicates.note(&at.key(entry.key()));
                    entry.insert(value);
                }
            }
        }
        Ok(Value::Object(map))
    }
}
