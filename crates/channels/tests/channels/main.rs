//! The protocols over pipes in memory. Real kubectl tries them in the binary's tests.

#![cfg(test)]

mod commands;
mod ports;
mod spdy;
mod upgrades;

use channels::{Protocol, Service};
use http::{HeaderMap, HeaderName};
use tokio::io::DuplexStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::Role;

fn pipe() -> (DuplexStream, DuplexStream) {
    tokio::io::duplex(4096)
}

/// Lines of `NAME: VALUE`.
fn headers(text: &str) -> HeaderMap {
    let lines = text.lines().filter_map(|line| line.split_once(':'));
    let header = |(name, value): (&str, &str)| {
        (name.trim().parse::<HeaderName>().unwrap(), value.trim().parse().unwrap())
    };
    lines.map(header).collect()
}

const WEBSOCKET: &str = "
    connection: keep-alive, Upgrade
    upgrade: WebSocket
    sec-websocket-version: 13
    sec-websocket-key: dGhlIHNhbXBsZSBub25jZQ==";

/// A client that has offered `name`, the server's end, and what they have agreed on.
async fn websocket(
    service: Service,
    name: &str,
) -> (WebSocketStream<DuplexStream>, DuplexStream, Protocol) {
    let asked = headers(&format!("{WEBSOCKET}\nsec-websocket-protocol: {name}"));
    let ((near, far), (protocol, _)) = (pipe(), Protocol::agree(service, &asked).unwrap());
    (WebSocketStream::from_raw_socket(near, Role::Client, None).await, far, protocol)
}
