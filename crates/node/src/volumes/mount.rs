//! The mounts that the agent makes.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use runtime::remove_tree;
use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags};

use crate::folder::{absent_is_fine, entries, try_all};

/// Mounts a file system whose pages never reach a disk, unless one is there already.
pub fn unswappable(path: &Path) -> io::Result<()> {
    // `noswap` needs Linux 6.4 and the first user namespace. ramfs never swaps.
    memory(path, [("tmpfs", "mode=755,noswap".into()), ("ramfs", "mode=755".into())])
}

/// Mounts memory that a pod may write to, unless it is there already.
pub fn scratch(path: &Path, bytes: Option<u64>) -> io::Result<()> {
    // To tmpfs a size of 0 is no limit. ramfs knows no limit at all, so it is no fallback here.
    let size = bytes.filter(|&bytes| bytes > 0).map(|bytes| format!(",size={bytes}"));
    let options = format!("mode=777{}", size.unwrap_or_default());
    memory(path, [("tmpfs", format!("{options},noswap")), ("tmpfs", options)])
}

fn memory(path: &Path, [preferred, fallback]: [(&str, String); 2]) -> io::Result<()> {
    fs::create_dir_all(path)?;
    if is_own_file_system(path)? {
        return Ok(());
    }
    let mount = |(kind, options): (&str, String)| {
        let options = CString::new(options).map_err(|_| Errno::INVAL)?;
        let flags = MountFlags::NOSUID | MountFlags::NODEV;
        rustix::mount::mount(kind, path, kind, flags, options.as_c_str())
    };
    match mount(preferred) {
        Err(Errno::INVAL) => Ok(mount(fallback)?),
        mounted => Ok(mounted?),
    }
}

/// Empties and unmounts a file system in memory. A plain folder is left as it is.
pub(crate) fn wipe(path: &Path) -> io::Result<()> {
    if !is_own_file_system(path)? {
        return Ok(());
    }
    // A mount namespace made meanwhile holds a copy of the mount, which would keep the files.
    let emptied = try_all(entries(path)?.iter().map(|entry| remove_tree(entry)));
    detach(path).and(emptied)
}

/// Shows the very file or folder that `source` holds open at `target`.
pub(super) fn bind(source: &OwnedFd, target: &Path) -> io::Result<()> {
    remove_bind(target)?;
    if FileType::from_raw_mode(rustix::fs::fstat(source)?.st_mode).is_dir() {
        fs::create_dir_all(target)?;
    } else {
        fs::create_dir_all(target.parent().unwrap_or(target))?;
        File::create(target)?;
    }
    rustix::mount::mount_bind(format!("/proc/self/fd/{}", source.as_raw_fd()), target)?;
    // Were it a peer of its source, unmounting it could unmount things on the host.
    Ok(rustix::mount::mount_change(target, MountPropagationFlags::PRIVATE)?)
}

/// Undoes [`bind`], and never deletes what was bound.
pub(crate) fn remove_bind(target: &Path) -> io::Result<()> {
    detach(target)?;
    absent_is_fine(if target.is_dir() { fs::remove_dir(target) } else { fs::remove_file(target) })
}

fn detach(path: &Path) -> io::Result<()> {
    loop {
        match rustix::mount::unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
            Ok(()) => {}
            Err(Errno::INVAL | Errno::NOENT) => return Ok(()),
            Err(errno) => return Err(errno.into()),
        }
    }
}

fn is_own_file_system(folder: &Path) -> io::Result<bool> {
    let parent = folder.parent().unwrap_or(folder);
    Ok(folder.symlink_metadata()?.dev() != parent.metadata()?.dev())
}
