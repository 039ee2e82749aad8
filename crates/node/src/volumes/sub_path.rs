//! Mounts part of a volume without letting the pod choose what that part is.
//!
//! A container that can write to the volume can turn any name in it into a link to the host's
//! files, at any moment. So the kernel resolves the path, confined to the volume, and what gets
//! mounted is the descriptor that results, never the path.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::mount;

/// Binds `sub_path` of `volume` at `target`, making missing folders with the volume's own mode.
///
/// No error names `sub_path`, which may have been expanded from a Secret.
pub fn bind(volume: &Path, sub_path: &Path, target: &Path) -> io::Result<()> {
    let leaves = || io::Error::other("it leads out of the volume");
    let root = rustix::fs::open(volume, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let mode = Mode::from_raw_mode(rustix::fs::fstat(&root)?.st_mode);
    let mut walked = PathBuf::new();
    let mut reached = root.try_clone()?;
    for part in sub_path.components() {
        let name = match part {
            Component::Normal(name) => Path::new(name),
            Component::CurDir => continue,
            _ => return Err(leaves()),
        };
        walked.push(name);
        let opened = match open_beneath(&root, &walked, OFlags::PATH) {
            Err(Errno::NOENT) => make_folder(&reached, name, mode),
            opened => opened,
        };
        reached =
            opened.map_err(|errno| if errno == Errno::XDEV { leaves() } else { errno.into() })?;
    }
    mount::bind(&reached, target)
}

fn make_folder(parent: &OwnedFd, name: &Path, mode: Mode) -> Result<OwnedFd, Errno> {
    let made = match rustix::fs::mkdirat(parent, name, mode) {
        Ok(()) => true,
        Err(Errno::EXIST) => false,
        Err(errno) => return Err(errno),
    };
    let folder = open_beneath(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW)?;
    if made {
        // `mkdirat` has applied the umask.
        rustix::fs::fchmod(&folder, mode)?;
    }
    Ok(folder)
}

fn open_beneath(root: &OwnedFd, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    let confined = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS;
    rustix::fs::openat2(root, path, flags | OFlags::CLOEXEC, Mode::empty(), confined)
}
