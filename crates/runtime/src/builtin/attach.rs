//! The engine's side of attaching to a container.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use async_trait::async_trait;
use rustix::io::ioctl_fionbio;
use tokio::io::AsyncWrite;
use tokio::net::unix::pipe::{Receiver, Sender};

use super::containers::not_running;
use super::exec::is_hang_up;
use crate::host::handover::{Call, Streams};
use crate::host::layout::container_file::ATTACH;
use crate::shim::terminal;
use crate::{AttachSpec, Console, Error, Exec, ExecProcess, Result, Step, TerminalSize};

pub(super) async fn start(container: &Path, spec: AttachSpec) -> Result<Exec> {
    let attach = async {
        let mut call = Call::open(container, ATTACH).await?;
        match call.attach().await? {
            Ok((console, streams)) => assemble(call, console, streams, spec).await.map(Ok),
            Err(reason) => Ok(Err(Error::Exec(reason))),
        }
    };
    match attach.await {
        Ok(attached) => attached,
        Err(error) if is_hang_up(&error) => Err(not_running(container)),
        Err(error) => Err(error).step("reach the container's shim"),
    }
}

async fn assemble(
    mut call: Call,
    console: Console,
    streams: Streams,
    spec: AttachSpec,
) -> io::Result<Exec> {
    streams.iter().try_for_each(|stream| ioctl_fionbio(stream, true))?;
    let mut streams = streams.into_iter();
    let mut output = || {
        let pipe = streams.next().ok_or_else(|| io::Error::other("a stream is missing"))?;
        Receiver::from_owned_fd_unchecked(pipe).map(Box::new)
    };
    let (stdout, stderr) = (output()?, output()?);
    let input = streams.next();
    let terminal =
        input.as_ref().filter(|_| console.terminal).map(OwnedFd::try_clone).transpose()?;
    let input = input.filter(|_| spec.stdin && console.stdin);
    let input = input.map(Sender::from_owned_fd_unchecked).transpose()?;
    if input.is_some() {
        // A container that has ended meanwhile still has its last output in the pipes.
        let _ = call.take_input().await;
    }
    let call = Arc::new(call);
    let detaches = if console.stdin_once { Weak::new() } else { Arc::downgrade(&call) };
    let stdin = input.map(|pipe| Box::new(Input { pipe, detaches }) as _);
    Ok(Exec { stdin, stdout, stderr, process: Box::new(Attachment { call, terminal }) })
}

struct Attachment {
    call: Arc<Call>,
    terminal: Option<OwnedFd>,
}

#[async_trait]
impl ExecProcess for Attachment {
    async fn wait(&self) -> Result<i32> {
        // The shim says nothing more, and hangs up.
        while self.call.exit_code().await.is_ok() {}
        Ok(0)
    }

    async fn resize(&self, size: TerminalSize) -> Result<()> {
        let resized = self.terminal.as_ref().map_or(Ok(()), |own| terminal::resize(own, size));
        resized.step("resize the terminal")
    }
}

/// Where the end of a caller's input is not the end of the container's, it ends the attachment.
struct Input {
    pipe: Sender,
    detaches: Weak<Call>,
}

impl Drop for Input {
    fn drop(&mut self) {
        if let Some(call) = self.detaches.upgrade() {
            call.hang_up();
        }
    }
}

impl AsyncWrite for Input {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.pipe).poll_write(context, data)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
