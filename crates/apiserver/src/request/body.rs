//! From a request's body to a document of its kind.

use bytes::Bytes;
use http::{StatusCode, header};
use http_body::Body as _;
use http_body_util::BodyExt;
use objects::codec::{self, Decoded, Format};
use objects::edit::Edit;
use objects::kind::Kind;
use objects::meta::Meta;
use serde_json::Value;

use crate::call::Call;
use crate::error::{ApiError, Result};
use crate::limits;
use crate::reply::Body;

/// What unknown and repeated fields draw: `fieldValidation`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Strictness {
    Ignore,
    #[default]
    Warn,
    Strict,
}

/// The pieces are copied as they come, since each can keep a much larger buffer alive.
pub(crate) async fn read_body(mut body: Body) -> Result<Bytes> {
    let too_large = || ApiError::too_large("the request", limits::BODY_BYTES);
    let declared = body.size_hint().lower();
    if declared > limits::BODY_BYTES as u64 {
        return Err(too_large());
    }
    let mut whole = Vec::with_capacity(declared as usize);
    while let Some(frame) = body.frame().await {
        let frame = frame
            .map_err(|error| ApiError::bad_request(format!("cannot read the request: {error}")))?;
        let piece = frame.into_data().unwrap_or_default();
        if whole.len() + piece.len() > limits::BODY_BYTES {
            return Err(too_large());
        }
        whole.extend_from_slice(&piece);
    }
    Ok(whole.into())
}

impl Call {
    pub(crate) fn content_type(&self) -> &str {
        self.header(&header::CONTENT_TYPE)
    }

    /// Parses a body in the format that the request declares.
    pub(crate) fn parse(&self, body: &[u8]) -> Result<Decoded> {
        let format = match self.content_type() {
            "" => Format::Json,
            media_type => Format::from_media_type(media_type).ok_or_else(|| {
                let message = format!("cannot read {media_type:?}; send JSON, YAML or protobuf");
                ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message)
            })?,
        };
        codec::decode(body, format).map_err(ApiError::bad_request)
    }

    /// Reads a body as a conformed, defaulted document of `kind`, in the request's namespace.
    pub(crate) fn decode(&self, kind: &Kind, body: &[u8]) -> Result<Value> {
        let Decoded { mut value, duplicates } = self.parse(body)?;
        self.conform(kind, &mut value, &duplicates).map_err(ApiError::bad_request)?;
        self.access.caller().trail.names(value.name());
        self.place(&mut value)?;
        Ok(value)
    }

    /// Makes `document` a defaulted one of `kind`, or says why it is not one.
    pub(crate) fn conform(
        &self,
        kind: &Kind,
        document: &mut Value,
        duplicates: &[String],
    ) -> Result<(), String> {
        if !document.is_object() {
            return Err(format!("a {} must be an object", kind.kind));
        }
        for (field, expected) in [("apiVersion", &kind.api_version()), ("kind", &kind.kind)] {
            match &document[field] {
                given if given == expected => {}
                // A built-in kind follows from the URL.
                given if (given.is_null() || given == "") && !kind.schema.is_custom() => {
                    document[field] = expected.as_str().into()
                }
                given => {
                    return Err(format!("{field} is {given}, but this URL takes {expected:?}"));
                }
            }
        }
        let unknown = kind
            .schema
            .conform(document)
            .map_err(|mismatch| format!("this is not a {}: {mismatch}", kind.kind))?;
        self.remark_on(duplicates, &unknown)?;
        kind.apply_defaults(document);
        Ok(())
    }

    /// Refuses, warns of or ignores repeated and unknown fields, as the request asked.
    pub(crate) fn remark_on(
        &self,
        duplicates: &[String],
        unknown: &[String],
    ) -> Result<(), String> {
        let duplicates = duplicates.iter().map(|path| format!("duplicate field {path:?}"));
        let remarks: Vec<_> = duplicates
            .chain(unknown.iter().map(|path| format!("unknown field {path:?}")))
            .collect();
        match self.options.strictness {
            Strictness::Strict if !remarks.is_empty() => {
                return Err(format!("strict decoding error: {}", remarks.join(", ")));
            }
            Strictness::Warn => self.warnings.extend(remarks),
            _ => {}
        }
        Ok(())
    }

    /// The kind of the body, which for some subresources is not the object's own.
    pub(crate) fn body_kind(&self) -> Result<Kind> {
        let Some((group, version, name)) =
            self.subresource().and_then(|subresource| subresource.body)
        else {
            return Ok(Kind::clone(self.served()));
        };
        objects::kind::body(group, version, name)
            .ok_or_else(|| ApiError::internal(format!("{name} has no schema")))
    }

    /// Holds a document to the namespace and the name in the URL.
    pub(crate) fn place(&self, document: &mut Value) -> Result<()> {
        let (namespace, name) = (self.access.namespace(), &self.access.target().name);
        let differs = |field, own: &str, wanted: &str| {
            Err(ApiError::bad_request(format!(
                "the object's {field} is {own:?}, but the URL says {wanted:?}"
            )))
        };
        match document.namespace() {
            _ if namespace.is_empty() => document.remove("/metadata/namespace"),
            "" => document.set("/metadata/namespace", namespace),
            own if own == namespace => {}
            own => return differs("namespace", own, namespace),
        }
        // The body of a command, such as a TokenRequest, need not repeat the name.
        let may_be_nameless = self.verb() == "create" && document.name().is_empty();
        if name.is_empty() || document.name() == name || may_be_nameless {
            Ok(())
        } else {
            differs("name", document.name(), name)
        }
    }
}
