//! Logs, on standard error.

use std::io;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::terminal;

const OWN_CRATES: [&str; 9] = [
    "apiserver",
    "authority",
    "bulkhead",
    "controllers",
    "gate",
    "guard",
    "node",
    "runtime",
    "store",
];

/// Shows Bulkhead's own events up to `level`.
///
/// Libraries are heard only for errors: their other events can quote requests, and so Secrets.
pub(crate) fn start(level: LevelFilter) {
    let targets = Targets::new()
        .with_targets(OWN_CRATES.map(|name| (name, level)))
        // It logs each failed request, which its caller reports with the reason.
        .with_target("kube_client::client::builder", LevelFilter::OFF)
        .with_default(level.min(LevelFilter::ERROR));
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Lines);
    tracing_subscriber::registry().with(lines).with(targets).init();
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
