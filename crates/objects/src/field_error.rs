//! One reason why an object is invalid: a cause in the API's 422 reply.

use std::fmt;

/// What is wrong with one field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldError {
    /// The class of the fault, which clients act on.
    pub kind: ErrorKind,
    /// The field, as in `spec.containers[0].name`.
    pub path: String,
    /// What people read: the offending value where it may be shown, and the rule that it breaks.
    pub message: String,
}

/// The classes of fault that the API distinguishes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorKind {
    /// The field must be given.
    Required,
    /// The value is malformed or out of range.
    Invalid,
    /// The value has the wrong JSON type.
    TypeInvalid,
    /// The value is well formed, but not allowed here.
    Forbidden,
    /// The value is not among a fixed set.
    NotSupported,
    /// The value must be unique, and is not.
    Duplicate,
    /// The value names something that is not there.
    NotFound,
    /// The value has too many bytes.
    TooLong,
    /// The list has too many items.
    TooMany,
}

impl ErrorKind {
    /// The `reason` of a cause, and the words that open its `message`. Clients match on both.
    fn tokens(self) -> (&'static str, &'static str) {
        match self {
            Self::Required => ("FieldValueRequired", "Required value"),
            Self::Invalid => ("FieldValueInvalid", "Invalid value"),
            Self::TypeInvalid => ("FieldValueTypeInvalid", "Invalid value"),
            Self::Forbidden => ("FieldValueForbidden", "Forbidden"),
            Self::NotSupported => ("FieldValueNotSupported", "Unsupported value"),
            Self::Duplicate => ("FieldValueDuplicate", "Duplicate value"),
            Self::NotFound => ("FieldValueNotFound", "Not found"),
            Self::TooLong => ("FieldValueTooLong", "Too long"),
            Self::TooMany => ("FieldValueTooMany", "Too many"),
        }
    }
}

impl FieldError {
    /// A fault of this class at `path`.
    pub fn new(kind: ErrorKind, path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { kind, path: path.into(), message: message.into() }
    }

    /// The cause's `reason`, such as `FieldValueInvalid`.
    pub fn reason(&self) -> &'static str {
        self.kind.tokens().0
    }

    /// The cause's `message`: everything but the path.
    pub fn cause(&self) -> String {
        match (self.kind.tokens().1, self.message.as_str()) {
            (opening, "") => opening.to_owned(),
            (opening, message) => format!("{opening}: {message}"),
        }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.cause())
    }
}

impl std::error::Error for FieldError {}
