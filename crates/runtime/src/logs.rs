//! Container logs in the CRI format.
//!
//! Each record is a line: `TIME STREAM TAG TEXT`. The tag is `F` where the container ended a line,
//! and `P` where the line goes on in the stream's next record.

pub(crate) mod files;
mod reader;
mod writer;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;

use crate::host::blocking;
use reader::Reader;
pub(crate) use writer::{Stream, Writer};

/// How often a followed log is looked at while it is quiet.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

/// Which part of a log to read, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Go on until the container has ended.
    pub follow: bool,
    /// Start each line with its time.
    pub timestamps: bool,
    /// Start this many records before the end.
    pub tail_lines: Option<u64>,
    /// Stop after this many bytes, even within a line.
    pub limit_bytes: Option<u64>,
    /// Leave out what is older.
    pub since: Option<Timestamp>,
}

/// What a container wrote, from its oldest rotated file on. `NotFound` if there is no log.
///
/// When following, `ended` must resolve once the log is complete.
pub async fn read(
    path: PathBuf,
    options: Options,
    ended: impl Future<Output = ()> + Send + 'static,
) -> io::Result<BoxStream<'static, io::Result<Bytes>>> {
    let ended = options.follow.then(|| ended.boxed());
    let reader = blocking(move || Reader::open(path, options)).await?;
    let chunks = stream::try_unfold((reader, ended), |(mut reader, mut ended)| async move {
        loop {
            let chunk;
            (chunk, reader) = blocking(move || (reader.next_chunk(), reader)).await;
            match (chunk?, &mut ended) {
                (Some(chunk), _) => return Ok(Some((chunk.into(), (reader, ended)))),
                (None, Some(end)) if !reader.is_at_limit() => {
                    // After the end, one more round reads the last words.
                    if tokio::time::timeout(FOLLOW_INTERVAL, end).await.is_ok() {
                        ended = None;
                    }
                }
                (None, _) => return Ok(None),
            }
        }
    });
    Ok(chunks.boxed())
}

/// Removes a log with its rotated files. A missing one is no error.
pub fn remove(path: &Path) -> io::Result<()> {
    files::remove(path)
}
