//! The side that asks for a port.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{DATA, ERROR, PORT, REQUEST_ID};
use crate::command::STREAM_TYPE;
use crate::link::{Link, Reader, Role, Stream, Writer};
use crate::{Io, one_line, spdy};

/// A connection to a pod's port. If that could not be made, reading fails with
/// [`ConnectionRefused`](io::ErrorKind::ConnectionRefused) and the reason. Dropping it hangs up at once.
pub struct Forwarded {
    reader: Reader,
    writer: Writer,
    errors: Reader,
    _link: Link,
}

/// Asks for one port on a connection that has been upgraded to SPDY. With no second port beside it,
/// a slow reader holds up nobody else.
pub async fn connect(io: impl Io, port: u16) -> io::Result<Forwarded> {
    let (mut link, port) = (Link::new(spdy::wire(io), Role::Client), port.to_string());
    let open = |nth, kind| link.open(nth, &[(STREAM_TYPE, kind), (PORT, &port), (REQUEST_ID, "0")]);
    let (errors, data) = (open(0, ERROR), open(1, DATA));
    link.start();
    let (errors, Stream { reader, writer, .. }) = futures::try_join!(errors, data)?;
    Ok(Forwarded { reader, writer, errors: errors.reader, _link: link })
}

/// Asks for no port, and waits until the other side hangs up.
pub async fn until_closed(io: impl Io) {
    let mut link = Link::new(spdy::wire(io), Role::Client);
    link.start();
    link.lost().await;
}

impl AsyncRead for Forwarded {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let read = ready!(Pin::new(&mut self.reader).poll_read(context, buffer));
        // The reason is sent before the end of the data.
        if buffer.remaining() == room
            && let Some(reason) = self.errors.take_arrived()
        {
            let refused = io::Error::new(io::ErrorKind::ConnectionRefused, one_line(&reason));
            return Poll::Ready(Err(refused));
        }
        Poll::Ready(read)
    }
}

impl AsyncWrite for Forwarded {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.writer).poll_write(context, data)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(context)
    }
}
