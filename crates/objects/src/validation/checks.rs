//! The checks that most fields need. Each passes over an absent field, unless it is about absence.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde_json::Value;

use super::{Field, descend};
use crate::field_error::ErrorKind;
use crate::names::{self, Syntax};
use crate::quantity::Quantity;

/// The strings that [`Field::unique`] has met.
pub(crate) type Seen<'v> = BTreeSet<&'v str>;

impl<'v> Field<'v, '_> {
    /// Must be given, and not be empty. If it is empty, the checks that follow are passed over.
    pub(crate) fn required(self) -> Self {
        if self.is_empty() {
            self.missing("");
        }
        self.unless_empty()
    }

    /// Must be given, though it may be empty.
    pub(crate) fn given(self) -> Self {
        if self.is_set() { self } else { self.required() }
    }

    /// May be left out, but not be empty.
    pub(crate) fn required_if_set(self) -> Self {
        if self.is_set() { self.required() } else { self }
    }

    /// As [`required`](Self::required), for a number that is always written and whose 0 means none.
    pub(crate) fn required_number(self) -> Self {
        if self.integer() == 0 { self.holding(&Value::Null).required() } else { self }
    }

    /// Each of these fields below must be given.
    pub(crate) fn requires(self, names: &[&str]) -> Self {
        names.iter().for_each(|name| _ = self.at(name).required());
        self
    }

    /// Must not be given.
    pub(crate) fn absent(self, why: impl Display) -> Self {
        self.then(|field| field.forbidden(why))
    }

    /// Is invalid unless `holds`, whether it is given or not.
    pub(crate) fn ensure(self, holds: bool, rule: impl Display) -> Self {
        if !holds {
            self.invalid(rule);
        }
        self
    }

    /// Must be a string of this syntax.
    pub(crate) fn syntax(self, syntax: Syntax) -> Self {
        self.then(|field| field.syntax_of(field.text(), syntax))
    }

    /// `text`, which belongs to this field as a key or a part, must have this syntax.
    pub(crate) fn syntax_of(&self, text: &str, syntax: Syntax) {
        if let Err(rule) = syntax(text) {
            self.report_text(ErrorKind::Invalid, text, rule);
        }
    }

    /// Each item must be a string of this syntax.
    pub(crate) fn each_syntax(self, syntax: Syntax) -> Self {
        self.items().for_each(|item| _ = item.syntax(syntax));
        self
    }

    /// Must be one of these strings.
    pub(crate) fn one_of(self, choices: &[&str]) -> Self {
        if self.is_set() && !choices.contains(&self.text()) {
            self.unsupported(choices);
        }
        self
    }

    /// As [`one_of`](Self::one_of), where the API calls any other string invalid.
    pub(crate) fn among(self, choices: &[&str]) -> Self {
        let holds = !self.is_set() || choices.contains(&self.text());
        self.ensure(holds, format_args!("must be one of {choices:?}"))
    }

    /// Must be an integer of at least `least`.
    pub(crate) fn at_least(self, least: i64) -> Self {
        let holds = !self.is_set() || self.integer() >= least;
        self.ensure(holds, format_args!("must be at least {least}"))
    }

    /// Must be an integer from `least` to `most`.
    pub(crate) fn between(self, least: i64, most: i64) -> Self {
        let holds = !self.is_set() || (least..=most).contains(&self.integer());
        self.ensure(holds, format_args!("must be from {least} to {most}"))
    }

    /// Must be a port number.
    pub(crate) fn port(self) -> Self {
        self.between(1, 65535)
    }

    /// Must be a port's number or its name.
    pub(crate) fn port_or_name(self) -> Self {
        if self.value.is_string() { self.syntax(names::port_name) } else { self.port() }
    }

    /// None of these integers below may be negative.
    pub(crate) fn counts(self, names: &[&str]) -> Self {
        names.iter().for_each(|name| _ = self.at(name).at_least(0));
        self
    }

    /// Must be a string of at most `most` bytes.
    pub(crate) fn max_bytes(self, most: usize) -> Self {
        if self.text().len() > most {
            self.too_long(most);
        }
        self
    }

    /// Reports that there are more than `most` bytes here.
    pub(crate) fn too_long(&self, most: usize) {
        self.report(ErrorKind::TooLong, format_args!("must have at most {most} bytes"));
    }

    /// Must be a list or map of at most `most` items.
    pub(crate) fn max_items(self, most: usize) -> Self {
        let count = self.value.as_object().map_or(self.len(), serde_json::Map::len);
        if count > most {
            self.report(
                ErrorKind::TooMany,
                format_args!("{count}: must have at most {most} items"),
            );
        }
        self
    }

    /// Must be a string that is not yet in `seen`, where it is put.
    pub(crate) fn unique(self, seen: &mut Seen<'v>) -> Self {
        if self.is_set() && !seen.insert(self.text()) {
            self.duplicate();
        }
        self
    }

    /// No item of this list may equal an earlier one.
    pub(crate) fn distinct_items(self) -> Self {
        let mut seen = BTreeSet::new();
        self.items()
            .filter(|item| !seen.insert(item.value.to_string()))
            .for_each(|item| item.duplicate());
        self
    }

    /// Must be what it was. Clients know this fault by its words.
    pub(crate) fn unchanged(self, old: &Value) -> Self {
        self.ensure(self.value == old, "field is immutable")
    }

    /// On an update, these fields below must be what they are below `old`.
    pub(crate) fn immutable(self, old: Option<&Value>, names: &[&str]) -> Self {
        for (old, name) in old.iter().flat_map(|old| names.iter().map(move |name| (old, name))) {
            self.at(name).unchanged(descend(old, name));
        }
        self
    }

    /// Those of these fields below that are set.
    pub(crate) fn chosen<'n>(&self, names: &'n [&'n str]) -> impl Iterator<Item = &'n str> {
        names.iter().copied().filter(|name| self.has(name))
    }

    /// The first of these fields below that is set. Any later one is forbidden.
    pub(crate) fn first_of<'n>(&self, names: &'n [&'n str]) -> Option<&'n str> {
        let mut chosen = self.chosen(names);
        let first = chosen.next()?;
        chosen
            .for_each(|name| self.at(name).forbidden(format_args!("cannot be given with {first}")));
        Some(first)
    }

    /// The quantity here.
    pub(crate) fn quantity(&self) -> Option<Quantity> {
        self.value.as_str()?.parse().ok()
    }
}

/// Amounts of pods: a count such as 2, or a share such as `"25%"`.
impl Field<'_, '_> {
    /// The count, or the percentage.
    pub(crate) fn count_or_percent(&self) -> Option<i64> {
        let digits = |text: &&str| text.bytes().all(|byte| byte.is_ascii_digit());
        let percent = || self.text().strip_suffix('%').filter(digits)?.parse().ok();
        self.value.as_i64().or_else(percent)
    }

    /// Must be a count or a percentage that is not negative.
    pub(crate) fn pods(self) -> Self {
        let holds = !self.is_set() || self.count_or_percent() >= Some(0);
        self.ensure(holds, "must be a count such as 2 or a percentage such as 25%")
    }

    /// As [`pods`](Self::pods), but at most 100%.
    pub(crate) fn share_of_pods(self) -> Self {
        let is_over = self.value.is_string() && self.count_or_percent() > Some(100);
        self.pods().ensure(!is_over, "must be at most 100%")
    }
}
