//! OpenAPI documents, which kubectl reads to validate, to compute patches and to explain.
//!
//! They are built from the kinds' rows when asked for, and nothing of them is kept. [`paths`]
//! describes the operations and [`components`] the types, with text from [`descriptions`].

mod components;
mod descriptions;
mod paths;
mod v2;

use serde_json::{Value, json};

use crate::kind::Kind;
use components::Components;

const TITLE: &str = "Kubernetes";
const API_LEVEL: &str = "1.34";

/// The media type that clients ask for at `/openapi/v2`. Answer with [`V2_CONTENT_TYPE`].
pub const V2_ACCEPT: &str = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf";
/// The same type without the `@`, which Go's clients cannot parse in a response.
pub const V2_CONTENT_TYPE: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";

/// The OpenAPI 3 document of one group version, given its kinds.
pub fn v3(kinds: &[&Kind]) -> Value {
    let mut components = Components::default();
    let paths = kinds.iter().flat_map(|kind| paths::of(kind, &mut components)).collect();
    let mut document = json!({"openapi": "3.0.0", "info": {"title": TITLE, "version": API_LEVEL}});
    document["paths"] = Value::Object(paths);
    document["components"]["schemas"] = Value::Object(components.finish());
    document
}

/// The OpenAPI 2 document of the whole server, in protobuf. kubectl checks the items of a
/// `kind: List` against it. It defines the built-in kinds, and has no paths; custom resources are
/// left to the server's own validation.
pub fn v2_protobuf(kinds: &[&Kind]) -> Vec<u8> {
    let mut components = Components::default();
    for kind in kinds.iter().filter(|kind| !kind.schema.is_custom()) {
        components.kind(kind);
    }
    v2::document(&components.finish())
}
