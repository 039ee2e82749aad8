//! Lines for people.
//!
//! Names and messages come from manifests, registries and nodes, so every line is made harmless
//! first. A reader that has gone away is no reason to stop a cluster, so write errors are dropped.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

use tracing::Level;

use crate::logging::{self, Format};

/// Prints a line of a command's result.
pub(crate) fn say(text: impl Display) {
    write_line(io::stdout(), text);
}

/// Prints a command's result as JSON. What a terminal would act on is escaped, so no data is lost.
pub(crate) fn json(document: &impl serde::Serialize) {
    let text = serde_json::to_string_pretty(document).expect("results have only text for keys");
    let mut output = io::BufWriter::new(io::stdout().lock());
    // No value can hold a bare line feed, so these are the document's own lines.
    let _ = text.split('\n').try_for_each(|line| writeln!(output, "{}", escaped(line)));
}

/// Prints a line on standard error, as it is.
pub(crate) fn log(text: impl Display) {
    tell(Level::INFO, "", text);
}

/// Prints one line of JSON on standard error, escaped as [`json`] does.
pub(crate) fn log_json(line: &str) {
    write_line(io::stderr(), escaped(line));
}

/// Tells of something that may not be what was meant.
pub(crate) fn warning(text: impl Display) {
    tell(Level::WARN, "warning: ", text);
}

/// Tells of something that failed.
pub(crate) fn error(text: impl Display) {
    tell(Level::ERROR, "error: ", text);
}

fn tell(level: Level, prefix: &str, text: impl Display) {
    match Format::chosen() {
        Format::Text => write_line(io::stderr(), format_args!("{prefix}{text}")),
        Format::Json => logging::json::say(level, text),
    }
}

fn write_line(mut output: impl Write, text: impl Display) {
    let line = harmless(&text.to_string()) + "\n";
    let _ = output.write_all(line.as_bytes());
}

/// One line, with nothing that moves the cursor, starts an escape sequence or reorders text.
fn harmless(text: &str) -> String {
    text.trim_end().chars().filter_map(shown).collect()
}

fn shown(character: char) -> Option<char> {
    match character {
        '\t' | '\n' | '\u{2028}' | '\u{2029}' => Some(' '),
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => None,
        _ if char::is_control(character) => None,
        _ => Some(character),
    }
}

/// A line of JSON, with an escape for each character that would not be shown as it is.
fn escaped(line: &str) -> Cow<'_, str> {
    if line.chars().all(|character| shown(character) == Some(character)) {
        return line.into();
    }
    let escape = |character| match shown(character) {
        Some(same) if same == character => same.to_string(),
        _ => format!("\\u{:04x}", u32::from(character)),
    };
    line.chars().map(escape).collect()
}

/// Rows as lines, with their columns aligned.
pub(crate) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| harmless(&cell))).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default()
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| {
            let padding = " ".repeat(width - cell.chars().count());
            format!("{cell}{padding}   ")
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// `text` as one word of a shell command that people will paste.
pub(crate) fn shell_word(text: &str) -> Cow<'_, str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
    if !text.is_empty() && text.bytes().all(is_plain) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''")).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_go_and_other_text_stays() {
        assert_eq!(harmless("a\x1b[2Jb\u{9b}c\r\nd\u{202e}e\x07\n"), "a[2Jbc de");
        assert_eq!(harmless("naïve 船 \"x\""), "naïve 船 \"x\"");
    }

    #[test]
    fn json_is_escaped_and_keeps_its_meaning() {
        let text = serde_json::json!("船\u{9b}\u{202e}\u{2028}\x1b\x7f");
        let json = text.to_string();
        let line = escaped(&json);
        assert_eq!(harmless(&line), line);
        assert_eq!(serde_json::from_str::<serde_json::Value>(&line).unwrap(), text);
    }

    #[test]
    fn columns_are_aligned_on_what_is_shown() {
        let rows = [["a\x07", "b"], ["ééé", ""]].map(|row| row.map(str::to_owned));
        assert_eq!(table(rows), ["a     b", "ééé"]);
    }

    #[test]
    fn only_words_that_a_shell_would_change_are_quoted() {
        assert_eq!(shell_word("/var/lib/bulk-head_1.0"), "/var/lib/bulk-head_1.0");
        assert_eq!(shell_word("/my $HOME's"), r"'/my $HOME'\''s'");
    }
}
