//! Objects in the shape that the client asked for: whole, as metadata, or as a table.

use std::borrow::Cow;
use std::iter;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream;
use http::{HeaderValue, Response, StatusCode, header};
use jiff::Timestamp;
use objects::meta::{Meta, without_contents};
use objects::{codec, table};
use serde_json::{Value, json};
use store::Revision;

use super::{Body, JSON, MediaRange, accepted, decode, encode, gzip};
use crate::call::Call;
use crate::catalog::Served;
use crate::error::{ApiError, Result};
use crate::limits::CHUNK_BYTES;
use crate::storage::Object;

const YAML: &str = "application/yaml";

#[derive(Clone)]
pub(crate) struct Presenter {
    served: Arc<Served>,
    shape: Shape,
    /// The `apiVersion` of tables and of bare metadata.
    meta_version: &'static str,
    is_yaml: bool,
    may_compress: bool,
    /// Whatever the shape, the caller may see only metadata.
    hides_contents: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Whole,
    Metadata,
    Table(RowObject),
}

/// What a table's row carries besides its cells.
#[derive(Clone, Copy, PartialEq)]
enum RowObject {
    None,
    Metadata,
    Whole,
}

impl Presenter {
    /// Picks the first form in `Accept` that can be served. Protobuf is read but never written.
    pub(crate) fn negotiate(call: &Call) -> Result<Self> {
        let row = match call.query.text("includeObject") {
            "" | "Metadata" => RowObject::Metadata,
            "None" => RowObject::None,
            "Object" => RowObject::Whole,
            _ => {
                return Err(ApiError::bad_request(
                    "includeObject must be None, Metadata or Object",
                ));
            }
        };
        let is_list = matches!(call.verb(), "list" | "deletecollection");
        let form = |range: MediaRange| {
            let is_yaml = range.media_type() == YAML && call.verb() != "watch";
            let meta_version = match (range.parameter("g"), range.parameter("v")) {
                ("meta.k8s.io", "v1") => "meta.k8s.io/v1",
                ("meta.k8s.io", "v1beta1") => "meta.k8s.io/v1beta1",
                _ => "",
            };
            let shape = match range.parameter("as") {
                "" => Shape::Whole,
                _ if meta_version.is_empty() => return None,
                "Table" => Shape::Table(row),
                "PartialObjectMetadata" if !is_list => Shape::Metadata,
                "PartialObjectMetadataList" if is_list => Shape::Metadata,
                _ => return None,
            };
            let (served, may_compress) =
                (Arc::clone(call.served()), gzip::is_accepted(&call.headers));
            (is_yaml || range.takes_json()).then_some(Self {
                served,
                shape,
                meta_version,
                is_yaml,
                may_compress,
                hides_contents: call.access.permit().is_metadata_only(),
            })
        };
        accepted(&call.headers).into_iter().find_map(form).ok_or_else(|| {
            ApiError::new(
                StatusCode::NOT_ACCEPTABLE,
                "replies are application/json or application/yaml; accept one",
            )
        })
    }

    /// Whether replies hold more of an object than its metadata.
    pub(crate) fn shows_contents(&self) -> bool {
        self.shape != Shape::Metadata
    }

    /// A reply with one document of the kind.
    pub(crate) fn document(&self, code: StatusCode, document: &Value) -> Response<Body> {
        self.reply(code, encode(&self.alone(document)).into())
    }

    /// A reply with something that has no other shape, such as a `Status` or a `Scale`.
    pub(crate) fn other(&self, code: StatusCode, document: &Value) -> Response<Body> {
        self.reply(code, encode(document).into())
    }

    /// A reply with one stored object.
    pub(crate) fn object(&self, code: StatusCode, object: &Object) -> Response<Body> {
        self.reply(code, self.cached(object))
    }

    /// Like [`stored`](Self::stored), from the bytes that the cache has ready.
    pub(crate) fn cached(&self, object: &Object) -> Bytes {
        match object.excerpt().filter(|_| self.served.is_excerpt()) {
            Some(excerpt) => self.shaped(excerpt.clone()),
            None => self.stored(object.json(), object.revision),
        }
    }

    /// A stored object's bytes, as a reply or a watch event carries them.
    pub(crate) fn stored(&self, json: Bytes, written: Revision) -> Bytes {
        self.shaped(self.served.json(json, written))
    }

    fn shaped(&self, json: Bytes) -> Bytes {
        if self.shape == Shape::Whole && !self.hides_contents {
            json
        } else {
            encode(&self.alone(&decode(&json))).into()
        }
    }

    /// The object of a `BOOKMARK` event.
    pub(crate) fn bookmark(&self, metadata: &Value) -> Value {
        match self.shape {
            Shape::Whole => {
                json!({"apiVersion": self.served.api_version(), "kind": self.served.kind, "metadata": metadata})
            }
            Shape::Metadata => self.bare(metadata),
            Shape::Table(_) => self.table(metadata),
        }
    }

    /// A reply with a list, which is encoded only as fast as the client reads it.
    pub(crate) fn list(self, metadata: &Value, objects: Vec<Arc<Object>>) -> Response<Body> {
        let is_large =
            objects.iter().map(|object| object.size()).sum::<usize>() > gzip::WORTHWHILE_BYTES;
        let chunks = self.clone().chunks(metadata, objects);
        if self.is_yaml {
            self.reply(StatusCode::OK, chunks.flatten().collect::<Vec<_>>().into())
        } else if self.may_compress && is_large {
            let mut response = super::streamed(JSON, stream::iter(gzip::compress(chunks)));
            response
                .headers_mut()
                .insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
            response
        } else {
            super::streamed(JSON, stream::iter(chunks.map(Ok)))
        }
    }

    fn chunks(
        self,
        metadata: &Value,
        objects: Vec<Arc<Object>>,
    ) -> impl Iterator<Item = Bytes> + use<> {
        let head = |api_version: &str, kind: &str| json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        let (head, items) = match self.shape {
            Shape::Whole => (head(&self.served.api_version(), &self.served.list_kind), "items"),
            Shape::Metadata => (head(self.meta_version, "PartialObjectMetadataList"), "items"),
            Shape::Table(_) => (self.table(metadata), "rows"),
        };
        // The head's closing brace gives way to the items.
        let mut head = encode(&head);
        head.pop();
        head.extend_from_slice(format!(",\"{items}\":[").as_bytes());

        let (mut pending, mut objects) = (Some(head), objects.into_iter().enumerate());
        iter::from_fn(move || {
            let mut chunk = pending.take()?;
            for (index, object) in objects.by_ref() {
                if index > 0 {
                    chunk.push(b',');
                }
                chunk.extend_from_slice(&self.item(&object));
                if chunk.len() >= CHUNK_BYTES {
                    pending = Some(Vec::with_capacity(CHUNK_BYTES * 5 / 4));
                    return Some(chunk.into());
                }
            }
            chunk.extend_from_slice(b"]}");
            Some(chunk.into())
        })
    }

    fn item(&self, object: &Object) -> Bytes {
        match self.shape {
            Shape::Table(carries) => {
                encode(&self.row(&self.visible(&self.served.document(object)), carries)).into()
            }
            _ => self.cached(object),
        }
    }

    /// One document outside a list.
    fn alone<'a>(&self, document: &'a Value) -> Cow<'a, Value> {
        let document = self.visible(document);
        match self.shape {
            Shape::Whole => document,
            Shape::Metadata => Cow::Owned(self.bare(&document["metadata"])),
            Shape::Table(carries) => {
                let mut table =
                    self.table(&json!({"resourceVersion": document.resource_version()}));
                table["rows"] = vec![self.row(&document, carries)].into();
                Cow::Owned(table)
            }
        }
    }

    fn visible<'a>(&self, document: &'a Value) -> Cow<'a, Value> {
        if self.hides_contents {
            Cow::Owned(without_contents(document))
        } else {
            Cow::Borrowed(document)
        }
    }

    fn bare(&self, metadata: &Value) -> Value {
        json!({"apiVersion": self.meta_version, "kind": "PartialObjectMetadata", "metadata": metadata})
    }

    fn table(&self, metadata: &Value) -> Value {
        let columns = table::definitions(&self.served);
        json!({"apiVersion": self.meta_version, "kind": "Table", "metadata": metadata, "columnDefinitions": columns})
    }

    fn row(&self, document: &Value, carries: RowObject) -> Value {
        let object = match carries {
            RowObject::None => Value::Null,
            RowObject::Metadata => self.bare(&document["metadata"]),
            RowObject::Whole => document.clone(),
        };
        [
            ("cells", table::cells(&self.served, document, Timestamp::now()).into()),
            ("object", object),
        ]
        .into_iter()
        .collect()
    }

    fn reply(&self, code: StatusCode, json: Bytes) -> Response<Body> {
        if self.is_yaml {
            super::whole(code, YAML, codec::to_yaml(&decode(&json)))
        } else {
            super::whole(code, JSON, json)
        }
    }
}
