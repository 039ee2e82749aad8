//! Logs, on standard error.

pub(crate) mod json;

use std::io;
use std::sync::OnceLock;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::terminal;

const OWN_CRATES: [&str; 13] = [
    "apiserver",
    "authority",
    "bulkhead",
    "channels",
    "controllers",
    "gate",
    "guard",
    "messages",
    "node",
    "objects",
    "policy",
    "runtime",
    "store",
];

/// Like standard error itself, it is the whole process's.
static FORMAT: OnceLock<Format> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

impl Format {
    pub(crate) fn choose(self) {
        if FORMAT.set(self).is_ok() && self == Self::Json {
            std::panic::set_hook(Box::new(|panic| terminal::error(panic)));
        }
    }

    pub(crate) fn chosen() -> Self {
        FORMAT.get().copied().unwrap_or(Self::Text)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Json => "json",
        }
    }
}

/// Repeats a line that the agent, or whatever it ran, has written on its standard error.
pub(crate) fn pass_on(line: &str) {
    if Format::chosen() == Format::Json && json::is_entry(line) {
        terminal::log_json(line);
    } else {
        terminal::log(line);
    }
}

/// Shows Bulkhead's own events up to `level`.
///
/// Libraries are heard only for errors: their other events can quote requests, and so Secrets.
pub(crate) fn start(level: LevelFilter) {
    let targets = Targets::new()
        .with_targets(OWN_CRATES.map(|name| (name, level)))
        // It logs each failed request, which its caller reports with the reason.
        .with_target("kube_client::client::builder", LevelFilter::OFF)
        .with_default(level.min(LevelFilter::ERROR));
    let events = tracing_subscriber::registry().with(targets);
    match Format::chosen() {
        Format::Text => events.with(tracing_subscriber::fmt::layer().with_writer(|| Lines)).init(),
        Format::Json => events.with(json::Entries(terminal::log_json)).init(),
    }
}

/// The formatter writes each event whole, so each write is one line.
struct Lines;

impl io::Write for Lines {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        terminal::log(String::from_utf8_lossy(event));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_crate_of_ours_is_heard() {
        let folders = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")).unwrap();
        let mut crates: Vec<_> = folders.map(|folder| folder.unwrap().file_name()).collect();
        crates.sort();
        assert_eq!(crates, super::OWN_CRATES);
    }
}
