//! Whether this machine can run containers at all.

use rustix::mount::{FsOpenFlags, fsopen};
use rustix::thread::{CapabilitySet, capabilities};

use super::cgroup::Cgroup;
use crate::{Error, Result};

/// The first with `mount_setattr`.
pub const OLDEST_KERNEL: (u32, u32) = (5, 12);

/// Says in one line why this process cannot run containers. Changes nothing.
pub fn preflight() -> Result<()> {
    refuse(missing_right().or_else(obstacle))
}

/// As [`preflight`], for a process that has another engine run them.
pub fn check_rights() -> Result<()> {
    refuse(missing_right())
}

fn refuse(lack: Option<String>) -> Result<()> {
    lack.map_or(Ok(()), |lack| Err(Error::Unavailable(format!("containers need {lack}"))))
}

/// The first two numbers of the running kernel's release.
pub fn kernel_version() -> (u32, u32) {
    version(&rustix::system::uname().release().to_string_lossy())
}

/// The first two numbers of a kernel's release.
pub(crate) fn version(release: &str) -> (u32, u32) {
    let mut numbers = release.split(['.', '-']).map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

fn missing_right() -> Option<String> {
    let needed = CapabilitySet::SYS_ADMIN | CapabilitySet::NET_ADMIN | CapabilitySet::MKNOD;
    if !rustix::process::geteuid().is_root() {
        Some("root: run this with sudo".to_owned())
    } else if !capabilities(None).is_ok_and(|held| held.effective.contains(needed)) {
        let capabilities = "CAP_SYS_ADMIN, CAP_NET_ADMIN and CAP_MKNOD";
        Some(format!("{capabilities}: if this runs in a container, make that one privileged"))
    } else {
        None
    }
}

fn obstacle() -> Option<String> {
    if kernel_version() < OLDEST_KERNEL {
        let ((major, minor), (own_major, own_minor)) = (OLDEST_KERNEL, kernel_version());
        Some(format!("Linux {major}.{minor} or newer; this is {own_major}.{own_minor}"))
    } else if let Err(error) = fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC) {
        Some(format!("overlayfs, which the kernel refuses ({error}): try `modprobe overlay`"))
    } else {
        let error = Cgroup::base().and_then(|base| base.check_writable()).err()?;
        Some(format!("writable cgroups under /sys/fs/cgroup: {error}"))
    }
}
