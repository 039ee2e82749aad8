//! A log file and its rotated forerunners: `NAME`, then `NAME.1` and on to the oldest.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

const OWNER_ONLY: u32 = 0o600;

pub(super) struct Files {
    path: PathBuf,
    most_bytes: u64,
    old_files: usize,
    /// Opened when there is something to write.
    current: Option<Current>,
}

struct Current {
    file: File,
    bytes: u64,
}

impl Files {
    pub(super) fn new(path: PathBuf, most_bytes: u64, old_files: usize) -> Self {
        Self { path, most_bytes, old_files, current: None }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Checks that the file can be written.
    pub(super) fn probe(&mut self) -> io::Result<()> {
        self.current().map(drop)
    }

    /// Lets go of the file if someone has moved, removed or cut it, as log shippers do.
    pub(super) fn notice_changes(&mut self) {
        self.current.take_if(|current| {
            let (Ok(named), Ok(open)) = (self.path.metadata(), current.file.metadata()) else {
                return true;
            };
            (named.ino(), named.len()) != (open.ino(), current.bytes)
        });
    }

    /// Adds all of `line`, or none of it.
    pub(super) fn append(&mut self, line: &str) -> io::Result<()> {
        let (written, more) = (self.current()?.bytes, line.len() as u64);
        if written > 0 && written + more > self.most_bytes {
            self.rotate()?;
        }
        let Current { file, bytes } = self.current()?;
        file.write_all(line.as_bytes()).inspect_err(|_| drop(file.set_len(*bytes)))?;
        *bytes += more;
        Ok(())
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.current.as_ref().map_or(Ok(()), |current| current.file.sync_data())
    }

    fn current(&mut self) -> io::Result<&mut Current> {
        let current = self.current.take().map_or_else(|| Current::open(&self.path), Ok)?;
        Ok(self.current.insert(current))
    }

    fn rotate(&mut self) -> io::Result<()> {
        self.sync()?;
        self.current = None;
        let aged = |age: usize| match age {
            0 => self.path.clone(),
            _ => self.path.with_added_extension(age.to_string()),
        };
        // Files move only as far as the first gap, so a rotation that failed loses no more when it
        // is tried again.
        let gap = (1..self.old_files).find(|age| !aged(*age).exists()).unwrap_or(self.old_files);
        (0..gap).rev().try_for_each(|age| fs::rename(aged(age), aged(age + 1)))
    }
}

impl Current {
    fn open(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).append(true).create(true);
        let mut file = options.mode(OWNER_ONLY).custom_flags(libc::O_NOFOLLOW).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
        // A line that a power cut left unfinished must not spoil the next.
        let mut last = *b"\n";
        file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        if last != *b"\n" {
            file.write_all(b"\n")?;
        }
        Ok(Self { bytes: file.metadata()?.len(), file })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contents(folder: &Path) -> [Option<String>; 4] {
        ["log", "log.1", "log.2", "log.3"].map(|name| fs::read_to_string(folder.join(name)).ok())
    }

    #[test]
    fn rotation_keeps_the_newest_lines_within_the_cap() {
        let folder = tempfile::tempdir().unwrap();
        let mut files = Files::new(folder.path().join("log"), 4, 2);
        (1..=7).for_each(|line| files.append(&format!("{line}\n")).unwrap());
        let expected = [Some("7\n"), Some("5\n6\n"), Some("3\n4\n"), None];
        assert_eq!(contents(folder.path()).each_ref().map(Option::as_deref), expected);
    }

    #[test]
    fn a_torn_line_is_closed_and_a_removed_file_is_made_again() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        fs::write(&path, "tor").unwrap();
        let mut files = Files::new(path.clone(), 100, 2);
        files.append("1\n").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "tor\n1\n");
        assert_eq!(path.metadata().unwrap().mode() & 0o777, OWNER_ONLY);

        fs::remove_file(&path).unwrap();
        files.notice_changes();
        files.append("2\n").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "2\n");
    }

    #[test]
    fn a_link_is_not_followed() {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("elsewhere", folder.path().join("log")).unwrap();
        assert!(Files::new(folder.path().join("log"), 100, 2).probe().is_err());
        assert!(!folder.path().join("elsewhere").exists());
    }
}
