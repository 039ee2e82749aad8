//! The first process of a pod whose containers share their processes.
//!
//! It keeps that namespace alive and has the kernel reap its orphans. The containers can see it, so
//! it is given nothing worth taking: no file, no capability, and two system calls.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_change, unmount,
};
use rustix::process::{Pid, chdir, pivot_root};
use rustix::thread::{
    CapabilitySet, UnshareFlags, move_into_link_name_space, set_no_new_privs, unshare_unsafe,
};

use super::seccomp::Filter;
use super::user::User;
use super::{SHIM_OOM_SCORE_ADJ, adjust_oom_score};
use crate::host::cgroup::Cgroup;
use crate::host::control::Orders;
use crate::host::layout::sandbox_file::{IPC, NETWORK, USER, UTS};
use crate::host::{child, if_present};

const NOBODY: u32 = 65535;

/// The reaper runs until its cgroup is removed.
#[allow(unsafe_code)]
pub(super) fn start(sandbox: &Path, cgroup: &Cgroup) -> io::Result<Pid> {
    // It takes no orders, but the pipe tells the engine that it is alive.
    let _alive = Orders::create(sandbox)?;
    cgroup.create()?;
    cgroup.door()?.enter()?;
    adjust_oom_score("self", SHIM_OOM_SCORE_ADJ);
    let namespaces =
        [UTS, IPC, NETWORK, USER].map(|name| if_present(File::open(sandbox.join(name))));
    empty_the_root()?;
    for namespace in namespaces {
        if let Some(namespace) = namespace? {
            move_into_link_name_space(namespace.as_fd(), None)?;
        }
    }
    // SAFETY: the table of file descriptors is not among what is unshared.
    unsafe { unshare_unsafe(UnshareFlags::NEWPID) }?;
    let nobody = User { uid: NOBODY, gid: NOBODY, groups: [].into(), home: String::new() };
    nobody.assume(CapabilitySet::empty(), CapabilitySet::empty())?;
    set_no_new_privs(true)?;
    let filter = Filter::only(&[libc::SYS_close, libc::SYS_ppoll]).map_err(io::Error::other)?;
    // SAFETY: the shim has one thread.
    unsafe { child::fork(UnshareFlags::empty(), || idle(&filter)) }
}

#[allow(unsafe_code)]
fn empty_the_root() -> io::Result<()> {
    // SAFETY: the table of file descriptors is not among what is unshared.
    unsafe { unshare_unsafe(UnshareFlags::NEWNS) }?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    // Any folder that is sure to exist would do.
    mount("empty", "/proc", "tmpfs", MountFlags::RDONLY, c"mode=0")?;
    chdir("/proc")?;
    pivot_root(".", ".")?;
    Ok(unmount(".", UnmountFlags::DETACH)?)
}

#[allow(unsafe_code)]
fn idle(filter: &Filter) -> i32 {
    // SAFETY: no handler is installed, no memory is passed, and this never returns to a user of the
    // standard streams.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_IGN);
        if filter.install().is_err() {
            return 1;
        }
        // The engine waits for the end of standard output, and so for the filter.
        for stream in 0..3 {
            libc::close(stream);
        }
        loop {
            libc::syscall(libc::SYS_ppoll, 0_usize, 0_usize, 0_usize, 0_usize, 0_usize);
        }
    }
}
