//! What a server sends back: a whole reply, or a stream of events.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;
use tokio::time::error::Elapsed;

use super::Client;
use crate::wait::PATIENCE;

/// A whole reply.
#[derive(Clone, Debug)]
pub struct Reply {
    /// Its status code.
    pub status: u16,
    /// The version of HTTP that carried it.
    pub version: Version,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Bytes,
}

impl Reply {
    /// The body as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body as JSON, whatever the status.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_slice(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("the reply is not JSON ({error}): {self:?}"),
        }
    }

    /// The body as JSON. Fails the test unless the status is a success.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "got {}: {}", self.status, self.text());
        self.json()
    }
}

/// An open watch. As an iterator it gives each event, and fails the test if none comes.
pub struct Watch {
    body: Incoming,
    unread: Vec<u8>,
    client: Client,
}

impl Watch {
    pub(super) fn new(client: Client, body: Incoming) -> Self {
        Self { body, unread: Vec::new(), client }
    }

    /// The next event, or `None` if the server has ended the watch, unless `limit` passes first.
    pub fn next_within(&mut self, limit: Duration) -> Result<Option<Value>, Elapsed> {
        let Self { body, unread, client } = self;
        let event = async {
            loop {
                if let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                    let line: Vec<u8> = unread.drain(..=end).collect();
                    return Some(serde_json::from_slice(&line).expect("each line is an event"));
                }
                unread.extend(body.frame().await?.ok()?.into_data().unwrap_or_default());
            }
        };
        client.runtime.block_on(async { tokio::time::timeout(limit, event).await })
    }
}

impl Iterator for Watch {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        self.next_within(PATIENCE).expect("the watch sends an event or ends")
    }
}
