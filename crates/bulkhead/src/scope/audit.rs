//! Streams audit logs, line by line.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use policy::suggest::Log;

use crate::manifests::{self, STANDARD_INPUT, name_of, unreadable};
use crate::terminal;

/// At its fullest level, stock logs whole replies.
const LONGEST_LINE: u64 = 64 << 20;
/// How many damaged lines of a file are named.
const MOST_NAMED: usize = 20;
const GZIP: &[u8] = b"\x1f\x8b";

pub(super) fn read(paths: &[PathBuf], log: &mut Log) -> Result<()> {
    for path in paths {
        files(path)?.iter().try_for_each(|file| read_file(file, log))?;
    }
    Ok(())
}

/// A folder stands for the files in it that have `.log` in their names, as rotated ones do.
fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if path == STANDARD_INPUT || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path).map_err(unreadable(path))? {
        let entry = entry.map_err(unreadable(path))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.contains(".log") && !name.starts_with('.') && entry.path().is_file() {
            files.push(entry.path());
        }
    }
    ensure!(!files.is_empty(), "{} holds no .log file; name the file itself", path.display());
    files.sort();
    Ok(files)
}

fn read_file(file: &Path, log: &mut Log) -> Result<()> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.utf8_passthru(true).strip_bom(true);
    let (name, mut input) = (name_of(file), BufReader::new(decoder.build(manifests::open(file)?)));
    let (mut line, mut sound, mut damaged, mut named) = (Vec::new(), 0, 0, Vec::new());
    for number in 1_u64.. {
        line.clear();
        let length = input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line);
        let length = length.map_err(unreadable(file))? as u64;
        // Files that were joined keep the byte-order mark of each.
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        let outcome = match length {
            0 => break,
            _ if number == 1 && text.starts_with(GZIP) => {
                bail!("{name} is compressed; pipe it through zcat -f into --audit-log -")
            }
            LONGEST_LINE if !line.ends_with(b"\n") => {
                input.skip_until(b'\n').map_err(unreadable(file))?;
                log.skip();
                Err(format!("it is longer than {} MiB", LONGEST_LINE >> 20))
            }
            _ if text.is_empty() => continue,
            _ => log.add(text),
        };
        match outcome {
            Ok(()) => sound += 1,
            Err(fault) => {
                damaged += 1;
                named.extend((damaged <= MOST_NAMED).then(|| format!("{name}:{number}: {fault}")));
            }
        }
    }
    // One line alone may be a new file's first, which is still being written.
    if sound == 0 && damaged > 1 {
        bail!("{}; an audit log has one JSON event on each line, as jq -c writes it", named[0]);
    }
    named.iter().for_each(|fault| terminal::warning(format_args!("{fault}; the line is left out")));
    if damaged > MOST_NAMED {
        terminal::warning(format_args!("{name} has {} more damaged lines", damaged - MOST_NAMED));
    }
    Ok(())
}
