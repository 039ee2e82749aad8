//! Looks up paths in a tree that an image has written.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::fchown;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, fchmod, mkdirat, open, openat, openat2};
use rustix::io::Errno;

use super::if_present;

const TEXT_LIMIT: u64 = 8 << 20;

/// A folder that acts as `/` for every path and link resolved through it.
pub(crate) struct Root {
    folder: OwnedFd,
    /// The user and group of the folders that it makes, if not this process's.
    maker: Option<u32>,
}

impl Root {
    pub(crate) fn open(folder: &Path) -> io::Result<Self> {
        let folder =
            open(folder, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { folder, maker: None })
    }

    pub(crate) fn on_behalf_of(self, id: u32) -> Self {
        Self { maker: Some(id), ..self }
    }

    pub(crate) fn folder(&self, path: &Path) -> io::Result<OwnedFd> {
        self.resolve(path, OFlags::DIRECTORY)
    }

    /// Opens a folder, first making whatever is missing on the way to it.
    pub(crate) fn make_folder(&self, path: &Path) -> io::Result<OwnedFd> {
        if let Some(folder) = if_present(self.folder(path))? {
            return Ok(folder);
        }
        let mut folder = self.folder(Path::new(""))?;
        let mut walked = PathBuf::new();
        for name in path {
            walked.push(name);
            folder = match mkdirat(&folder, name, Mode::RWXU) {
                Ok(()) => {
                    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                    let made = openat(&folder, name, flags, Mode::empty())?;
                    fchown(&made, self.maker, self.maker)?;
                    fchmod(&made, Mode::from_raw_mode(0o755))?;
                    made
                }
                Err(Errno::EXIST) => self.folder(&walked)?,
                Err(error) => return Err(error.into()),
            };
        }
        Ok(folder)
    }

    /// The text of a regular file. Anything else, such as a pipe, counts as empty.
    pub(crate) fn text(&self, path: &str) -> io::Result<String> {
        let mut bytes = Vec::new();
        let file = if_present(self.resolve(Path::new(path), OFlags::NONBLOCK))?.map(File::from);
        if let Some(file) = file.filter(|file| file.metadata().is_ok_and(|about| about.is_file())) {
            file.take(TEXT_LIMIT).read_to_end(&mut bytes)?;
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn resolve(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let (path, flags) = (Path::new(".").join(path), flags | OFlags::CLOEXEC);
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        loop {
            match openat2(&self.folder, &path, flags, Mode::empty(), confined) {
                // A rename or mount anywhere on the machine makes the kernel unsure of "..".
                Err(Errno::AGAIN) => {}
                result => return Ok(result?),
            }
        }
    }
}

/// A path to an open file, for calls that take no descriptor.
pub(crate) fn path_of(file: &impl AsRawFd) -> PathBuf {
    PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()))
}
