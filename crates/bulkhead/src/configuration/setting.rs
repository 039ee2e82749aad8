//! One flag's values, from elsewhere than the command line.

use std::error::Error;
use std::ffi::OsString;

use anyhow::{Result, anyhow};
use clap::builder::{BoolishValueParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, ArgAction, Command};

use super::name_of;

pub(super) struct Setting {
    /// With its dashes.
    pub(super) flag: String,
    /// A variable, or a file's line and key.
    pub(super) origin: String,
    /// What would be typed in its place.
    pub(super) words: Vec<OsString>,
}

impl Setting {
    /// Refuses what the flag would refuse.
    pub(super) fn new(flag: &Arg, values: Vec<OsString>, origin: String) -> Result<Self> {
        let words = words(flag, values).map_err(|fault| anyhow!("{origin}: {fault}"))?;
        Ok(Self { flag: format!("--{}", name_of(flag)), origin, words })
    }
}

fn words(flag: &Arg, values: Vec<OsString>) -> Result<Vec<OsString>, String> {
    if values.len() != 1 && !matches!(flag.get_action(), ArgAction::Append) {
        return Err("give one value, not a list".into());
    }
    let name = name_of(flag);
    if !flag.get_action().takes_values() {
        let is_on = BoolishValueParser::new().parse_ref(&Command::new("switch"), None, &values[0]);
        let is_on = is_on.or(Err("give true or false"))?;
        return Ok(Vec::from_iter(is_on.then(|| format!("--{name}").into())));
    }
    values.iter().try_for_each(|value| check(flag, value))?;
    Ok(values.iter().map(|value| word(name, value)).collect())
}

/// One word, so that a value that is empty or begins with a dash stays a value.
fn word(name: &str, value: &OsString) -> OsString {
    let mut word = OsString::from(format!("--{name}="));
    word.push(value);
    word
}

/// Asks the flag's parser alone. Only its reason is kept, since clap's message repeats the value.
fn check(flag: &Arg, value: &OsString) -> Result<(), String> {
    let alone = Arg::new("value").long("value").value_delimiter(flag.get_value_delimiter());
    let alone = alone.action(ArgAction::Append).value_parser(flag.get_value_parser().clone());
    let command = Command::new("setting").no_binary_name(true).arg(alone);
    let Err(error) = command.try_get_matches_from([word("value", value)]) else { return Ok(()) };
    Err(match (error.source(), error.get(ContextKind::ValidValue)) {
        (_, Some(ContextValue::Strings(valid))) if !valid.is_empty() => {
            format!("give one of {}", valid.join(", "))
        }
        _ if value.is_empty() => "it is empty; give a value, or leave it out".into(),
        (Some(reason), _) if reason.is::<std::num::ParseIntError>() => {
            format!("give a whole number ({reason})")
        }
        (Some(reason), _) => reason.to_string(),
        (None, _) => error.kind().to_string(),
    })
}
