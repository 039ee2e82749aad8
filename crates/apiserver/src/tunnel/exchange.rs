//! The asking side of HTTP/2, with bodies that flow both ways.
//!
//! It is built on `h2` itself: hyper cannot call off a request whose body is waiting for room, and
//! that is how a command that ignores its input is hung up on.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use channels::{Io, Pipe};
use futures::{TryStreamExt, stream};
use h2::client::{Builder, SendRequest};
use h2::{Ping, RecvStream, SendStream};
use http::{Method, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::io::AsyncWrite;
use tokio::time::{sleep, timeout};
use tokio_util::io::StreamReader;
use tower::BoxError;

use crate::reply::Body;

/// How often the other side is asked whether it is still there, and how long it may take to say so.
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(20);

/// What an answer that is not being read may cost.
const STREAM_WINDOW: u32 = 256 << 10;
/// The largest that there is, so that such answers hold up no others.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;
const HEADER_BYTES: u32 = 16 << 10;

pub(super) type Asker = SendRequest<Bytes>;

/// The connection lasts while the future is polled, and until nothing uses it.
pub(super) async fn connect<T: Io>(
    io: T,
) -> Result<(Asker, impl Future<Output = Result<(), BoxError>> + use<T>), BoxError> {
    let (asker, connection) = Builder::new()
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_send_buffer_size(STREAM_WINDOW as usize)
        .max_header_list_size(HEADER_BYTES)
        .enable_push(false)
        .handshake(io)
        .await?;
    let mut connection = Box::new(connection);
    let mut pings = connection.ping_pong().expect("a new connection still has it");
    let silence = async move {
        loop {
            sleep(PING_INTERVAL).await;
            timeout(PING_TIMEOUT, pings.ping(Ping::opaque())).await??;
        }
    };
    Ok((asker, async move {
        tokio::select! {
            outcome = connection => Ok(outcome?),
            outcome = silence => outcome,
        }
    }))
}

/// Only a GET has no body. The request is called off once its answer and its input are dropped.
pub(super) async fn ask(
    asker: Asker,
    method: &Method,
    url: &str,
) -> Result<(Response<Body>, Input), BoxError> {
    let request = Request::builder().method(method).uri(url).body(())?;
    let (answer, input) = asker.ready().await?.send_request(request, method == Method::GET)?;
    Ok((answer.await?.map(body), Input(input)))
}

fn body(source: RecvStream) -> Body {
    let chunks = stream::try_unfold(source, |mut source| async {
        let Some(chunk) = source.data().await.transpose()? else { return Ok(None) };
        source.flow_control().release_capacity(chunk.len())?;
        Ok::<_, h2::Error>(Some((Frame::data(chunk), source)))
    });
    StreamBody::new(chunks.map_err(io::Error::other)).boxed_unsync()
}

/// The body of a request.
pub(crate) struct Input(SendStream<Bytes>);

impl Input {
    /// The connection that this makes with the body of the answer.
    pub(crate) fn joined_to(self, answer: Body) -> Pipe {
        Box::new(tokio::io::join(StreamReader::new(answer.into_data_stream()), self))
    }
}

impl AsyncWrite for Input {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.reserve_capacity(data.len());
        while self.0.capacity() == 0 && !data.is_empty() {
            let room = ready!(self.0.poll_capacity(context)).ok_or(io::ErrorKind::BrokenPipe)?;
            room.map_err(io::Error::other)?;
        }
        let data = &data[..data.len().min(self.0.capacity())];
        let sent = self.0.send_data(Bytes::copy_from_slice(data), false);
        Poll::Ready(sent.map(|()| data.len()).map_err(io::Error::other))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.0.send_data(Bytes::new(), true).map_err(io::Error::other))
    }
}
