//! Terminals from a container's own `/dev/pts`.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::fs::{Mode, OFlags, ResolveFlags, fstatfs, open as open_path, openat2};
use rustix::process::ioctl_tiocsctty;
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::TerminalSize;
use crate::host::{checked, handover};

/// The controlling end and the command's. The caller is in the container's mount namespace.
#[allow(unsafe_code)]
pub(super) fn open(size: TerminalSize) -> io::Result<(OwnedFd, OwnedFd)> {
    // The caller could open any device, and the container decides what is at these paths.
    let folder = open_path("/dev/pts", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    if fstatfs(&folder)?.f_type != libc::DEVPTS_SUPER_MAGIC {
        return Err(io::Error::other("something covers the container's /dev/pts"));
    }
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let control = openat2(folder, "ptmx", flags, Mode::empty(), ResolveFlags::NO_XDEV)?;
    resize(&control, size)?;
    let unlocked: libc::c_int = 0;
    // SAFETY: the first request reads one integer, and the second returns a new descriptor.
    unsafe {
        checked(libc::ioctl(control.as_raw_fd(), libc::TIOCSPTLCK, &raw const unlocked))?;
        let peer = libc::ioctl(control.as_raw_fd(), libc::TIOCGPTPEER, flags.bits());
        checked(peer)?;
        Ok((control, OwnedFd::from_raw_fd(peer)))
    }
}

/// Gives the caller, who leads a session, a terminal for its three streams. Both ends are sent to
/// the `courier`.
pub(super) fn move_onto_new(courier: &UnixStream) -> io::Result<()> {
    let (control, own) = open(TerminalSize { columns: 0, rows: 0 })?;
    ioctl_tiocsctty(&own)?;
    dup2_stdin(&own)?;
    dup2_stdout(&own)?;
    dup2_stderr(&own)?;
    handover::send(courier, 0, &[control, own])
}

pub(crate) fn resize(terminal: &OwnedFd, size: TerminalSize) -> io::Result<()> {
    let size = Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
    Ok(tcsetwinsize(terminal, size)?)
}
