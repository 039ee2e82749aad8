//! A sign of life on standard error, for runs that take a while.

use std::fmt::Arguments;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use crate::terminal;

const CLEAR_LINE: &str = "\r\x1b[K";

/// A terminal gets one line that changes and goes in the end. A log gets a line now and then.
pub(super) struct Progress {
    is_terminal: bool,
    last: Instant,
    is_shown: bool,
}

impl Progress {
    pub(super) fn new() -> Self {
        Self { is_terminal: io::stderr().is_terminal(), last: Instant::now(), is_shown: false }
    }

    /// `text` holds no name from a cluster or a file.
    pub(super) fn show(&mut self, text: Arguments) {
        if self.last.elapsed() < Duration::from_millis(if self.is_terminal { 200 } else { 2000 }) {
            return;
        }
        (self.last, self.is_shown) = (Instant::now(), true);
        if self.is_terminal {
            let _ = io::stderr().write_all(format!("{CLEAR_LINE}{text}").as_bytes());
        } else {
            terminal::log(text);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_terminal && self.is_shown {
            let _ = io::stderr().write_all(CLEAR_LINE.as_bytes());
        }
    }
}
