//! The engine's side of a further command in a container.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};

use async_trait::async_trait;
use rustix::io::ioctl_fionbio;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::OnceCell;

use super::containers::not_running;
use crate::host::handover::{Call, Streams};
use crate::host::layout::container_file::EXEC;
use crate::shim::terminal;
use crate::{Error, Exec, ExecProcess, ExecSpec, Result, Step, TerminalSize};

pub(super) async fn start(container: &Path, spec: &ExecSpec) -> Result<Exec> {
    let call = async {
        let mut call = Call::open(container, EXEC).await?;
        let answer = call.start(spec).await?;
        io::Result::Ok((call, answer))
    };
    match call.await {
        Ok((call, Ok(streams))) => assemble(call, streams, spec).step("take the command's streams"),
        Ok((_, Err(reason))) => Err(Error::Exec(reason)),
        Err(error) if is_hang_up(&error) => Err(not_running(container)),
        Err(error) => Err(error).step("reach the container's shim"),
    }
}

pub(super) fn is_hang_up(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof};
    matches!(
        error.kind(),
        NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof
    )
}

fn assemble(call: Call, streams: Streams, spec: &ExecSpec) -> io::Result<Exec> {
    streams.iter().try_for_each(|stream| ioctl_fionbio(stream, true))?;
    let mut streams = streams.into_iter();
    let mut next = || streams.next().ok_or_else(|| io::Error::other("one is missing"));
    let input = next()?;
    let terminal = spec.terminal.map(|_| input.try_clone()).transpose()?;
    let output = |stream| Receiver::from_owned_fd_unchecked(stream).map(Output).map(Box::new);
    let (stdout, stderr): (_, Box<dyn AsyncRead + Send + Unpin>) = match terminal {
        Some(_) => (output(input.try_clone()?)?, Box::new(tokio::io::empty())),
        None => (output(next()?)?, output(next()?)?),
    };
    Ok(Exec {
        stdin: if spec.stdin {
            Some(Box::new(Sender::from_owned_fd_unchecked(input)?))
        } else {
            None
        },
        stdout,
        stderr,
        process: Box::new(Process { call, terminal, code: OnceCell::new() }),
    })
}

struct Process {
    call: Call,
    terminal: Option<OwnedFd>,
    code: OnceCell<i32>,
}

#[async_trait]
impl ExecProcess for Process {
    async fn wait(&self) -> Result<i32> {
        let code = self.code.get_or_try_init(|| self.call.exit_code()).await;
        code.copied().map_err(|_| Error::Exec("the command was lost with its container".to_owned()))
    }

    async fn resize(&self, size: TerminalSize) -> Result<()> {
        let resized = self.terminal.as_ref().map_or(Ok(()), |own| terminal::resize(own, size));
        resized.step("resize the terminal")
    }
}

/// A pipe or a terminal. The latter reports its end as an error.
struct Output(Receiver);

impl AsyncRead for Output {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer).map(|read| match read {
            Err(error) if error.raw_os_error() == Some(libc::EIO) => Ok(()),
            read => read,
        })
    }
}
