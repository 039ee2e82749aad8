//! The string formats that a custom resource's schema may ask for.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::OnceLock;

use regex::Regex;

use crate::names;
use crate::schema::Scalar;
use crate::schema::scalar::parse_time;

macro_rules! fits {
    ($text:expr, $pattern:expr) => {{
        static COMPILED: OnceLock<Regex> = OnceLock::new();
        let compile =
            || Regex::new(concat!("^(?i:", $pattern, ")$")).expect("the pattern is valid");
        COMPILED.get_or_init(compile).is_match($text)
    }};
}

/// Whether `text` has this format. As in Kubernetes, any text has a format that is not known.
pub(super) fn holds(format: &str, text: &str) -> bool {
    match format {
        "byte" => !text.is_empty() && Scalar::Bytes.conform(&mut text.into()).is_some(),
        "date" => parse_time(&format!("{text}T00:00:00Z")).is_some(),
        "date-time" | "datetime" => parse_time(&text.to_ascii_uppercase()).is_some(),
        "duration" => is_duration(text),
        "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => names::ip_range(text).is_ok(),
        "hostname" => names::dns_subdomain(&text.to_ascii_lowercase()).is_ok(),
        "uri" => is_uri(text),
        "email" => is_email(text),
        "mac" => fits!(text, r"([0-9a-f]{2}[:-]){5,19}[0-9a-f]{2}|([0-9a-f]{4}\.){2,9}[0-9a-f]{4}"),
        "uuid" => is_uuid(text, None),
        "uuid3" | "uuid4" | "uuid5" => is_uuid(text, format.chars().last()),
        "bsonobjectid" => fits!(text, "[0-9a-f]{24}"),
        "hexcolor" => fits!(text, "#?([0-9a-f]{3}){1,2}"),
        "rgbcolor" => is_rgb(text),
        "ssn" => fits!(text, "[0-9]{3}[- ][0-9]{2}[- ][0-9]{4}"),
        _ => true,
    }
}

/// Go's form, such as `1h30m`, or one with words, such as `3 days`.
fn is_duration(text: &str) -> bool {
    text == "0"
        || fits!(
            text,
            "[-+]?([0-9.]+ *([nuµm]?s|[mhdw]|hr|wk|(nano|micro|milli|sec|min|hour|day|week)[a-z]*) *)+"
        )
}

fn is_uri(text: &str) -> bool {
    let is_absolute = |(scheme, _): (&str, _)| fits!(scheme, "[a-z][a-z0-9+.-]*");
    !text.contains(char::is_control)
        && (text.starts_with('/') || text.split_once(':').is_some_and(is_absolute))
}

/// An address, alone or in angle brackets after a name.
fn is_email(text: &str) -> bool {
    let bracketed = text.strip_suffix('>').and_then(|text| Some(text.rsplit_once('<')?.1));
    let is_part = |part: &str| !part.is_empty() && !part.contains([' ', '@', '<', '>', ',']);
    let parts = bracketed.unwrap_or(text).split_once('@');
    parts.is_some_and(|(local, domain)| is_part(local) && is_part(domain))
}

fn is_uuid(text: &str, version: Option<char>) -> bool {
    fits!(text, "[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
        && (version.is_none() || text.chars().filter(|digit| *digit != '-').nth(12) == version)
}

fn is_rgb(text: &str) -> bool {
    let parts = text.strip_prefix("rgb(").and_then(|text| text.strip_suffix(')'));
    let parts = parts.unwrap_or_default().split(',');
    parts.clone().count() == 3 && parts.into_iter().all(|part| part.trim().parse::<u8>().is_ok())
}
