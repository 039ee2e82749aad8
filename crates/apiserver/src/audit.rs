//! The audit log, in the `audit.k8s.io/v1` format.
//!
//! Each request carries a [`Trail`], which gathers what happens to it and decides whether that is
//! worth an [`event`]. The caller's [`share`] sends the event to the main log or to the overflow,
//! so that a flood displaces only floods. A request never waits for the disk: it leaves its event
//! in the [`queue`], from which the [`writer`]'s thread takes it to the [`files`].

mod event;
mod files;
mod queue;
mod redact;
mod share;
mod trail;
mod writer;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::Value;

use self::queue::{Lane, Queue};
use self::share::{Placement, Shares};
pub(crate) use self::trail::Trail;
use self::writer::Writer;
use crate::metrics::Metrics;

/// Where the audit log is kept, and how much of it.
#[derive(Clone, Debug)]
pub struct AuditConfig {
    pub folder: PathBuf,
    /// The size at which a file is rotated.
    pub file_bytes: u64,
    /// How many rotated files of the main log are kept.
    pub old_files: usize,
    /// Whether every request is logged, rather than only those that bear on containment.
    pub everything: bool,
}

/// Why a request is logged. A caller has a share of the log for each, so that it cannot bury its
/// reads of Secrets under its own denials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Cause {
    SecretRead,
    /// A backup, or a rotation of the keys.
    Operation,
    /// An exec, an attach or a port-forward.
    Stream,
    Denial,
    Finding,
    Routine,
}

/// An open audit log.
pub(crate) struct Log {
    everything: bool,
    shares: Mutex<Shares>,
    queue: Arc<Queue>,
    writer: Mutex<Option<JoinHandle<()>>>,
}

impl Log {
    pub(crate) fn open(config: &AuditConfig, metrics: &Metrics) -> io::Result<Self> {
        let queue = Arc::new(Queue::default());
        let writer = Writer::open(config, Arc::clone(&queue), metrics.audit.clone())?;
        let writer = thread::Builder::new().name("audit".to_owned()).spawn(|| writer.run())?;
        Ok(Self {
            everything: config.everything,
            shares: Mutex::new(Shares::of_file(config.file_bytes)),
            queue,
            writer: Mutex::new(Some(writer)),
        })
    }

    /// Waits until all that has been recorded is on the disk.
    pub(crate) async fn close(&self) {
        self.queue.close();
        let Some(writer) = self.writer.lock().take() else { return };
        let _ = tokio::task::spawn_blocking(|| writer.join()).await;
    }

    fn record(&self, caller: &str, cause: Cause, event: Value) {
        let line = redact::line(event);
        let placement = self.shares.lock().place(caller, cause, line.len(), Instant::now());
        if placement == Placement::OverflowWithNotice {
            let notice = format!(
                "{caller:?} has used up its share of the audit log; its entries go to {} while \
                 it keeps this up",
                Lane::Overflow.file_name()
            );
            tracing::warn!("{}", redact::text(&notice));
            self.queue.push(Lane::Main, redact::line(event::notice(&notice)));
        }
        let lane = if placement == Placement::Main { Lane::Main } else { Lane::Overflow };
        self.queue.push(lane, line);
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.queue.close();
    }
}
