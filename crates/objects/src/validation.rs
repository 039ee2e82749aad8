//! The vocabulary of validation: a cursor that walks a document and collects what is wrong.
//!
//! A [`Field`] is a value and the way to it. The way is a chain of borrows on the stack, and becomes
//! text only when there is an error, so checking a valid object allocates no paths. Checks chain,
//! and pass over a field that is absent:
//!
//! ```text
//! port.at("name").syntax(names::port_name).unique(&mut names);
//! port.at("containerPort").required().between(1, 65535);
//! ```

mod checks;
pub(crate) mod labels;
pub(crate) mod metadata;

use std::cell::RefCell;
use std::fmt::{self, Display};

pub(crate) use checks::Seen;
use serde_json::Value;

use crate::field_error::{ErrorKind, FieldError};
use crate::location::MAX_KEY_LENGTH;
use crate::meta::Meta;

/// Past this many errors nobody reads on, and a hostile object would make the reply enormous.
const MAX_ERRORS: usize = 500;

/// How much of an offending value an error repeats.
const MAX_SHOWN_CHARS: usize = 120;

/// Runs `rules` on a document, and returns what they found.
pub(crate) fn check(document: &Value, rules: impl FnOnce(Field)) -> Vec<FieldError> {
    let errors = RefCell::new(Vec::new());
    rules(Field { value: document, path: Path::Root, errors: &errors });
    errors.into_inner()
}

/// A place in a document that is being checked. The value there may be absent, which is null.
#[derive(Clone, Copy)]
pub(crate) struct Field<'v, 'p> {
    value: &'v Value,
    path: Path<'p>,
    errors: &'p RefCell<Vec<FieldError>>,
}

#[derive(Clone, Copy)]
enum Path<'p> {
    Root,
    Name(&'p Path<'p>, &'p str),
    Index(&'p Path<'p>, usize),
    Key(&'p Path<'p>, &'p str),
}

impl Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Name(Self::Root, name) => write!(f, "{name:.MAX_KEY_LENGTH$}"),
            Self::Name(parent, name) => write!(f, "{parent}.{name:.MAX_KEY_LENGTH$}"),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
            Self::Key(parent, key) => write!(f, "{parent}[{key:.MAX_KEY_LENGTH$}]"),
        }
    }
}

fn descend<'v>(value: &'v Value, names: &str) -> &'v Value {
    names.split('.').fold(value, |value, name| &value[name])
}

/// Moving and reading.
impl<'v, 'p> Field<'v, 'p> {
    /// A field below this one: `"name"`, or several steps as in `"secretRef.name"`.
    pub(crate) fn at<'c>(&'c self, names: &'c str) -> Field<'v, 'c> {
        self.child(descend(self.value, names), Path::Name(&self.path, names))
    }

    /// One entry of this map.
    pub(crate) fn key<'c>(&'c self, key: &'c str) -> Field<'v, 'c> {
        self.child(&self.value[key], Path::Key(&self.path, key))
    }

    /// One item of this list.
    pub(crate) fn item(&self, index: usize) -> Field<'v, '_> {
        self.child(&self.value[index], Path::Index(&self.path, index))
    }

    /// The items of this list.
    pub(crate) fn items(&self) -> impl Iterator<Item = Field<'v, '_>> {
        (0..self.len()).map(|index| self.item(index))
    }

    /// The keys and entries of this map.
    pub(crate) fn entries<'c>(&'c self) -> impl Iterator<Item = (&'v str, Field<'v, 'c>)>
    where
        'v: 'c,
    {
        let entry = |(key, value): (&'v String, &'v Value)| {
            (key.as_str(), self.child(value, Path::Key(&self.path, key)))
        };
        self.value.entries("").map(entry)
    }

    /// The same path with another value, for where the API reports a fault away from its field.
    pub(crate) fn holding<'w>(&self, value: &'w Value) -> Field<'w, 'p> {
        Field { value, path: self.path, errors: self.errors }
    }

    fn child<'c>(&'c self, value: &'v Value, path: Path<'c>) -> Field<'v, 'c> {
        Field { value, path, errors: self.errors }
    }

    /// The value here.
    pub(crate) fn value(&self) -> &'v Value {
        self.value
    }

    /// The string here, or `""`.
    pub(crate) fn text(&self) -> &'v str {
        self.value.text("")
    }

    /// The integer here, or 0.
    pub(crate) fn integer(&self) -> i64 {
        self.value.as_i64().unwrap_or(0)
    }

    /// Whether `true` is here.
    pub(crate) fn is_true(&self) -> bool {
        self.value == true
    }

    /// The number of items in this list.
    pub(crate) fn len(&self) -> usize {
        self.value.items("").len()
    }

    /// Whether there is nothing here but null, `""` or `[]`.
    pub(crate) fn is_empty(&self) -> bool {
        match self.value {
            Value::Null => true,
            Value::String(text) => text.is_empty(),
            Value::Array(items) => items.is_empty(),
            _ => false,
        }
    }

    /// Whether there is a value here.
    pub(crate) fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    /// Whether the field below is set.
    pub(crate) fn has(&self, names: &str) -> bool {
        self.at(names).is_set()
    }

    /// This field, if it is set.
    pub(crate) fn present(self) -> Option<Self> {
        self.is_set().then_some(self)
    }

    /// Runs `rules` on this field, if it is set.
    pub(crate) fn then(self, rules: impl FnOnce(Self)) -> Self {
        if self.is_set() {
            rules(self);
        }
        self
    }

    /// Has the checks that follow pass over an empty value too.
    pub(crate) fn unless_empty(self) -> Self {
        if self.is_empty() { self.holding(&Value::Null) } else { self }
    }

    /// Has the checks that follow see an absent value as `""`.
    pub(crate) fn or_empty(self) -> Self {
        static EMPTY: Value = Value::String(String::new());
        if self.is_set() { self } else { self.holding(&EMPTY) }
    }
}

/// Reporting.
impl Field<'_, '_> {
    /// Reports a fault here, in these words alone.
    pub(crate) fn report(&self, kind: ErrorKind, message: impl Display) {
        let mut errors = self.errors.borrow_mut();
        if errors.len() < MAX_ERRORS {
            errors.push(FieldError::new(kind, self.path.to_string(), message.to_string()));
        }
    }

    /// Reports a fault, after the value if that is a scalar. Secret data must not come this way.
    fn report_value(&self, kind: ErrorKind, rule: impl Display) {
        match self.value {
            Value::String(text) => self.report_text(kind, text, rule),
            Value::Bool(_) | Value::Number(_) => {
                self.report(kind, format_args!("{}: {rule}", self.value));
            }
            _ => self.report(kind, rule),
        }
    }

    fn report_text(&self, kind: ErrorKind, text: &str, rule: impl Display) {
        match text.char_indices().nth(MAX_SHOWN_CHARS) {
            Some((end, _)) => self.report(kind, format_args!("{:?}...: {rule}", &text[..end])),
            None => self.report(kind, format_args!("{text:?}: {rule}")),
        }
    }

    /// Runs `rules` on this field, and says whether they found nothing wrong.
    pub(crate) fn passes(self, rules: impl FnOnce(Self)) -> bool {
        let before = self.errors.borrow().len();
        rules(self);
        self.errors.borrow().len() == before
    }

    /// The field must be given, for this reason.
    pub(crate) fn missing(&self, why: impl Display) {
        self.report(ErrorKind::Required, why);
    }

    /// The value breaks this rule.
    pub(crate) fn invalid(&self, rule: impl Display) {
        self.report_value(ErrorKind::Invalid, rule);
    }

    /// The field is not allowed here, for this reason.
    pub(crate) fn forbidden(&self, why: impl Display) {
        self.report(ErrorKind::Forbidden, why);
    }

    /// The value came before.
    pub(crate) fn duplicate(&self) {
        self.report_value(ErrorKind::Duplicate, "must be unique");
    }

    /// The value should name one of these things, and does not.
    pub(crate) fn not_found(&self, what: &str) {
        self.report_value(ErrorKind::NotFound, format_args!("there is no such {what}"));
    }

    /// The value is none of these.
    pub(crate) fn unsupported(&self, choices: &[&str]) {
        self.report_value(ErrorKind::NotSupported, format_args!("must be one of {choices:?}"));
    }
}
