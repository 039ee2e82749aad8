//! The side that is asked for a command.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{NAMES, Outcome, STREAM_TYPE, Size, Streams};
use crate::link::{self, Link, OPENING_TIMEOUT, Reader, Stream, Writer};
use crate::upgrade::Framing;
use crate::{Io, Protocol, violation};

/// After a command's end, its output ends with this much silence: a child may keep it open for good.
const SILENCE: Duration = Duration::from_secs(1);

const LONGEST_SIZE: usize = 256;

/// A command, apart from its streams.
pub trait Process {
    fn wait(&self) -> impl Future<Output = Outcome> + Send;

    fn resize(&self, size: Size) -> impl Future<Output = ()> + Send;
}

/// A client that waits for its command. Dropping it hangs up.
pub struct Client {
    link: Link,
    stdin: Option<Reader>,
    /// Carries nothing, but kubectl ends its input as soon as this ends.
    stdin_back: Option<Writer>,
    stdout: Option<Writer>,
    stderr: Option<Writer>,
    status: Option<Writer>,
    sizes: Sizes,
    reads_status: bool,
}

/// Waits until the client has all its streams.
pub async fn accept(io: impl Io, protocol: Protocol, streams: Streams) -> io::Result<Client> {
    let (mut link, wanted) = (protocol.serve(io).await, streams.wanted());
    let mut found = [const { None }; 5];
    let mut reads_status = true;
    if let Framing::Channels(dialect) = protocol.0 {
        found = std::array::from_fn(|id| wanted[id].then(|| link.fixed(id as u32)));
        reads_status = dialect.version >= 4;
        // Some clients take this for the sign that the session has begun.
        found[1..].iter().flatten().take(1).for_each(|first| first.writer.announce(&[]));
    }
    link.start();
    timeout(OPENING_TIMEOUT, gather(&mut link, wanted, &mut found)).await??;
    link.seal();
    let [stdin, stdout, stderr, status, sizes] = found;
    let [stdout, stderr, status] = [stdout, stderr, status].map(|it| it.map(|it| it.writer));
    let (stdin, stdin_back) = stdin.map(|it| (it.reader, it.writer)).unzip();
    let sizes = Sizes { reader: sizes.map(|it| it.reader), text: Vec::new() };
    Ok(Client { link, stdin, stdin_back, stdout, stderr, status, sizes, reads_status })
}

async fn gather(
    link: &mut Link,
    wanted: [bool; 5],
    found: &mut [Option<Stream>; 5],
) -> io::Result<()> {
    while found.each_ref().map(Option::is_some) != wanted {
        let (headers, stream) = link.accept().await.ok_or_else(link::lost)?;
        match NAMES.iter().position(|name| *name == link::header(&headers, STREAM_TYPE)) {
            Some(index) if wanted[index] && found[index].is_none() => found[index] = Some(stream),
            _ => return Err(violation("the client opened a stream that it had not asked for")),
        }
    }
    Ok(())
}

impl Client {
    /// The next size of the client's terminal, unless there will be none.
    pub async fn next_size(&mut self) -> Option<Size> {
        self.sizes.next().await
    }

    /// Joins the client to a command until that has ended, or else the client has hung up.
    pub async fn relay(
        &mut self,
        stdin: Option<impl AsyncWrite + Unpin>,
        stdout: impl AsyncRead + Unpin,
        stderr: impl AsyncRead + Unpin,
        process: &impl Process,
    ) -> Option<Outcome> {
        let (ends, has_ended) = (self.stdin.take().zip(stdin), CancellationToken::new());
        let input = async {
            if let Some((mut from, mut to)) = ends
                && tokio::io::copy(&mut from, &mut to).await.is_err()
            {
                // Input that was cut short must not pass for the whole.
                drop(from);
                std::future::pending().await
            }
        };
        let resizing = async {
            while let Some(size) = self.sizes.next().await {
                process.resize(size).await;
            }
        };
        let waiting = async {
            let _tell = has_ended.drop_guard_ref();
            process.wait().await
        };
        let output = futures::future::join3(
            waiting,
            pass_on(stdout, self.stdout.take(), &has_ended),
            pass_on(stderr, self.stderr.take(), &has_ended),
        );
        let until_lost = async {
            let steering = async { futures::join!(input, resizing, std::future::pending::<()>()) };
            tokio::select! {
                _ = steering => {}
                () = self.link.lost() => {}
            }
        };
        tokio::select! {
            biased;
            (outcome, ..) = output => Some(outcome),
            () = until_lost => None,
        }
    }

    /// Tells the client how its command ended, and waits for it to hang up.
    pub async fn finish(self, outcome: &Outcome) {
        let Self { link, stdin, stdin_back, stdout, stderr, status, sizes, reads_status } = self;
        let words = if reads_status { outcome.status() } else { outcome.text() };
        drop((stdin, stdin_back, stdout, stderr, sizes));
        if let Some(status) = status.filter(|_| !words.is_empty()) {
            status.announce(words.as_bytes());
        }
        link.close().await;
    }
}

/// Output that the client does not want is read all the same, so that the command can go on.
async fn pass_on(
    mut from: impl AsyncRead + Unpin,
    mut to: Option<Writer>,
    has_ended: &CancellationToken,
) {
    let mut buffer = vec![0; 32 << 10];
    loop {
        let count = tokio::select! {
            biased;
            count = from.read(&mut buffer) => count.unwrap_or(0),
            () = async { has_ended.cancelled().await; sleep(SILENCE).await } => 0,
        };
        if count == 0 {
            return;
        }
        if let Some(writer) = &mut to
            && writer.write_all(&buffer[..count]).await.is_err()
        {
            to = None;
        }
    }
}

/// JSON objects, one after another.
struct Sizes {
    reader: Option<Reader>,
    text: Vec<u8>,
}

impl Sizes {
    /// After anything that is not a size there are no more.
    async fn next(&mut self) -> Option<Size> {
        let size = self.read().await;
        if size.is_none() {
            self.reader = None;
        }
        size
    }

    async fn read(&mut self) -> Option<Size> {
        let reader = self.reader.as_mut()?;
        while self.text.last() != Some(&b'}') && self.text.len() < LONGEST_SIZE {
            self.text.push(reader.read_u8().await.ok()?);
        }
        serde_json::from_slice(&std::mem::take(&mut self.text)).ok()
    }
}
