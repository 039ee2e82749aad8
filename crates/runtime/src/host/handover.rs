//! The socket on which the engine asks a shim to run one more command in its container.
//!
//! The engine sends an [`ExecSpec`] as a line of JSON. The answer is `f` and a reason, or `s` with
//! the command's streams and, when that has ended, its exit code as one byte. Hanging up kills the
//! command. Older shims outlive an upgrade, so this may only grow.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use rustix::cmsg_space;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};

use super::layout::container_file::EXEC;
use super::root::path_of;
use crate::ExecSpec;

const STARTED: u8 = b's';
const FAILED: u8 = b'f';

/// A terminal, or the pipes of standard input, output and error.
pub(crate) type Streams = Vec<OwnedFd>;

/// Does not block.
pub(crate) fn listen(container: &Path) -> io::Result<UnixListener> {
    // The path of a socket may have only 107 bytes.
    let folder = File::open(container)?;
    let listener = UnixListener::bind(path_of(&folder).join(EXEC))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// The shim's end.
pub(crate) struct Caller(pub(crate) UnixStream);

impl Caller {
    pub(crate) fn request(&self) -> io::Result<ExecSpec> {
        let mut line = String::new();
        BufReader::new(&self.0).read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    pub(crate) fn failed(&self, reason: &str) -> io::Result<()> {
        (&self.0).write_all(&[&[FAILED], reason.as_bytes()].concat())
    }

    pub(crate) fn started(&self, streams: Streams) -> io::Result<()> {
        let streams: Vec<_> = streams.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(3))];
        let mut extras = SendAncillaryBuffer::new(&mut space);
        extras.push(SendAncillaryMessage::ScmRights(&streams));
        sendmsg(&self.0, &[IoSlice::new(&[STARTED])], &mut extras, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    pub(crate) fn ended(&self, code: i32) -> io::Result<()> {
        (&self.0).write_all(&[code as u8])
    }
}

/// The engine's end.
pub(crate) struct Call(tokio::net::UnixStream);

impl Call {
    pub(crate) async fn open(container: &Path) -> io::Result<Self> {
        let folder = File::open(container)?;
        tokio::net::UnixStream::connect(path_of(&folder).join(EXEC)).await.map(Self)
    }

    /// The command's streams, or why it cannot run.
    pub(crate) async fn start(&mut self, spec: &ExecSpec) -> io::Result<Result<Streams, String>> {
        self.0.write_all(&[serde_json::to_vec(spec)?, vec![b'\n']].concat()).await?;
        if let (STARTED, streams) = self.byte().await? {
            return Ok(Ok(streams));
        }
        let mut reason = String::new();
        self.0.read_to_string(&mut reason).await?;
        Ok(Err(reason))
    }

    pub(crate) async fn exit_code(&self) -> io::Result<i32> {
        Ok(self.byte().await?.0.into())
    }

    async fn byte(&self) -> io::Result<(u8, Streams)> {
        let receive = || {
            let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); cmsg_space!(ScmRights(3))]);
            let mut extras = RecvAncillaryBuffer::new(&mut space);
            let into = &mut [IoSliceMut::new(&mut byte)];
            if recvmsg(&self.0, into, &mut extras, RecvFlags::CMSG_CLOEXEC)?.bytes == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let streams = match extras.drain().next() {
                Some(RecvAncillaryMessage::ScmRights(streams)) => streams.collect(),
                _ => Vec::new(),
            };
            Ok((byte[0], streams))
        };
        self.0.async_io(Interest::READABLE, receive).await
    }
}
