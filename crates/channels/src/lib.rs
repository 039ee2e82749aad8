//! The wire protocols of exec, attach and port-forward. Internal to Bulkhead.
//!
//! Each of them runs several byte streams over one upgraded connection.
//!
//! - [`command`] is exec and attach, and [`forward`] is port-forward. Each has a serving side, which
//!   speaks every [`Protocol`], and a calling side, which speaks SPDY as kubelets and runtimes do.
//! - `upgrade` agrees on a protocol with a client, and [`dial`] with a server.
//! - `spdy` and `websocket` turn bytes into the same frames, and a `link` turns those into streams.
//!
//! No peer is trusted: every frame, header block and queue has a bound, and a stream that is not
//! read holds up its sender.

pub mod command;
mod dial;
pub mod forward;
mod link;
mod spdy;
mod upgrade;
mod websocket;

use std::io;

use tokio::io::{AsyncRead, AsyncWrite};

pub use dial::{DialError, dial};
pub use link::{Reader, Writer};
pub use upgrade::{Protocol, Service, Unsupported};

/// A connection of any kind.
pub trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

/// A connection whose kind no longer matters.
pub type Pipe = Box<dyn Io>;

/// How much of a peer's account of a failure is kept.
pub const LONGEST_MESSAGE: usize = 4 << 10;

/// A peer's words as one line, which is safe to show on a terminal.
pub fn one_line(text: &[u8]) -> String {
    let text = &text[..text.len().min(LONGEST_MESSAGE)];
    String::from_utf8_lossy(text).trim().replace(char::is_control, " ")
}

/// The peer has broken the protocol.
fn violation(what: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.into())
}
