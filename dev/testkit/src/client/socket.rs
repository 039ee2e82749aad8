//! A WebSocket that speaks Kubernetes' numbered channels, as client libraries do.

use futures::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::request::patiently;
use super::{Client, Protocol, Reply};

/// Yields each message's channel and contents, until the connection ends.
pub struct Socket {
    client: Client,
    stream: WebSocketStream<TokioIo<Upgraded>>,
}

impl Client {
    /// Opens a WebSocket that offers `protocol`. An answer other than 101 is the error.
    #[track_caller]
    pub fn socket(&self, path: &str, protocol: &str) -> Result<Socket, Box<Reply>> {
        let client = self.with_protocol(Protocol::Http1);
        let request = (client.request("GET", path))
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==")
            .header("sec-websocket-protocol", protocol);
        let io = TokioIo::new(request.upgrade("websocket")?);
        let stream =
            self.runtime.block_on(WebSocketStream::from_raw_socket(io, Role::Client, None));
        Ok(Socket { client, stream })
    }
}

impl Socket {
    /// Says whether the message could be sent.
    pub fn send(&mut self, channel: u8, contents: impl AsRef<[u8]>) -> bool {
        let message = Message::binary([&[channel], contents.as_ref()].concat());
        patiently(&self.client, async { Ok(self.stream.send(message).await?) }).is_ok()
    }

    /// Waits for the next message on `channel` that is not empty.
    #[track_caller]
    pub fn text(&mut self, channel: u8) -> String {
        let found = self.find(|(on, contents)| *on == channel && !contents.is_empty());
        String::from_utf8_lossy(&found.expect("a message comes before the end").1).into_owned()
    }

    /// All that comes until the end, by channel.
    pub fn rest<const CHANNELS: usize>(self) -> [String; CHANNELS] {
        let mut texts = [const { String::new() }; CHANNELS];
        for (channel, contents) in self {
            texts[usize::from(channel)] += &String::from_utf8_lossy(&contents);
        }
        texts
    }
}

impl Iterator for Socket {
    type Item = (u8, Vec<u8>);

    fn next(&mut self) -> Option<Self::Item> {
        let next = async {
            while let Some(Ok(message)) = self.stream.next().await {
                if let Message::Binary(bytes) = message {
                    return Ok(bytes
                        .split_first()
                        .map(|(channel, rest)| (*channel, rest.to_vec())));
                }
            }
            Ok(None)
        };
        patiently(&self.client, next).expect("a message comes, or the end")
    }
}
