//! Goes through trees that a container or an image has written.
//!
//! The standard library's way recurses and keeps every level open, so a deep enough tree overflows
//! the stack. It also goes on into whatever is mounted there.

use std::collections::HashSet;
use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{
    AtFlags, CWD, Dir, FileType, Mode, OFlags, ResolveFlags, Stat, fstat, open, openat2, statat,
    unlinkat,
};
use rustix::io::Errno;

use super::if_present;
use super::root::path_of;
use crate::DiskUsage;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// Deletes a file, a link, or a folder of any depth. It follows no link, and fails at a mount
/// rather than enter it. A missing path is no error.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let parent = open(parent, FOLDER, Mode::empty()).map_err(io::Error::from);
    let Some(parent) = if_present(parent)? else { return Ok(()) };
    let name = CString::new(name.as_bytes())?;
    if Removal.visit(&parent, &name)? {
        walk(step(&parent, &name)?, &mut Removal)?;
        Removal.leave(&parent, &name)?;
    }
    Ok(())
}

/// What a file or folder takes on its disk, without following a link or entering a mount below it.
/// Of a tree that is changing, some may go uncounted. A missing path takes nothing.
pub fn measure_tree(path: &Path) -> io::Result<DiskUsage> {
    let (mut usage, mut linked) = (DiskUsage::default(), HashSet::new());
    survey_tree(path, |_, about| {
        if about.st_nlink < 2 || is_folder(about) || linked.insert(about.st_ino) {
            usage.bytes += about.st_blocks.unsigned_abs() * 512;
            usage.inodes += 1;
        }
        Ok(())
    })?;
    Ok(usage)
}

/// Shows `look` the path and all below it, each by a path that only its last part could redirect.
pub fn survey_tree(
    path: &Path,
    mut look: impl FnMut(&Path, &Stat) -> io::Result<()>,
) -> io::Result<()> {
    let about = statat(CWD, path, AtFlags::SYMLINK_NOFOLLOW).map_err(io::Error::from);
    let Some(about) = if_present(about)? else { return Ok(()) };
    look(path, &about)?;
    if !is_folder(&about) {
        return Ok(());
    }
    walk(open(path, FOLDER | OFlags::NOFOLLOW, Mode::empty())?, &mut Survey(look))
}

trait Visitor {
    /// Deals with one name, and says whether it is a folder to go into.
    fn visit(&mut self, folder: &OwnedFd, name: &CStr) -> io::Result<bool>;
    /// Called for a folder once all that is in it has been visited.
    fn leave(&mut self, parent: &OwnedFd, name: &CStr) -> io::Result<()>;
    /// Decides whether it is a failure that some folder cannot be reached.
    fn barred(&self, error: io::Error) -> io::Result<()>;
}

struct Removal;

impl Visitor for Removal {
    fn visit(&mut self, folder: &OwnedFd, name: &CStr) -> io::Result<bool> {
        match unlinkat(folder, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => Ok(false),
            Err(Errno::ISDIR) => Ok(true),
            Err(error) => Err(error.into()),
        }
    }

    fn leave(&mut self, parent: &OwnedFd, name: &CStr) -> io::Result<()> {
        Ok(unlinkat(parent, name, AtFlags::REMOVEDIR)?)
    }

    fn barred(&self, error: io::Error) -> io::Result<()> {
        Err(error)
    }
}

struct Survey<F>(F);

impl<F: FnMut(&Path, &Stat) -> io::Result<()>> Visitor for Survey<F> {
    fn visit(&mut self, folder: &OwnedFd, name: &CStr) -> io::Result<bool> {
        let Ok(about) = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) else { return Ok(false) };
        if_present((self.0)(&path_of(folder).join(OsStr::from_bytes(name.to_bytes())), &about))?;
        Ok(is_folder(&about))
    }

    fn leave(&mut self, _: &OwnedFd, _: &CStr) -> io::Result<()> {
        Ok(())
    }

    fn barred(&self, _: io::Error) -> io::Result<()> {
        Ok(())
    }
}

/// A folder on the way down.
struct Level {
    inode: u64,
    /// The last is being worked on.
    subfolders: Vec<CString>,
}

impl Level {
    fn read(folder: &OwnedFd, visitor: &mut impl Visitor) -> io::Result<Self> {
        let mut subfolders = Vec::new();
        for entry in Dir::read_from(folder)? {
            let entry = entry?;
            let name = entry.file_name();
            if !matches!(name.to_bytes(), b"." | b"..") && visitor.visit(folder, name)? {
                subfolders.push(name.to_owned());
            }
        }
        Ok(Self { inode: fstat(folder)?.st_ino, subfolders })
    }
}

/// Visits all that is below `folder`, with one folder open at a time.
fn walk(mut folder: OwnedFd, visitor: &mut impl Visitor) -> io::Result<()> {
    let mut levels = vec![Level::read(&folder, visitor)?];
    while let Some(level) = levels.last_mut() {
        if let Some(name) = level.subfolders.last() {
            match step(&folder, name) {
                Ok(below) => {
                    folder = below;
                    levels.push(Level::read(&folder, visitor)?);
                }
                Err(error) => {
                    visitor.barred(error)?;
                    level.subfolders.pop();
                }
            }
            continue;
        }
        levels.pop();
        let Some(above) = levels.last_mut() else { break };
        folder = match step(&folder, c"..") {
            Ok(parent) if fstat(&parent)?.st_ino == above.inode => parent,
            _ => return visitor.barred(io::Error::other("a folder in it was moved meanwhile")),
        };
        if let Some(done) = above.subfolders.pop() {
            visitor.leave(&folder, &done)?;
        }
    }
    Ok(())
}

fn step(folder: &OwnedFd, name: &CStr) -> io::Result<OwnedFd> {
    let confined = ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
    openat2(folder, name, FOLDER, Mode::empty(), confined).map_err(|error| match error {
        Errno::XDEV => io::Error::other(format!("something is mounted on {name:?}: unmount it")),
        other => other.into(),
    })
}

fn is_folder(about: &Stat) -> bool {
    FileType::from_raw_mode(about.st_mode).is_dir()
}
