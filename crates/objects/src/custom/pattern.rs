//! Regular expressions as Go reads them, which is what definitions are written for.

use std::sync::{LazyLock, OnceLock};

use regex::{Regex, RegexBuilder};
use serde::Deserialize;

/// A pattern that is compiled when first used: most of a large definition's never are.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Pattern {
    pub(super) source: String,
    #[serde(skip)]
    compiled: OnceLock<Option<Regex>>,
}

impl Pattern {
    /// A pattern that is too large to compile matches nothing.
    pub(super) fn matches(&self, text: &str) -> bool {
        let compiled = self.compiled.get_or_init(|| Regex::new(&translate(&self.source)).ok());
        compiled.as_ref().is_some_and(|regex| regex.is_match(text))
    }
}

/// Checks the syntax, without paying for compilation.
pub(super) fn is_valid(source: &str) -> bool {
    let built = RegexBuilder::new(&translate(source)).size_limit(0).build();
    matches!(built, Ok(_) | Err(regex::Error::CompiledTooBig(_)))
}

/// Respells what the `regex` crate would read differently. In Go, `\d` and its like are ASCII, a
/// brace that starts no repetition is literal, and classes neither nest nor have operators.
fn translate(source: &str) -> String {
    static SAME_IN_BOTH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(\{[0-9]+(,[0-9]*)?\}|\\[pPx]\{[A-Za-z0-9_]+\}|\[:\^?[a-z]+:\])")
            .expect("the pattern is valid")
    });
    let mut out = String::with_capacity(source.len());
    let mut rest = source;
    // Inside a class: whether a `-` here would make a range.
    let mut class: Option<bool> = None;
    while let Some(first) = rest.chars().next() {
        let same = matches!((first, class), ('\\', _) | ('{', None) | ('[', Some(_)));
        if let Some(found) = same.then(|| SAME_IN_BOTH.find(rest)).flatten() {
            out.push_str(found.as_str());
            rest = &rest[found.end()..];
            class = class.map(|_| found.as_str().starts_with(r"\x"));
            continue;
        }
        let ends_range = out.ends_with('-') && !out.ends_with(r"\-");
        let mut starts_range = !ends_range;
        rest = &rest[first.len_utf8()..];
        match (first, class) {
            ('\\', _) => starts_range &= escape(&mut rest, &mut out),
            ('[', None) => {
                let negated = rest.strip_prefix('^');
                out.push_str(if negated.is_some() { "[^" } else { "[" });
                rest = negated.unwrap_or(rest);
                let bracket = rest.strip_prefix(']');
                out.push_str(if bracket.is_some() { r"\]" } else { "" });
                rest = bracket.unwrap_or(rest);
                (class, starts_range) = (Some(false), bracket.is_some());
            }
            (']', Some(_)) => {
                out.push(']');
                class = None;
            }
            ('-', Some(true)) if !rest.starts_with(']') => {
                out.push('-');
                starts_range = false;
            }
            ('[' | '&' | '~' | '-', Some(_)) | ('{' | '}' | '-', None) if !is_flag(first, &out) => {
                out.extend(['\\', first]);
            }
            _ => out.push(first),
        }
        class = class.map(|_| starts_range);
    }
    out
}

/// Whether this is the `-` of a group such as `(?i-s)`.
fn is_flag(character: char, before: &str) -> bool {
    character == '-' && before.trim_end_matches(['i', 'm', 's', 'U']).ends_with("(?")
}

/// Translates what follows a backslash, and says whether it stands for one character.
fn escape(rest: &mut &str, out: &mut String) -> bool {
    let mut characters = rest.chars();
    let escaped = characters.next();
    *rest = characters.as_str();
    let set = match escaped {
        Some('d') => "[0-9]",
        Some('D') => "[^0-9]",
        Some('w') => "[0-9A-Za-z_]",
        Some('W') => "[^0-9A-Za-z_]",
        Some('s') => r"[\t\n\f\r ]",
        Some('S') => r"[^\t\n\f\r ]",
        Some('b') => r"(?-u:\b)",
        Some('Q') => {
            let (literal, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
            *rest = after;
            &regex::escape(literal)
        }
        other => {
            out.extend(
                (!matches!(other, Some('<' | '>'))).then_some('\\').into_iter().chain(other),
            );
            return true;
        }
    };
    out.push_str(set);
    false
}
