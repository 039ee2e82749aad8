//! The two uses of a WebSocket: numbered channels, and a plain carrier of bytes.

use std::future::ready;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use futures::{Sink, SinkExt, Stream, StreamExt, TryStreamExt, stream};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

use crate::link::{Frame, Id, Wire};
use crate::{Io, violation};

/// Some client libraries send all of a command's input as one message.
const LONGEST_MESSAGE: usize = 3 << 20;

/// From version 5 on, a message on this channel names one that has ended.
const CLOSING: u8 = 255;

/// A variant of the channel protocol. Each message starts with its channel's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    pub(crate) version: u8,
    /// The number is a digit, and the rest is in base64.
    pub(crate) base64: bool,
}

impl Dialect {
    fn decode(self, message: Bytes) -> io::Result<Option<Frame>> {
        Ok(Some(match *message {
            [] => return Ok(None),
            [digit, ref text @ ..] if self.base64 => {
                let data = BASE64_STANDARD.decode(text).map_err(|_| violation("bad base64"))?;
                Frame::Data(digit.wrapping_sub(b'0').into(), data.into())
            }
            [CLOSING, channel] if self.version >= 5 => Frame::End(channel.into()),
            [channel, ..] => Frame::Data(channel.into(), message.slice(1..)),
        }))
    }

    fn encode(self, frame: Frame) -> Option<Message> {
        match frame {
            Frame::Data(id, data) if self.base64 => {
                let digit = char::from_u32(Id::from(b'0') + id)?;
                Some(Message::text(format!("{digit}{}", BASE64_STANDARD.encode(data))))
            }
            Frame::Data(id, data) => Some(Message::binary([&[id as u8], &*data].concat())),
            // It needs no answer, and stands in for those that are overdue while a queue is full.
            Frame::Ping(_) => Some(Message::Pong(Bytes::new())),
            // Clients learn of a channel's end only from the connection's.
            _ => None,
        }
    }
}

pub(crate) async fn wire(io: impl Io, dialect: Dialect) -> Wire {
    let (sink, messages) = serve(io).await;
    let encode = move |frame| stream::iter(dialect.encode(frame).map(Ok));
    Wire {
        inbound: messages.try_filter_map(move |message| ready(dialect.decode(message))).boxed(),
        outbound: Box::pin(sink.with_flat_map(encode)),
    }
}

/// The messages' contents, end to end.
pub(crate) async fn bytes(io: impl Io) -> impl Io {
    let (sink, messages) = serve(io).await;
    let sink = sink.with(|data: Bytes| ready(io::Result::Ok(Message::Binary(data))));
    tokio::io::join(StreamReader::new(messages), SinkWriter::new(CopyToBytes::new(sink)))
}

async fn serve(
    io: impl Io,
) -> (
    impl Sink<Message, Error = io::Error> + Send + Unpin + 'static,
    impl Stream<Item = io::Result<Bytes>> + Send + Unpin + 'static,
) {
    let config = WebSocketConfig::default()
        .read_buffer_size(32 << 10)
        .write_buffer_size(0)
        .max_write_buffer_size(LONGEST_MESSAGE)
        .max_message_size(Some(LONGEST_MESSAGE))
        .max_frame_size(Some(LONGEST_MESSAGE));
    let socket = WebSocketStream::from_raw_socket(io, Role::Server, Some(config)).await;
    let (sink, messages) = socket.split();
    let contents = messages.map_err(io::Error::other).try_filter_map(|message| {
        ready(Ok((message.is_binary() || message.is_text()).then(|| message.into_data())))
    });
    (Farewell { sink: sink.sink_map_err(io::Error::other), is_said: false }, contents)
}

/// Closes with the code for a normal end. Without one, kubectl reports a failure.
struct Farewell<S> {
    sink: S,
    is_said: bool,
}

impl<S: Sink<Message> + Unpin> Sink<Message> for Farewell<S> {
    type Error = S::Error;

    fn poll_ready(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), S::Error>> {
        self.sink.poll_ready_unpin(context)
    }

    fn start_send(mut self: Pin<&mut Self>, message: Message) -> Result<(), S::Error> {
        self.sink.start_send_unpin(message)
    }

    fn poll_flush(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), S::Error>> {
        self.sink.poll_flush_unpin(context)
    }

    fn poll_close(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), S::Error>> {
        if !self.is_said {
            std::task::ready!(self.sink.poll_ready_unpin(context))?;
            let normal = CloseFrame { code: CloseCode::Normal, reason: "".into() };
            self.sink.start_send_unpin(Message::Close(Some(normal)))?;
            self.is_said = true;
        }
        self.sink.poll_flush_unpin(context)
    }
}
