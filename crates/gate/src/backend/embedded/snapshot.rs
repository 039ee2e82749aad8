//! A snapshot as etcdctl expects it: the database in pieces, and then its SHA-256.

use std::fs::File;

use bytes::Bytes;
use futures::{StreamExt, stream};
use ring::digest::{Context, SHA256};
use store::etcd::proto::SnapshotResponse;
use tokio::io::AsyncReadExt;

use crate::backend::Responses;
use crate::status::Result;

const PIECE_BYTES: u64 = 256 << 10;

pub(super) fn send(copy: File) -> Result<Responses<SnapshotResponse>> {
    let length = copy.metadata()?.len();
    let start = Some((tokio::fs::File::from_std(copy), length, Context::new(&SHA256)));
    let pieces = stream::try_unfold(start, |state| async {
        let Some((mut file, left, mut hash)) = state else { return Ok(None) };
        if left == 0 {
            let blob = Bytes::copy_from_slice(hash.finish().as_ref());
            return Ok(Some((SnapshotResponse { blob, ..SnapshotResponse::default() }, None)));
        }
        let length = left.min(PIECE_BYTES);
        let mut blob = vec![0; length as usize];
        file.read_exact(&mut blob).await?;
        hash.update(&blob);
        let (remaining_bytes, blob) = (left - length, blob.into());
        let piece = SnapshotResponse { remaining_bytes, blob, ..SnapshotResponse::default() };
        Ok(Some((piece, Some((file, remaining_bytes, hash)))))
    });
    Ok(pieces.boxed())
}
