//! Building replies.

mod accept;
mod gzip;
mod present;
mod warnings;

use std::{io, iter};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use http::{HeaderValue, Response, StatusCode, header};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use serde::Serialize;
use serde_json::Value;

pub(crate) use self::accept::{MediaRange, accepted};
pub(crate) use self::present::Presenter;
pub(crate) use self::warnings::Warnings;
use crate::limits::CHUNK_BYTES;
use crate::storage::Access;

pub(crate) const JSON: &str = "application/json";
pub(crate) const TEXT: &str = "text/plain; charset=utf-8";

/// The body of a reply.
pub type Body = UnsyncBoxBody<Bytes, io::Error>;

pub(crate) fn encode(document: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(document).expect("documents have only strings for keys")
}

/// Reads back what [`encode`] wrote.
pub(crate) fn decode(json: &[u8]) -> Value {
    // Checking the whole for UTF-8 costs less than checking each string.
    let document = str::from_utf8(json).ok().and_then(|json| serde_json::from_str(json).ok());
    document.expect("the server encoded these bytes itself")
}

pub(crate) fn whole(
    code: StatusCode,
    content_type: &'static str,
    bytes: impl Into<Bytes>,
) -> Response<Body> {
    respond(
        code,
        content_type,
        Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync(),
    )
}

pub(crate) fn json(code: StatusCode, document: &Value) -> Response<Body> {
    whole(code, JSON, encode(document))
}

/// A 200 whose body is made only as fast as the client reads it.
pub(crate) fn streamed(
    content_type: &'static str,
    chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> Response<Body> {
    respond(
        StatusCode::OK,
        content_type,
        StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync(),
    )
}

/// Breaks a body off once its caller has lost the right to it, since the caller sets the pace.
pub(crate) fn while_allowed(body: Body, access: Access) -> Body {
    let pieces = body.into_data_stream().map_ok(|mut rest| {
        stream::iter(iter::from_fn(move || {
            let piece = rest.split_to(rest.len().min(2 * CHUNK_BYTES));
            (!piece.is_empty()).then_some(io::Result::Ok(piece))
        }))
    });
    let frames = pieces.try_flatten().enumerate().map(move |(index, piece)| {
        // The first goes with the status, which was confirmed.
        if index > 0 {
            access.confirm().map_err(io::Error::other)?;
        }
        piece.map(Frame::data)
    });
    StreamBody::new(frames).boxed_unsync()
}

fn respond(code: StatusCode, content_type: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = code;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache, private"));
    // Logs and objects hold users' text, which a browser must not take for a page.
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
