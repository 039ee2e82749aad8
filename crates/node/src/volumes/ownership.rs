//! Gives a pod's `fsGroup` the files in a volume that outlives it.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use runtime::survey_tree;
use rustix::fs::{Mode, OFlags};

/// Lets `group` read and write all of `folder`. With `trusts_root`, a folder that is the group's
/// already is taken to be so throughout.
pub fn share(folder: &Path, group: u32, trusts_root: bool) -> io::Result<()> {
    let root = folder.canonicalize()?;
    if trusts_root && is_shared(&root.metadata()?, group) {
        return Ok(());
    }
    survey_tree(&root, |path, _| if path == root { Ok(()) } else { share_one(path, group) })?;
    // Last, so that a walk which is cut short is not taken for a whole one.
    share_one(&root, group)
}

/// Another pod may swap the name for a link at any moment, so the file is held while it is changed.
fn share_one(path: &Path, group: u32) -> io::Result<()> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let file = fs::File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let about = file.metadata()?;
    if about.is_symlink() || is_shared(&about, group) {
        return Ok(());
    }
    let held = format!("/proc/self/fd/{}", file.as_raw_fd());
    chown(&held, None, Some(group))?;
    fs::set_permissions(&held, Permissions::from_mode(about.mode() | rights(&about)))
}

fn is_shared(about: &fs::Metadata, group: u32) -> bool {
    about.gid() == group && about.mode() & rights(about) == rights(about)
}

/// What is made in a folder inherits its group.
fn rights(about: &fs::Metadata) -> u32 {
    if about.is_dir() { 0o2770 } else { 0o660 }
}
