//! Kubernetes' protobuf encoding, read by the schema table into the JSON form.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Map, Value};

use super::wire::{Fields, Payload};
use super::{Error, json};
use crate::limits::Allowance;
use crate::schema::scalar::double;
use crate::schema::{Field, Node, Object, Scalar, Schema, WhenEmpty};

const MAGIC: &[u8] = b"k8s\0";

/// Opens the envelope, which holds the kind (1) and the object (2).
pub(super) fn decode(bytes: &[u8]) -> Result<Value, Error> {
    let envelope = bytes.strip_prefix(MAGIC);
    let envelope = envelope.ok_or_else(|| Error::new("the body is not Kubernetes protobuf"))?;
    let type_meta = bytes_in(envelope, 1)?;
    let (api_version, kind) = (text_in(type_meta, 1)?, text_in(type_meta, 2)?);
    let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
    let schema = Schema::builtin(group, version, &kind).ok_or_else(|| {
        Error::new(format!("{api_version:.100} {kind:.100} has no protobuf form: send JSON"))
    })?;
    let body = Payload::Bytes(bytes_in(envelope, 2)?);
    let mut value = Reader(Allowance::for_request()).value(schema.root(), body, 0)?;
    value["apiVersion"] = api_version.into();
    value["kind"] = kind.into();
    Ok(value)
}

struct Reader(Allowance);

impl Reader {
    fn value(&mut self, node: &Node, payload: Payload<'_>, depth: usize) -> Result<Value, Error> {
        self.0.value(depth)?;
        let mut map = Map::new();
        match (node.resolve(), payload) {
            (Node::Scalar(scalar), _) => read_scalar(*scalar, payload),
            (Node::Object(object), Payload::Bytes(message)) => {
                self.fields(&object.fields, 0, message, &mut map, depth + 1)?;
                Ok(Value::Object(map))
            }
            (Node::OneOf(members), Payload::Bytes(message)) => {
                self.fields(members, 0, message, &mut map, depth)?;
                // A boolean is always sent, and counts only if nothing else is.
                Ok(map.into_values().min_by_key(Value::is_boolean).unwrap_or_default())
            }
            // A list as a map's value is wrapped in a message.
            (Node::List(list), Payload::Bytes(message)) => {
                Fields(message).map(|field| self.value(&list.items, field?.1, depth + 1)).collect()
            }
            (Node::Raw, Payload::Bytes(message)) => match bytes_in(message, 1)? {
                [] => Ok(Value::Null),
                raw => Ok(json::decode(raw, depth, &mut self.0)?.value),
            },
            _ => Err(wrong_type()),
        }
    }

    /// Reads a message, or one that is inlined into it at the field numbers `inlined`.
    fn fields(
        &mut self,
        fields: &[Field],
        inlined: u32,
        message: &[u8],
        map: &mut Map<String, Value>,
        depth: usize,
    ) -> Result<(), Error> {
        for found in Fields(message) {
            let (number, payload) = found?;
            let Ok(number) = u8::try_from(number) else { continue };
            let wire = inlined << 8 | u32::from(number);
            if let Some(field) = fields.iter().find(|field| field.wire == wire) {
                self.field(field, payload, map, depth)?;
            } else if fields.iter().any(|field| field.wire >> 8 == wire || field.wire >> 16 == wire)
            {
                self.fields(fields, wire, bytes(Some(payload))?, map, depth)?;
            }
        }
        Ok(())
    }

    fn field(
        &mut self,
        field: &Field,
        payload: Payload<'_>,
        map: &mut Map<String, Value>,
        depth: usize,
    ) -> Result<(), Error> {
        match (&field.node, payload) {
            (Node::List(list), _) => {
                let slot = map.entry(&*field.name).or_insert(Value::Array(Vec::new()));
                let items = slot.as_array_mut().ok_or_else(wrong_type)?;
                match (&list.items, payload) {
                    (Node::Scalar(Scalar::Int32 | Scalar::Int64), Payload::Bytes(packed)) => {
                        let mut packed = Fields(packed);
                        while !packed.0.is_empty() {
                            let number = Payload::Varint(packed.varint().ok_or_else(wrong_type)?);
                            items.push(self.value(&list.items, number, depth + 1)?);
                        }
                    }
                    _ => items.push(self.value(&list.items, payload, depth + 1)?),
                }
            }
            (Node::Object(object), Payload::Bytes(entry))
                if let Object { others: Some(values), .. } = &**object =>
            {
                let value = Fields(entry).last(2)?.unwrap_or(Payload::Bytes(&[]));
                let value = self.value(values, value, depth + 1)?;
                map.entry(&*field.name).or_insert(Value::Null)[&*text_in(entry, 1)?] = value;
            }
            // Go sends every unset field. Skipping them here saves making them only to drop them.
            (Node::Scalar(_), Payload::Varint(0) | Payload::Bytes([]))
                if field.when_empty == WhenEmpty::Omitted =>
            {
                map.remove(&*field.name);
            }
            (node, _) => {
                drop(map.insert(field.name.to_string(), self.value(node, payload, depth)?))
            }
        }
        Ok(())
    }
}

fn read_scalar(scalar: Scalar, payload: Payload<'_>) -> Result<Value, Error> {
    Ok(match (scalar, payload) {
        (Scalar::String, Payload::Bytes(text)) => String::from_utf8_lossy(text).into(),
        (Scalar::Bytes, Payload::Bytes(bytes)) => BASE64_STANDARD.encode(bytes).into(),
        (Scalar::Boolean, Payload::Varint(number)) => (number != 0).into(),
        (Scalar::Int32, Payload::Varint(number)) => (number as i32).into(),
        (Scalar::Int64, Payload::Varint(number)) => (number as i64).into(),
        (Scalar::Double, Payload::Fixed64(bits)) => {
            double(f64::from_bits(bits)).ok_or_else(|| Error::new("a number must be finite"))?
        }
        (Scalar::Quantity, Payload::Bytes([])) => scalar.zero(),
        (Scalar::Quantity, Payload::Bytes(message)) => text_in(message, 1)?.into(),
        (Scalar::IntOrString, Payload::Bytes(message)) => match integer_in(message, 1)? {
            0 => (integer_in(message, 2)? as i32).into(),
            _ => text_in(message, 3)?.into(),
        },
        (Scalar::Time | Scalar::MicroTime, Payload::Bytes([])) => Value::Null,
        (Scalar::Time | Scalar::MicroTime, Payload::Bytes(message)) => {
            let nanos = Some(integer_in(message, 2)? as i32).filter(|nanos| *nanos >= 0);
            let time = Timestamp::new(integer_in(message, 1)?, nanos.unwrap_or_default());
            let time = time.ok().and_then(|time| scalar.time(time));
            time.ok_or_else(|| Error::new("a time must be between the years 1 and 9999"))?
        }
        _ => return Err(wrong_type()),
    })
}

fn bytes(payload: Option<Payload<'_>>) -> Result<&[u8], Error> {
    match payload {
        None => Ok(&[]),
        Some(Payload::Bytes(bytes)) => Ok(bytes),
        Some(_) => Err(wrong_type()),
    }
}

fn bytes_in(message: &[u8], number: u64) -> Result<&[u8], Error> {
    bytes(Fields(message).last(number)?)
}

fn text_in(message: &[u8], number: u64) -> Result<Cow<'_, str>, Error> {
    bytes_in(message, number).map(String::from_utf8_lossy)
}

fn integer_in(message: &[u8], number: u64) -> Result<i64, Error> {
    match Fields(message).last(number)? {
        None => Ok(0),
        Some(Payload::Varint(number)) => Ok(number as i64),
        Some(_) => Err(wrong_type()),
    }
}

fn wrong_type() -> Error {
    Error::new("a protobuf field has the wrong wire type")
}
