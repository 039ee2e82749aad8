//! Turns a container's output into records.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;

use jiff::Timestamp;

use super::files;
use crate::LogFile;

/// A longer line is split into several records.
const RECORD_LIMIT: usize = 16 << 10;

#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

pub(crate) struct Writer {
    settings: LogFile,
    file: File,
    /// The size of the file once `records` is written.
    size: u64,
    records: Vec<u8>,
    /// By stream, the start of a line that has not ended yet.
    unfinished: [Vec<u8>; 2],
}

impl Writer {
    pub(crate) fn create(settings: LogFile) -> io::Result<Self> {
        if let Some(folder) = settings.path.parent() {
            DirBuilder::new().recursive(true).mode(0o750).create(folder)?;
        }
        let file = files::append(&settings.path)?;
        let size = file.metadata()?.len();
        Ok(Self { settings, file, size, records: Vec::new(), unfinished: Default::default() })
    }

    pub(crate) fn write(&mut self, stream: Stream, output: &[u8]) {
        let mut text = std::mem::take(&mut self.unfinished[stream as usize]);
        text.extend_from_slice(output);
        let (time, mut rest) = (now(), text.as_slice());
        loop {
            let line_end = rest.iter().take(RECORD_LIMIT + 1).position(|byte| *byte == b'\n');
            let (tag, length, consumed) = match line_end {
                Some(end) => ("F", end, end + 1),
                None if rest.len() > RECORD_LIMIT => ("P", RECORD_LIMIT, RECORD_LIMIT),
                None => break,
            };
            self.add(&time, stream, tag, &rest[..length]);
            rest = &rest[consumed..];
        }
        self.unfinished[stream as usize] = rest.to_vec();
        self.flush();
    }

    /// Records a last line that has no end.
    pub(crate) fn finish(&mut self, stream: Stream) {
        let rest = std::mem::take(&mut self.unfinished[stream as usize]);
        if !rest.is_empty() {
            self.add(&now(), stream, "P", &rest);
            self.flush();
        }
    }

    fn add(&mut self, time: &str, stream: Stream, tag: &str, text: &[u8]) {
        let stream = [" stdout ", " stderr "][stream as usize];
        let parts = [time.as_bytes(), stream.as_bytes(), tag.as_bytes(), b" ", text, b"\n"];
        let length = parts.iter().map(|part| part.len() as u64).sum::<u64>();
        if self.size > 0 && self.size + length > self.settings.max_bytes {
            self.flush();
            // The record is dropped rather than let the file grow without bound.
            let Ok(file) = files::rotate(&self.settings.path, self.settings.max_files) else {
                return;
            };
            (self.file, self.size) = (file, 0);
        }
        parts.iter().for_each(|part| self.records.extend_from_slice(part));
        self.size += length;
    }

    /// A full disk loses output, but neither stops the container nor leaves half a record.
    fn flush(&mut self) {
        if self.file.write_all(&self.records).is_err() {
            self.size -= self.records.len() as u64;
            let _ = self.file.set_len(self.size);
        }
        self.records.clear();
    }
}

fn now() -> String {
    format!("{:.9}", Timestamp::now())
}
