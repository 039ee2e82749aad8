//! The side that asks for a command.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, Shared};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Mutex;

use super::{NAMES, Outcome, Process, STREAM_TYPE, Size, Streams};
use crate::link::{Link, Reader, Role, Writer};
use crate::{Io, spdy};

const LONGEST_STATUS: u64 = 64 << 10;

/// A command that runs elsewhere. Output that was asked for must be read or dropped, or it holds up
/// the rest. Output that was not is empty.
pub struct Remote {
    /// Dropping it ends the command's input.
    pub stdin: Option<Writer>,
    pub stdout: Reader,
    pub stderr: Reader,
    pub control: Control,
}

/// Dropping it hangs up.
pub struct Control {
    outcome: Shared<BoxFuture<'static, Outcome>>,
    sizes: Option<Mutex<Writer>>,
    output_ends: [Arc<AtomicBool>; 2],
    _link: Link,
}

/// Opens the streams on a connection that has been upgraded to SPDY, which starts the command.
pub async fn connect(io: impl Io, streams: Streams) -> io::Result<Remote> {
    let mut link = Link::new(spdy::wire(io), Role::Client);
    let wanted = streams.wanted();
    let [stdin, stdout, stderr, status, sizes] = std::array::from_fn(|index| {
        let open = || link.open(index as u32, &[(STREAM_TYPE, NAMES[index])]);
        OptionFuture::from(wanted[index].then(open)).map(Option::transpose)
    });
    link.start();
    let (stdin, stdout, stderr, status, sizes) =
        futures::try_join!(stdin, stdout, stderr, status, sizes)?;
    let [stdout, stderr, status] =
        [stdout, stderr, status].map(|it| it.map_or_else(Reader::empty, |it| it.reader));
    let outcome = async move {
        let mut json = Vec::new();
        let _ = status.take(LONGEST_STATUS).read_to_end(&mut json).await;
        Outcome::from_status(&json)
    };
    let sizes = sizes.map(|sizes| Mutex::new(sizes.writer));
    let output_ends = [&stdout, &stderr].map(Reader::end_flag);
    let control = Control { outcome: outcome.boxed().shared(), sizes, output_ends, _link: link };
    Ok(Remote { stdin: stdin.map(|stdin| stdin.writer), stdout, stderr, control })
}

impl Control {
    /// Waits for the command's end. By then all its output has arrived.
    pub async fn wait(&self) -> Outcome {
        self.outcome.clone().await
    }

    /// Whether the other side has said that no more output will come.
    pub fn has_output_ended(&self) -> bool {
        self.output_ends.iter().all(|end| end.load(Ordering::Acquire))
    }

    /// Does nothing without a terminal, or once the command has ended.
    pub async fn resize(&self, size: Size) {
        if let (Some(sizes), Ok(json)) = (&self.sizes, serde_json::to_vec(&size)) {
            let _ = sizes.lock().await.write_all(&json).await;
        }
    }
}

impl Process for Control {
    async fn wait(&self) -> Outcome {
        Self::wait(self).await
    }

    async fn resize(&self, size: Size) {
        Self::resize(self, size).await;
    }
}
