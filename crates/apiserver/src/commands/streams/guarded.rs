//! A connection to a node that carries nothing once its permit is gone.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use channels::Io;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::storage::Guard;

/// The guard's alarm ends a stream a moment after a revocation. This covers that moment.
pub(super) struct Guarded<T> {
    io: T,
    guard: Arc<Guard>,
}

impl<T> Guarded<T> {
    pub(super) fn new(io: T, guard: &Arc<Guard>) -> Self {
        Self { io, guard: Arc::clone(guard) }
    }

    fn confirm(&self) -> io::Result<()> {
        self.guard.confirm().map_err(io::Error::other)
    }
}

impl<T: Io> AsyncRead for Guarded<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.io).poll_read(context, buffer))?;
        Poll::Ready(self.confirm().inspect_err(|_| buffer.set_filled(before)))
    }
}

impl<T: Io> AsyncWrite for Guarded<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.confirm()?;
        Pin::new(&mut self.io).poll_write(context, data)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}
