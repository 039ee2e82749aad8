//! The leaves of a document, and the one spelling in which each is stored.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use jiff::Timestamp;
use serde_json::{Number, Value};

use crate::quantity;

/// Go's zero time, the start of the year 1, which stands for no time at all.
const ZERO_TIME: i64 = -62_135_596_800;

/// As lenient as Go, which does not look at the unused bits of the last character.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scalar {
    String,
    Bytes,
    Boolean,
    Int32,
    Int64,
    Double,
    IntOrString,
    Quantity,
    Time,
    MicroTime,
}

impl Scalar {
    /// What belongs in such a field, to complete "must be".
    pub(crate) fn expected(self) -> &'static str {
        match self {
            Self::String => "a string",
            Self::Bytes => "a base64 string",
            Self::Boolean => "true or false",
            Self::Int32 => "a 32-bit integer",
            Self::Int64 => "a 64-bit integer",
            Self::Double => "a number",
            Self::IntOrString => "a 32-bit integer or a string",
            Self::Quantity => "a quantity, such as 500m or 64Mi",
            Self::Time => "a time, such as 2025-01-31T12:00:00Z",
            Self::MicroTime => "a time with microseconds, such as 2025-01-31T12:00:00.000000Z",
        }
    }

    /// What Go writes for a field that was never set.
    pub(crate) fn zero(self) -> Value {
        match self {
            Self::String => "".into(),
            Self::Boolean => false.into(),
            Self::Int32 | Self::Int64 | Self::Double | Self::IntOrString => 0.into(),
            Self::Quantity => "0".into(),
            Self::Bytes | Self::Time | Self::MicroTime => Value::Null,
        }
    }

    /// Respells `value` canonically, or returns `None` if it is not of this type.
    pub(crate) fn conform(self, value: &mut Value) -> Option<()> {
        let respelled = match (self, &*value) {
            (Self::String | Self::IntOrString, Value::String(_))
            | (Self::Boolean, Value::Bool(_)) => return Some(()),
            (Self::Int32 | Self::IntOrString, Value::Number(number)) => {
                return i32::try_from(number.as_i64()?).ok().map(drop);
            }
            (Self::Int64, Value::Number(number)) => return number.as_i64().map(drop),
            (Self::Double, Value::Number(number)) => double(number.as_f64()?)?,
            (Self::Bytes, Value::String(text)) if is_canonical_base64(text) => return Some(()),
            (Self::Bytes, Value::String(text)) => {
                BASE64.encode(BASE64.decode(text.replace(['\r', '\n'], "")).ok()?).into()
            }
            (Self::Quantity, Value::String(text)) => {
                match quantity::stored_form(text.trim()).ok()? {
                    Cow::Borrowed(kept) if kept.len() == text.len() => return Some(()),
                    other => other.into(),
                }
            }
            (Self::Quantity, Value::Number(number)) => {
                quantity::stored_form(&number.to_string()).ok()?.into()
            }
            (Self::Time | Self::MicroTime, Value::String(text)) => {
                let (time, decimals) = parse_time(text)?;
                let wanted = if self == Self::Time { 0 } else { 6 };
                if self == Self::MicroTime && decimals != wanted {
                    return None;
                }
                if decimals == wanted && text.ends_with('Z') && time.as_second() != ZERO_TIME {
                    return Some(());
                }
                self.time(time)?
            }
            _ => return None,
        };
        *value = respelled;
        Some(())
    }

    /// A time as this type writes it, if its year has four digits.
    pub(crate) fn time(self, time: Timestamp) -> Option<Value> {
        match time.as_second() {
            ..ZERO_TIME => None,
            ZERO_TIME => Some(Value::Null),
            _ if self == Self::MicroTime => Some(format!("{time:.6}").into()),
            _ => Some(format!("{time:.0}").into()),
        }
    }
}

/// A number as Go writes it, which is without a fraction where it has none.
pub(crate) fn double(number: f64) -> Option<Value> {
    if number.fract() == 0.0 && number.abs() < i64::MAX as f64 {
        Some((number as i64).into())
    } else {
        Number::from_f64(number).map(Value::Number)
    }
}

/// Reads RFC 3339, and none of the other forms that `jiff` knows. Also counts the decimals.
pub(crate) fn parse_time(text: &str) -> Option<(Timestamp, usize)> {
    fn fits(text: &str, pattern: &str) -> bool {
        let fits = |(byte, wanted): (u8, u8)| match wanted {
            b'0'..=b'9' => (b'0'..=wanted).contains(&byte),
            b'+' => matches!(byte, b'+' | b'-'),
            _ => byte == wanted,
        };
        text.len() == pattern.len() && text.bytes().zip(pattern.bytes()).all(fits)
    }
    let (clock, rest) = text.split_at_checked(19)?;
    let fraction = rest.strip_prefix('.');
    let zone = fraction.map_or(rest, |rest| rest.trim_start_matches(|c: char| c.is_ascii_digit()));
    let decimals = fraction.map_or(0, |fraction| fraction.len() - zone.len());
    if !fits(clock, "9999-19-39T29:59:59") || !(zone == "Z" || fits(zone, "+29:59")) {
        return None;
    }
    Some((text.parse().ok()?, decimals))
}

/// Whether `text` is what encoding its own bytes gives. Only the last group needs decoding.
fn is_canonical_base64(text: &str) -> bool {
    let (body, last) = text.as_bytes().split_at(text.len().saturating_sub(4));
    text.len().is_multiple_of(4)
        && body.iter().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/'))
        && base64::engine::general_purpose::STANDARD.decode_slice(last, &mut [0; 3]).is_ok()
}
