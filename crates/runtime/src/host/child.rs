//! Processes that are copies of this one.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, WaitStatus, waitpid};
use rustix::thread::UnshareFlags;

use super::checked;

/// Runs `body` in a child with these new namespaces. What it returns is the child's exit status.
///
/// # Safety
///
/// If this process has other threads, `body` must neither allocate nor take a lock.
#[allow(unsafe_code)]
pub(crate) unsafe fn fork(namespaces: UnshareFlags, body: impl FnOnce() -> i32) -> io::Result<Pid> {
    let flags = libc::c_ulong::from(namespaces.bits()) | libc::SIGCHLD as libc::c_ulong;
    // SAFETY: the child shares no memory, and goes on with a copy of this stack.
    let pid = unsafe { libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize) };
    checked(pid)?;
    Pid::from_raw(pid as i32).map_or_else(
        // SAFETY: this ends the child before it can return into its parent's work.
        || unsafe { libc::_exit(catch_unwind(AssertUnwindSafe(body)).unwrap_or(255)) },
        Ok,
    )
}

/// Waits for a child, and returns its [`exit_code`].
pub(crate) fn wait(child: Pid) -> io::Result<i32> {
    let ended = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()))?;
    Ok(ended.map_or(255, |(_, status)| exit_code(status)))
}

/// The exit status, or 128 plus the signal that ended the process.
pub(crate) fn exit_code(status: WaitStatus) -> i32 {
    let by_signal = status.terminating_signal().map(|signal| 128 + signal);
    status.exit_status().or(by_signal).unwrap_or(255)
}

/// Closes every descriptor from `first` upwards.
///
/// # Safety
///
/// Whatever owns one of them must never be used or dropped again.
#[allow(unsafe_code)]
pub(crate) unsafe fn close_from(first: u32) -> io::Result<()> {
    // SAFETY: no memory is involved.
    checked(unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) })
}
