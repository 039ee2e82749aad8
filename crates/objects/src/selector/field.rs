//! Field selectors: `spec.nodeName=a,status.phase!=Failed`.

use std::fmt::{self, Write};
use std::str::FromStr;

use super::{Error, check_length};

/// Characters that a value holds only behind a backslash.
const ESCAPED: [char; 3] = ['\\', ',', '='];

/// Terms that must all hold. The default selects everything.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FieldSelector {
    terms: Vec<Term>,
}

/// One comparison of a field with a value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Term {
    /// The field's label, such as `spec.nodeName`.
    pub field: String,
    /// Whether the field must equal the value, or differ from it.
    pub equal: bool,
    /// The value, unescaped.
    pub value: String,
}

impl FieldSelector {
    /// The terms, in the order written.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// A value that `field` has in everything selected.
    pub fn exact(&self, field: &str) -> Option<&str> {
        self.terms.iter().find(|term| term.equal && term.field == field).map(|term| &*term.value)
    }

    /// Whether an object is selected. A field that `read` does not find counts as empty.
    pub fn matches<V: AsRef<str>>(&self, read: impl Fn(&str) -> Option<V>) -> bool {
        self.terms.iter().all(|term| {
            (read(&term.field).as_ref().map_or("", V::as_ref) == term.value) == term.equal
        })
    }

    /// Whether it selects everything.
    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }
}

impl FromIterator<Term> for FieldSelector {
    fn from_iter<I: IntoIterator<Item = Term>>(terms: I) -> Self {
        Self { terms: terms.into_iter().collect() }
    }
}

impl FromStr for FieldSelector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        check_length(text)?;
        let mut escaped = false;
        let ends_term = |character| {
            let ends = character == ',' && !escaped;
            escaped = character == '\\' && !escaped;
            ends
        };
        text.split(ends_term).filter(|term| !matches!(*term, "" | "=" | "==")).map(term).collect()
    }
}

fn term(text: &str) -> Result<Term, Error> {
    let (field, value) = text.split_once('=').ok_or_else(|| {
        Error(format!("{text:?} compares nothing: write field=value or field!=value"))
    })?;
    let (field, equal, value) = match field.strip_suffix('!') {
        Some(field) => (field, false, value),
        None => (field, true, value.strip_prefix('=').unwrap_or(value)),
    };
    let value = unescape(value).ok_or_else(|| {
        Error(format!(r#"in {text:?}, write "\\", "\," and "\=" for those characters of a value"#))
    })?;
    Ok(Term { field: field.to_owned(), equal, value })
}

fn unescape(text: &str) -> Option<String> {
    let mut value = String::with_capacity(text.len());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        value.push(match character {
            '\\' => characters.next().filter(|next| ESCAPED.contains(next))?,
            ',' | '=' => return None,
            plain => plain,
        });
    }
    Some(value)
}

impl fmt::Display for FieldSelector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, term) in self.terms.iter().enumerate() {
            let separator = if index == 0 { "" } else { "," };
            write!(out, "{separator}{}{}", term.field, if term.equal { "=" } else { "!=" })?;
            for character in term.value.chars() {
                if ESCAPED.contains(&character) {
                    out.write_char('\\')?;
                }
                out.write_char(character)?;
            }
        }
        Ok(())
    }
}
