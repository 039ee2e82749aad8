//! The examples in `--help`.

use std::ffi::OsString;

use clap::error::ErrorKind;

use crate::configuration;

/// The words that a shell would give to this binary, for a line that runs it.
fn invocation(line: &str) -> Vec<String> {
    let words = shlex::split(line).unwrap_or_else(|| panic!("a quote is left open: {line}"));
    let from_name = words.into_iter().skip_while(|word| word != "bulkhead");
    let own = from_name.take_while(|word| !["|", ">", "&&"].contains(&word.as_str()));
    own.map(|word| if word.contains("$(") { "0A".into() } else { word }).collect()
}

fn check(command: &clap::Command, path: &[String]) {
    let path = [path, &[command.get_name().to_owned()]].concat();
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let (_, examples) =
        help.split_once("Examples:\n").unwrap_or_else(|| panic!("{path:?} has no examples"));
    let lines = examples.lines().take_while(|line| !line.is_empty());
    let examples = Vec::from_iter(lines.map(invocation).filter(|words| !words.is_empty()));
    assert!(examples.iter().any(|words| words.starts_with(&path)), "no example is of {path:?}");
    for words in examples {
        let is_configured = words.iter().any(|word| word == "--config");
        let words = Vec::from_iter(words.into_iter().map(OsString::from));
        if let Err(error) = configuration::definition().try_get_matches_from(&words) {
            let is_in_the_file =
                is_configured && error.kind() == ErrorKind::MissingRequiredArgument;
            assert!(!error.use_stderr() || is_in_the_file, "{words:?}: {error}");
        }
    }
    command.get_subcommands().filter(|it| !it.is_hide_set()).for_each(|it| check(it, &path));
}

#[test]
fn every_command_has_examples_and_each_of_them_parses() {
    check(&configuration::definition(), &[]);
}
