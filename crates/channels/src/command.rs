//! Exec and attach: a command's three streams, the size of its terminal, and how it ended.

mod calling;
mod outcome;
mod serving;

use serde::{Deserialize, Serialize};

pub use calling::{Control, Remote, connect};
pub use outcome::Outcome;
pub use serving::{Client, Process, accept};

/// Which streams a client has asked for. A terminal's output all comes as `stdout`, so `stderr`
/// does not count beside `tty`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Streams {
    pub stdin: bool,
    pub stdout: bool,
    pub stderr: bool,
    pub tty: bool,
}

/// A terminal's size, in characters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Size {
    #[serde(rename = "Width", alias = "width")]
    pub columns: u16,
    #[serde(rename = "Height", alias = "height")]
    pub rows: u16,
}

/// The streams' names on SPDY, in the order of their numbers on a WebSocket.
const NAMES: [&str; 5] = ["stdin", "stdout", "stderr", "error", "resize"];

/// The header in which a SPDY stream has its name.
pub(crate) const STREAM_TYPE: &str = "streamtype";

impl Streams {
    /// In the order of [`NAMES`].
    fn wanted(self) -> [bool; 5] {
        [self.stdin, self.stdout, self.stderr && !self.tty, true, self.tty]
    }
}
