//! Mounts as the kernel lists them, whoever made them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::io::Errno;
use rustix::mount::{MountPropagationFlags, UnmountFlags, mount_change, unmount};

/// The mount points inside a folder that is given by its canonical path, the outermost first.
pub fn below(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut points = points(&fs::read("/proc/thread-self/mountinfo")?);
    points.retain(|point| point.starts_with(folder) && point != folder);
    points.sort();
    Ok(points)
}

/// Unmounts all that is inside a folder. It empties nothing, since a mount may show the host's files.
pub(super) fn detach_below(folder: &Path) -> io::Result<()> {
    let mut left = below(folder)?;
    while !left.is_empty() {
        for point in &left {
            // Were it a peer of its source, unmounting it could unmount things on the host.
            let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
            let detached = mount_change(point, private)
                .and_then(|()| unmount(point, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW));
            if detached.is_ok() {
                // What was inside it has gone too, and those paths may now lead anywhere.
                break;
            }
            if let Err(error) = detached.or_else(is_hidden) {
                return Err(io::Error::other(format!(
                    "cannot unmount {}: {error}",
                    point.display()
                )));
            }
        }
        let earlier = std::mem::replace(&mut left, below(folder)?);
        if left.len() >= earlier.len() {
            break;
        }
    }
    Ok(())
}

/// The kernel also lists mounts that a later one covers, and that no path leads to.
fn is_hidden(error: Errno) -> Result<(), Errno> {
    if matches!(error, Errno::INVAL | Errno::NOENT) { Ok(()) } else { Err(error) }
}

fn points(table: &[u8]) -> Vec<PathBuf> {
    let lines = table.split(|byte| *byte == b'\n');
    lines.filter_map(|line| line.split(|byte| *byte == b' ').nth(4)).map(unescaped).collect()
}

/// Each backslash begins three octal digits.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        path.extend(str::from_utf8(digits).ok().and_then(|it| u8::from_str_radix(it, 8).ok()));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}
