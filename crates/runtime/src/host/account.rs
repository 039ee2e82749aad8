//! Charges files in memory to a pod.

use std::io;
use std::os::fd::BorrowedFd;

use rustix::fs::{Mode, OFlags, open};
use rustix::io::{Errno, pwrite, retry_on_intr, write};
use rustix::thread::UnshareFlags;

use super::cgroup::{Cgroup, Door};
use super::child;

/// The memory of one pod. The default charges nobody.
///
/// The kernel charges a page to the process that first writes it, for as long as the page lives.
#[derive(Clone, Debug, Default)]
pub struct MemoryAccount(pub(crate) Option<Cgroup>);

impl MemoryAccount {
    /// Fills each of these empty files, on tmpfs or ramfs, with so many zeros at the pod's cost.
    /// Its position stays, so the caller's next write goes over them. This blocks.
    #[allow(unsafe_code)]
    pub fn reserve(&self, files: &[(BorrowedFd<'_>, u64)]) -> io::Result<()> {
        let Some(cgroup) = &self.0 else { return Ok(()) };
        let door = cgroup.door()?;
        let errno = |error: io::Error| error.raw_os_error().unwrap_or(libc::EIO);
        let work = || fill(&door, files).map_or_else(errno, |()| 0);
        // SAFETY: `fill` only makes system calls.
        match child::wait(unsafe { child::fork(UnshareFlags::empty(), work) }?)? {
            0 => Ok(()),
            libc::ENOMEM | 137 => Err(io::Error::new(
                io::ErrorKind::OutOfMemory,
                "the pod's memory limit leaves no room for it",
            )),
            errno => Err(io::Error::from_raw_os_error(errno)),
        }
    }
}

fn fill(door: &Door, files: &[(BorrowedFd<'_>, u64)]) -> io::Result<()> {
    let zeros = [0; 16 << 10];
    // If the pod has no room, the kernel is to kill this process rather than one of the pod's.
    write(open(c"/proc/self/oom_score_adj", OFlags::WRONLY, Mode::empty())?, b"1000")?;
    door.enter()?;
    for (file, length) in files {
        let mut filled = 0;
        while filled < *length {
            let part = &zeros[..(length - filled).min(zeros.len() as u64) as usize];
            match retry_on_intr(|| pwrite(file, part, filled))? {
                0 => return Err(Errno::NOSPC.into()),
                count => filled += count as u64,
            }
        }
    }
    Ok(())
}
