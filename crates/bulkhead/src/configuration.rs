//! Flags that come from the environment or from a [`file`].
//!
//! Each is looked up in the parser's own definitions, checked by its flag's own parser, and added to
//! the words of the command line. So a new flag needs nothing here, and a rule between two flags
//! holds wherever they come from.

mod file;
mod setting;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, CommandFactory, FromArgMatches, value_parser};

use self::setting::Setting;
use crate::CommandLine;

const PREFIX: &str = "BULKHEAD_";
const CONFIG: &str = "config";

/// Looks up a variable.
type Environment<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// A command that takes settings.
struct Configurable {
    path: &'static [&'static str],
    /// The command whose file it is given. It passes over the keys that only that one has.
    shares_with: Option<&'static str>,
}

const CONFIGURABLE: [Configurable; 5] = [
    Configurable { path: &["up"], shares_with: None },
    Configurable { path: &["join"], shares_with: None },
    Configurable { path: &["store", "serve"], shares_with: None },
    Configurable { path: &["guard", "run"], shares_with: None },
    // It must find the cluster where `up` will look for it.
    Configurable { path: &["restore"], shares_with: Some("up") },
];

/// Where the flags that nobody typed come from, for a value that is checked after parsing.
#[derive(Default)]
pub(crate) struct Origins(Vec<Setting>);

impl Origins {
    /// Puts the variable, or the file's line and key, before a fault in the value of `flag`.
    pub(crate) fn blame(&self, flag: &str, fault: impl Display) -> anyhow::Error {
        match self.0.iter().find(|setting| setting.flag == flag) {
            Some(setting) => anyhow!("{}: {fault}", setting.origin),
            None => anyhow!("{fault}"),
        }
    }
}

/// Every command and flag, with `--config` where it is taken.
pub(crate) fn definition() -> Command {
    CONFIGURABLE.iter().fold(CommandLine::command(), |root, it| with_config(root, it.path))
}

fn with_config(command: Command, path: &[&str]) -> Command {
    if let [first, rest @ ..] = path {
        return command.mut_subcommand(first, |inner| with_config(inner, rest));
    }
    let help = "A YAML file whose keys are these flags' names. A flag beats its variable, such as \
                BULKHEAD_LOG_FORMAT, which beats the file";
    let flag = Arg::new(CONFIG).long(CONFIG).value_name("FILE").help(help).help_heading(None);
    command.arg(flag.value_parser(value_parser!(PathBuf)).display_order(99))
}

/// The variables of this process that could be settings.
pub(crate) fn variables() -> impl Iterator<Item = OsString> {
    let names = std::env::vars_os().map(|(name, _)| name);
    names.filter(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
}

/// Parses a command line, with what the environment and the file add to it.
pub(crate) fn parse(
    words: Vec<OsString>,
    environment: Environment,
) -> Result<CommandLine, clap::Error> {
    let (matches, origins) = matches(words, environment)?;
    Ok(CommandLine { origins, ..CommandLine::from_arg_matches(&matches)? })
}

fn matches(
    mut words: Vec<OsString>,
    environment: Environment,
) -> Result<(ArgMatches, Origins), clap::Error> {
    let settings = settings(&words, environment)
        .map_err(|error| clap::Error::raw(ErrorKind::InvalidValue, error))?;
    let end_of_flags = words.iter().position(|word| word == "--").unwrap_or(words.len());
    words.splice(end_of_flags..end_of_flags, settings.iter().flat_map(|it| it.words.clone()));
    let matches = definition().try_get_matches_from(words);
    Ok((matches.map_err(|error| with_origins(error, &settings))?, Origins(settings)))
}

/// What the environment and the file say of the flags that `words` leave out.
fn settings(words: &[OsString], environment: Environment) -> Result<Vec<Setting>> {
    // A required flag may be yet to come. Any other mistake is found again by the real parse.
    let Ok(typed) = definition().ignore_errors(true).try_get_matches_from(words) else {
        return Ok(Vec::new());
    };
    let chosen = CONFIGURABLE.iter().find_map(|it| {
        let typed = it.path.iter().try_fold(&typed, |outer, name| outer.subcommand_matches(name));
        Some((it, typed?))
    });
    let Some((command, typed)) = chosen else { return Ok(Vec::new()) };
    let root = definition();
    let flags = flags_of(&root, command.path);

    let mut settings = Vec::new();
    let is_typed =
        |flag: &Arg| typed.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    for flag in flags.iter().filter(|flag| !is_typed(flag)) {
        let name = variable(name_of(flag));
        if let Some(value) = environment(&name) {
            settings.push(Setting::new(flag, vec![value], name)?);
        }
    }

    let named = || environment(&variable(CONFIG)).filter(|it| !it.is_empty()).map(PathBuf::from);
    let Some(path) = typed.get_one::<PathBuf>(CONFIG).cloned().or_else(named) else {
        return Ok(settings);
    };
    let others = command.shares_with.map(|name| flags_of(&root, &[name])).unwrap_or_default();
    for entry in file::read(&path)? {
        let place = format!("{}:{}", path.display(), entry.line);
        let Some(flag) = flags.iter().find(|flag| name_of(flag) == entry.key) else {
            if others.iter().any(|flag| name_of(flag) == entry.key) {
                continue;
            }
            return Err(anyhow!("{place}: {}", unknown(&entry.key, &flags, command.path)));
        };
        // Checked even where it is overridden, so that a mistake does not wait for a later start.
        let values = entry.values.into_iter().map(OsString::from).collect();
        let setting = Setting::new(flag, values, format!("{place}: {}", entry.key))?;
        if !is_typed(flag) && settings.iter().all(|it| it.flag != setting.flag) {
            settings.push(setting);
        }
    }
    Ok(settings)
}

/// The flags of the command at `path` that can be settings, with those that it inherits.
fn flags_of<'a>(command: &'a Command, path: &[&str]) -> Vec<&'a Arg> {
    let own = command.get_arguments().filter(|it| it.get_long().is_some_and(|it| it != CONFIG));
    let [first, rest @ ..] = path else { return own.collect() };
    let inner = command.find_subcommand(first).expect("`definition` has found it");
    own.filter(|flag| flag.is_global_set()).chain(flags_of(inner, rest)).collect()
}

fn name_of(flag: &Arg) -> &str {
    flag.get_long().unwrap_or_default()
}

fn variable(flag: &str) -> String {
    format!("{PREFIX}{}", flag.to_uppercase().replace('-', "_"))
}

fn unknown(key: &str, flags: &[&Arg], path: &[&str]) -> String {
    let plain = |name: &str| name.to_lowercase().replace(['-', '_'], "");
    let likeness = |flag: &&Arg| strsim::jaro(&plain(key), &plain(name_of(flag)));
    let alike = flags.iter().filter(|flag| likeness(flag) > 0.85);
    let command = format!("bulkhead {}", path.join(" "));
    match alike.max_by(|one, other| likeness(one).total_cmp(&likeness(other))) {
        Some(flag) => format!("`{command}` has no setting {key}; did you mean {}?", name_of(flag)),
        None => format!("`{command}` has no setting {key}; `{command} --help` lists the flags"),
    }
}

/// The parser speaks of flags, also of those that nobody typed.
fn with_origins(error: clap::Error, settings: &[Setting]) -> clap::Error {
    if ![ErrorKind::ArgumentConflict, ErrorKind::MissingRequiredArgument].contains(&error.kind()) {
        return error;
    }
    let text = error.to_string();
    let words = Vec::from_iter(text.split([' ', '\n', '\'', '[']));
    let named = settings.iter().filter(|it| words.contains(&it.flag.as_str()));
    let notes = named.map(|it| format!("note: {} comes from {}\n", it.flag, it.origin));
    let text = text.trim_start_matches("error: ").to_owned() + &notes.collect::<String>();
    clap::Error::raw(error.kind(), text)
}
