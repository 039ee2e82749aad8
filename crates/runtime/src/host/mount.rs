//! Mounts that are attached nowhere yet.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::CWD;
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};

use super::checked;
use super::root::path_of;

/// A second view of a file or folder, and of what is mounted below it.
pub(crate) struct Detached(OwnedFd);

impl Detached {
    pub(crate) fn copy_of(path: &Path) -> io::Result<Self> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
        Ok(Self(open_tree(CWD, path, flags | OpenTreeFlags::AT_RECURSIVE)?))
    }

    /// Sets and clears `MOUNT_ATTR_*` flags. With a user namespace, that namespace sees each file's
    /// owner as the disk has it.
    #[allow(unsafe_code)]
    pub(crate) fn change(&self, set: u64, clear: u64, users: Option<&File>) -> io::Result<()> {
        let attributes = libc::mount_attr {
            attr_set: set | users.map_or(0, |_| libc::MOUNT_ATTR_IDMAP),
            attr_clr: clear,
            propagation: 0,
            userns_fd: users.map_or(0, |users| users.as_raw_fd() as u64),
        };
        let (here, size) = (c"".as_ptr(), size_of_val(&attributes));
        let (mount, flags) = (self.0.as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
        // SAFETY: the kernel reads a C string and `size` bytes of `attributes`, which outlive this.
        checked(unsafe {
            libc::syscall(libc::SYS_mount_setattr, mount, here, flags, &raw const attributes, size)
        })
    }

    pub(crate) fn open(&self) -> io::Result<File> {
        File::open(path_of(&self.0))
    }

    /// Makes a file or folder at `path` to match, and mounts it there.
    pub(crate) fn attach(self, path: &Path) -> io::Result<()> {
        match path_of(&self.0).is_dir() {
            true => fs::create_dir(path)?,
            false => drop(File::create(path)?),
        }
        Ok(move_mount(&self.0, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
    }
}
