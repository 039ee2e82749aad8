//! Turns records back into a container's output. Every call blocks.

use std::collections::VecDeque;
use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use jiff::Timestamp;

use super::{Options, files};
use crate::host::if_present;

const CHUNK_SIZE: usize = 32 << 10;

pub(super) struct Reader {
    path: PathBuf,
    options: Options,
    current: BufReader<File>,
    /// Newer than `current`, oldest first.
    later: VecDeque<File>,
    /// The record being read, which its writer may not have finished.
    record: Vec<u8>,
    within_line: bool,
    bytes_left: u64,
}

impl Reader {
    pub(super) fn open(path: PathBuf, options: Options) -> io::Result<Self> {
        let mut later = VecDeque::from(files::open_all(&path)?);
        if let Some(lines) = options.tail_lines {
            skip_to_tail(&mut later, lines)?;
        }
        let current = BufReader::new(later.pop_front().ok_or(io::ErrorKind::NotFound)?);
        let bytes_left = options.limit_bytes.unwrap_or(u64::MAX);
        Ok(Self {
            path,
            options,
            current,
            later,
            record: Vec::new(),
            within_line: false,
            bytes_left,
        })
    }

    pub(super) fn is_at_limit(&self) -> bool {
        self.bytes_left == 0
    }

    /// `None` when there is nothing more for now.
    pub(super) fn next_chunk(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut chunk = Vec::new();
        let wanted = self.bytes_left.min(CHUNK_SIZE as u64) as usize;
        while chunk.len() < wanted && self.read_record()? {
            self.render(&mut chunk);
            self.record.clear();
        }
        chunk.truncate(self.bytes_left.try_into().unwrap_or(usize::MAX));
        self.bytes_left -= chunk.len() as u64;
        Ok(Some(chunk).filter(|chunk| !chunk.is_empty()))
    }

    fn read_record(&mut self) -> io::Result<bool> {
        loop {
            self.current.read_until(b'\n', &mut self.record)?;
            if self.record.ends_with(b"\n") {
                return Ok(true);
            }
            if let Some(next) = self.later.pop_front() {
                self.current = BufReader::new(next);
                self.record.clear();
            } else if !(self.options.follow && self.find_later_files()?) {
                return Ok(false);
            }
            // After a rotation the current file is read once more, as it may have grown first.
        }
    }

    fn find_later_files(&mut self) -> io::Result<bool> {
        let current = self.current.get_ref().metadata()?.ino();
        let is_current = |file: Metadata| file.ino() == current;
        if fs::metadata(&self.path).is_ok_and(is_current) {
            return Ok(false);
        }
        let mut all = if_present(files::open_all(&self.path))?.unwrap_or_default();
        let position = all.iter().position(|file| file.metadata().is_ok_and(is_current));
        self.later = all.split_off(position.map_or(0, |position| position + 1)).into();
        Ok(!self.later.is_empty())
    }

    /// A malformed record adds nothing.
    fn render(&mut self, output: &mut Vec<u8>) -> Option<()> {
        let mut fields = self.record.strip_suffix(b"\n")?.splitn(4, |byte| *byte == b' ');
        let (time, tags, text) = (fields.next()?, fields.nth(1)?, fields.next()?);
        let time: Timestamp = str::from_utf8(time).ok()?.parse().ok()?;
        if self.options.since.is_some_and(|since| time < since) {
            return None;
        }
        if self.options.timestamps && !self.within_line {
            output.extend_from_slice(format!("{time:.9} ").as_bytes());
        }
        output.extend_from_slice(text);
        self.within_line = tags.starts_with(b"P");
        output.extend((!self.within_line).then_some(b'\n'));
        Some(())
    }
}

/// Drops files and seeks so that the last `records` are all that is left to read.
fn skip_to_tail(files: &mut VecDeque<File>, mut records: u64) -> io::Result<()> {
    let mut block = vec![0; CHUNK_SIZE];
    for index in (0..files.len()).rev() {
        let mut end = files[index].metadata()?.len();
        while end > 0 {
            let start = end.saturating_sub(CHUNK_SIZE as u64);
            let block = &mut block[..(end - start) as usize];
            files[index].read_exact_at(block, start)?;
            for (offset, _) in block.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n') {
                if records == 0 {
                    files[index].seek(SeekFrom::Start(start + offset as u64 + 1))?;
                    files.drain(..index);
                    return Ok(());
                }
                records -= 1;
            }
            end = start;
        }
    }
    Ok(())
}
