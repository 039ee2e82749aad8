//! The sockets on which a shim hands streams to the engine. Older shims outlive an upgrade, so what
//! is said on them may only grow.
//!
//! To run one more command, the engine sends an [`ExecSpec`] as a line of JSON. The answer is `f` and
//! a reason, or `s` with the command's streams and, when that has ended, its exit code as one byte.
//! Hanging up kills the command.
//!
//! To attach, it only connects. The answer is `f` and a reason, or a [`Console`] as one byte, with
//! two pipes for output and errors and then the input or the terminal, if there is one. The engine
//! sends `i` if it takes the input. Hanging up detaches.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use rustix::cmsg_space;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, recvmsg, sendmsg, shutdown,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};

use super::root::path_of;
use crate::{Console, ExecSpec};

const STARTED: u8 = b's';
const FAILED: u8 = b'f';
pub(crate) const TAKES_INPUT: u8 = b'i';

/// The bits of a [`Console`].
const STDIN: u8 = 1;
const STDIN_ONCE: u8 = 2;
const TERMINAL: u8 = 4;

/// A terminal, or the pipes of standard input, output and error.
pub(crate) type Streams = Vec<OwnedFd>;

/// Does not block.
pub(crate) fn listen(container: &Path, name: &str) -> io::Result<UnixListener> {
    // The path of a socket may have only 107 bytes.
    let folder = File::open(container)?;
    let listener = UnixListener::bind(path_of(&folder).join(name))?;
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
        send(&self.0, STARTED, &streams)
    }

    pub(crate) fn attached(&self, console: Console, streams: Streams) -> io::Result<()> {
        let bit = |is_set, bit| if is_set { bit } else { 0 };
        let input = bit(console.stdin, STDIN) | bit(console.stdin_once, STDIN_ONCE);
        send(&self.0, input | bit(console.terminal, TERMINAL), &streams)
    }

    pub(crate) fn ended(&self, code: i32) -> io::Result<()> {
        (&self.0).write_all(&[code as u8])
    }
}

/// The engine's end.
pub(crate) struct Call(tokio::net::UnixStream);

impl Call {
    pub(crate) async fn open(container: &Path, name: &str) -> io::Result<Self> {
        let folder = File::open(container)?;
        tokio::net::UnixStream::connect(path_of(&folder).join(name)).await.map(Self)
    }

    /// The command's streams, or why it cannot run.
    pub(crate) async fn start(&mut self, spec: &ExecSpec) -> io::Result<Result<Streams, String>> {
        self.0.write_all(&[serde_json::to_vec(spec)?, vec![b'\n']].concat()).await?;
        if let (STARTED, streams) = self.byte().await? {
            return Ok(Ok(streams));
        }
        self.reason().await.map(Err)
    }

    /// The container's streams, or why there are none to be had.
    pub(crate) async fn attach(&mut self) -> io::Result<Result<(Console, Streams), String>> {
        let (bits, streams) = self.byte().await?;
        if bits == FAILED {
            return self.reason().await.map(Err);
        }
        let [stdin, stdin_once, terminal] = [STDIN, STDIN_ONCE, TERMINAL].map(|it| bits & it != 0);
        Ok(Ok((Console { stdin, stdin_once, terminal }, streams)))
    }

    pub(crate) async fn take_input(&mut self) -> io::Result<()> {
        self.0.write_all(&[TAKES_INPUT]).await
    }

    pub(crate) fn hang_up(&self) {
        let _ = shutdown(&self.0, Shutdown::Write);
    }

    async fn reason(&mut self) -> io::Result<String> {
        let mut reason = String::new();
        self.0.read_to_string(&mut reason).await.map(|_| reason)
    }

    pub(crate) async fn exit_code(&self) -> io::Result<i32> {
        Ok(self.byte().await?.0.into())
    }

    async fn byte(&self) -> io::Result<(u8, Streams)> {
        self.0.async_io(Interest::READABLE, || receive(&self.0)).await
    }
}

/// Sends one byte, and up to three streams with it.
pub(crate) fn send(socket: impl AsFd, byte: u8, streams: &[OwnedFd]) -> io::Result<()> {
    let streams: Vec<_> = streams.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(3))];
    let mut extras = SendAncillaryBuffer::new(&mut space);
    extras.push(SendAncillaryMessage::ScmRights(&streams));
    sendmsg(socket, &[IoSlice::new(&[byte])], &mut extras, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Does not block.
pub(crate) fn receive(socket: impl AsFd) -> io::Result<(u8, Streams)> {
    let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); cmsg_space!(ScmRights(3))]);
    let mut extras = RecvAncillaryBuffer::new(&mut space);
    let (into, flags) = (&mut [IoSliceMut::new(&mut byte)], RecvFlags::CMSG_CLOEXEC);
    if recvmsg(socket, into, &mut extras, flags | RecvFlags::DONTWAIT)?.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let streams = match extras.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(streams)) => streams.collect(),
        _ => Vec::new(),
    };
    Ok((byte[0], streams))
}
