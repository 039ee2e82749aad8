//! What an unquoted YAML scalar means to kubectl, which keeps to YAML 1.1: `yes` is true and
//! `0644` is octal.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use serde_saphyr::granit_parser::Tag;

use super::Error;
use crate::schema::scalar::double;

pub(super) fn read(text: Cow<'_, str>, plain: bool, tag: Option<&Tag>) -> Result<Value, Error> {
    let wanted: fn(&Value) -> bool =
        match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
            None if plain => return Ok(resolve(&text)?.unwrap_or_else(|| text.into())),
            Some(Some(name)) if name == "binary" => return binary(&text),
            Some(Some(name)) if name == "null" => Value::is_null,
            Some(Some(name)) if name == "bool" => Value::is_boolean,
            Some(Some(name)) if name == "int" || name == "float" => Value::is_number,
            _ => return Ok(text.into()),
        };
    resolve(&text)?.filter(wanted).ok_or_else(|| Error::new("a value is not of its tag's type"))
}

/// The value of a plain scalar, unless it is a string.
pub(super) fn resolve(text: &str) -> Result<Option<Value>, Error> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Some(true.into())
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Some(false.into())
        }
        _ if matches!(text, ".nan" | ".NaN" | ".NAN")
            || matches!(unsigned(text), ".inf" | ".Inf" | ".INF") =>
        {
            return Err(Error::new("a number must be finite: quote it if it is meant as text"));
        }
        _ if text.starts_with('.') => float(text),
        _ if text.starts_with(|first| matches!(first, '0'..='9' | '+' | '-')) => {
            let text = text.replace('_', "");
            integer(&text).or_else(|| float(&text))
        }
        _ => None,
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn integer(text: &str) -> Option<Value> {
    let magnitude = unsigned(text);
    let (radix, digits) = match magnitude.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &magnitude[2..]),
        [b'0', b'o' | b'O', ..] => (8, &magnitude[2..]),
        [b'0', b'b' | b'B', ..] => (2, &magnitude[2..]),
        [b'0', ..] => (8, magnitude),
        _ => (10, magnitude),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') {
        0_i64.checked_sub_unsigned(magnitude).map(Into::into)
    } else {
        Some(magnitude.into())
    }
}

/// Rust also reads `-inf` and `+nan`, but those are no JSON numbers and so stay text.
fn float(text: &str) -> Option<Value> {
    double(text.parse().ok()?)
}

fn binary(text: &str) -> Result<Value, Error> {
    let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
    let bytes = bytes.map_err(|_| Error::new("a value tagged !!binary is not base64"))?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
