//! The thread that writes the log, and owns up to what it could not write.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::files::Files;
use super::queue::{Batch, Lane, Queue};
use super::{AuditConfig, event, redact};
use crate::metrics::AuditCounters;

const OLD_OVERFLOW_FILES: usize = 1;

/// The pause after a batch. Without it, each entry of a burst would wake this thread.
const GATHERING: Duration = Duration::from_millis(2);
/// How often a lasting loss is reported on the server's own log.
const COMPLAINT_INTERVAL: Duration = Duration::from_mins(1);

pub(super) struct Writer {
    queue: Arc<Queue>,
    counters: AuditCounters,
    /// In the order of [`Lane`].
    outputs: [Output; 2],
}

struct Output {
    files: Files,
    /// Entries whose loss the file does not record yet.
    unrecorded_losses: u64,
    last_complaint: Option<Instant>,
}

impl Writer {
    pub(super) fn open(
        config: &AuditConfig,
        queue: Arc<Queue>,
        counters: AuditCounters,
    ) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&config.folder)?;
        let output = |lane: Lane, old_files| Output {
            files: Files::new(config.folder.join(lane.file_name()), config.file_bytes, old_files),
            unrecorded_losses: 0,
            last_complaint: None,
        };
        let mut main = output(Lane::Main, config.old_files.max(1));
        main.files.probe()?;
        Ok(Self { queue, counters, outputs: [main, output(Lane::Overflow, OLD_OVERFLOW_FILES)] })
    }

    pub(super) fn run(mut self) {
        while let Some(batches) = self.queue.take() {
            self.counters.overflowed.inc_by(batches[Lane::Overflow as usize].lines.len() as u64);
            for (output, batch) in self.outputs.iter_mut().zip(batches) {
                if !batch.lines.is_empty() {
                    self.counters.lost.inc_by(output.write(&batch));
                }
            }
            #[expect(clippy::disallowed_methods, reason = "this thread does nothing else")]
            std::thread::sleep(GATHERING);
        }
        for output in &mut self.outputs {
            if let Err(error) = output.record_losses().and_then(|()| output.files.sync()) {
                output.complain(&error.to_string());
            }
        }
    }
}

impl Output {
    /// Returns how many entries were lost.
    fn write(&mut self, batch: &Batch) -> u64 {
        self.files.notice_changes();
        let mut unwritten = batch.lines.len() as u64;
        let outcome = self.record_losses().and_then(|()| {
            let mut lines = batch.lines.iter();
            lines.try_for_each(|line| self.files.append(line).map(|()| unwritten -= 1))
        });
        let lost = unwritten + batch.turned_away;
        self.unrecorded_losses += lost;
        match outcome {
            Err(error) => self.complain(&error.to_string()),
            Ok(()) if lost > 0 => self.complain("they come faster than the disk takes them"),
            Ok(()) => {}
        }
        lost
    }

    fn record_losses(&mut self) -> io::Result<()> {
        if self.unrecorded_losses > 0 {
            let notice = format!("entries lost before this one: {}", self.unrecorded_losses);
            self.files.append(&redact::line(event::notice(&notice)))?;
            self.unrecorded_losses = 0;
        }
        Ok(())
    }

    fn complain(&mut self, why: &str) {
        if self.last_complaint.is_none_or(|last| last.elapsed() >= COMPLAINT_INTERVAL) {
            self.last_complaint = Some(Instant::now());
            tracing::error!(
                "audit entries are being lost, since {} cannot take them: {why}; free some space, \
                 or move the log with --audit-dir",
                self.files.path().display()
            );
        }
    }
}
