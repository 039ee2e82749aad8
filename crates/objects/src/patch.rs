//! The three kinds of patch that edit a document: JSON patch (RFC 6902), merge patch (RFC 7386) and
//! Kubernetes' strategic merge patch. Server-side apply is in [`managed`](crate::managed).

mod list_order;
mod operations;
mod strategic;

use json_patch::PatchOperation;
use serde_json::{Map, Value};

use crate::codec::{self, Format};
use crate::limits::Exceeded;
use crate::schema::Schema;

/// The most operations in one JSON patch.
pub const MAX_OPERATIONS: usize = 10_000;

/// A kind of patch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    /// `application/json-patch+json`.
    Json,
    /// `application/merge-patch+json`.
    Merge,
    /// `application/strategic-merge-patch+json`.
    Strategic,
}

impl Type {
    pub(crate) const MEDIA_TYPES: [(&str, Self); 3] = [
        ("application/json-patch+json", Self::Json),
        ("application/merge-patch+json", Self::Merge),
        ("application/strategic-merge-patch+json", Self::Strategic),
    ];

    /// The kind of patch that a `Content-Type` names. Its parameters are ignored.
    pub fn from_media_type(media_type: &str) -> Option<Self> {
        codec::by_media_type(media_type, Self::MEDIA_TYPES)
    }
}

/// Why a patch was not applied. It names places, and never quotes a value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The patch is wrong whatever it is applied to.
    #[error("the patch is malformed: {0}")]
    Malformed(String),
    /// The patch would cost too much.
    #[error("the patch is too large: {0}")]
    TooLarge(String),
    /// A strategic merge patch was sent for a custom resource.
    #[error("custom resources take no strategic merge patch: send a merge patch or a JSON patch")]
    Unsupported,
    /// The patch does not fit this document.
    #[error("the patch does not apply: {0}")]
    Inapplicable(String),
}

impl Error {
    /// The HTTP status to answer with.
    pub fn code(&self) -> u16 {
        match self {
            Self::Malformed(_) => 400,
            Self::TooLarge(_) => 413,
            Self::Unsupported => 415,
            Self::Inapplicable(_) => 422,
        }
    }
}

impl From<Exceeded> for Error {
    fn from(limit: Exceeded) -> Self {
        Self::TooLarge(limit.to_string())
    }
}

/// A parsed patch, which can be applied again when a write has to be retried.
#[derive(Debug, Clone)]
pub struct Patch {
    body: Body,
    duplicates: Vec<String>,
}

#[derive(Debug, Clone)]
enum Body {
    Json(Vec<PatchOperation>),
    Merge(Value),
    Strategic(Map<String, Value>),
}

impl Patch {
    /// Reads a request body.
    pub fn parse(patch_type: Type, bytes: &[u8]) -> Result<Self, Error> {
        let decoded = codec::decode(bytes, Format::Json);
        let decoded = decoded.map_err(|error| Error::Malformed(error.to_string()))?;
        let body = match (patch_type, decoded.value) {
            (Type::Json, Value::Array(list)) => Body::Json(operations::parse(list)?),
            (Type::Json, _) => return Err(Error::Malformed("it must be a list".into())),
            (Type::Merge, object @ Value::Object(_)) => Body::Merge(object),
            (Type::Strategic, Value::Object(map)) => Body::Strategic(map),
            _ => return Err(Error::Malformed("it must be an object".into())),
        };
        Ok(Self { body, duplicates: decoded.duplicates })
    }

    /// The paths of keys that the body gave more than once.
    pub fn duplicates(&self) -> &[String] {
        &self.duplicates
    }

    /// Edits `document`, which must be conformed again afterwards. After an error it is partly
    /// edited, and must be thrown away.
    pub fn apply(&self, document: &mut Value, schema: &Schema) -> Result<(), Error> {
        match &self.body {
            Body::Json(list) => operations::apply(list, document),
            Body::Merge(patch) => {
                json_patch::merge(document, patch);
                Ok(())
            }
            Body::Strategic(_) if schema.is_custom() => Err(Error::Unsupported),
            Body::Strategic(patch) => strategic::apply(patch, document, schema.root()),
        }
    }
}

/// How many more list items a patch may pass over. Each edit of a list costs its length, so many
/// small edits of one long list would otherwise hold a thread for minutes.
struct Effort(usize);

impl Effort {
    fn spend(&mut self, items: usize) -> Result<(), Error> {
        let spent = || Error::TooLarge("it edits long lists too often: replace them whole".into());
        self.0 = self.0.checked_sub(items).ok_or_else(spent)?;
        Ok(())
    }
}
