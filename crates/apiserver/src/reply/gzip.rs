//! Compressing large lists as they stream.

use std::io::{self, Write};
use std::{iter, mem};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::{HeaderMap, header};

/// Below this, compressing costs more than it saves.
pub(super) const WORTHWHILE_BYTES: usize = 128 << 10;

pub(super) fn is_accepted(headers: &HeaderMap) -> bool {
    let values =
        headers.get_all(header::ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).any(|coding| coding.trim() == "gzip")
}

pub(super) fn compress(
    mut chunks: impl Iterator<Item = Bytes>,
) -> impl Iterator<Item = io::Result<Bytes>> {
    let mut encoder = Some(GzEncoder::new(Vec::new(), Compression::fast()));
    iter::from_fn(move || match chunks.next() {
        Some(chunk) => {
            let encoder = encoder.as_mut()?;
            Some(encoder.write_all(&chunk).map(|()| mem::take(encoder.get_mut()).into()))
        }
        None => Some(encoder.take()?.finish().map(Bytes::from)),
    })
}
