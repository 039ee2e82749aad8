//! Makes the namespaces of a sandbox, and reaches into them.

use std::fs::File;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};
use std::{io, panic, thread};

use rustix::mount::mount_bind;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};
use tokio::net::TcpSocket;

use super::sysctls;
use crate::SandboxSpec;
use crate::host::ids::IdRange;
use crate::host::layout::sandbox_file::{IPC, NETWORK, USER, UTS};
use crate::host::{checked, child, set};

/// Mounts each new namespace on a file in `folder`.
pub(crate) fn create(folder: &Path, spec: &SandboxSpec, ids: Option<IdRange>) -> io::Result<()> {
    let mut kinds = vec![(UTS, UnshareFlags::NEWUTS)];
    kinds.extend((!spec.host_ipc).then_some((IPC, UnshareFlags::NEWIPC)));
    kinds.extend((!spec.host_network).then_some((NETWORK, UnshareFlags::NEWNET)));
    let flags = kinds.iter().map(|(_, flag)| *flag).collect();
    on_own_thread(|| {
        let holder = ids.map(|ids| Holder::start(flags, ids, folder)).transpose()?;
        let maker = holder.as_ref().map_or_else(|| unshare(flags), |holder| Ok(holder.about()))?;
        for (name, _) in kinds {
            keep(&maker, name, folder)?;
            enter(&folder.join(name))?;
        }
        if !spec.hostname.is_empty() {
            rustix::system::sethostname(spec.hostname.as_bytes())?;
        }
        if !spec.host_network {
            raise_loopback()?;
        }
        sysctls::apply(spec, ids)
    })
}

/// Keeps a namespace of the process that `about` describes alive, by mounting it in `folder`.
pub(crate) fn keep(about: &Path, name: &str, folder: &Path) -> io::Result<()> {
    File::create(folder.join(name))?;
    Ok(mount_bind(about.join("ns").join(name), folder.join(name))?)
}

/// A socket that belongs to the network whose namespace is at this path, or else to the host's.
pub(crate) fn socket(network: Option<&Path>, peer: SocketAddr) -> io::Result<TcpSocket> {
    on_own_thread(|| {
        network.map_or(Ok(()), enter)?;
        if peer.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }
    })
}

/// Namespaces belong to a thread, so this takes one that nothing else will run on.
fn on_own_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().spawn_scoped(scope, work)?;
        worker.join().unwrap_or_else(|reason| panic::resume_unwind(reason))
    })
}

fn enter(namespace: &Path) -> io::Result<()> {
    Ok(move_into_link_name_space(File::open(namespace)?.as_fd(), None)?)
}

#[allow(unsafe_code)]
fn unshare(kinds: UnshareFlags) -> io::Result<PathBuf> {
    // SAFETY: no caller asks to unshare the table of file descriptors.
    unsafe { unshare_unsafe(kinds) }?;
    Ok("/proc/thread-self".into())
}

/// An idle child in new namespaces, since a process with threads cannot enter a user namespace.
struct Holder(Pid);

impl Holder {
    /// Should the engine die first, the child does not stay for good.
    const LIFETIME_SECONDS: u32 = 300;

    #[allow(unsafe_code)]
    fn start(kinds: UnshareFlags, ids: IdRange, folder: &Path) -> io::Result<Self> {
        // SAFETY: the child makes two system calls, and uses no descriptor.
        let holder = Self(unsafe {
            child::fork(kinds | UnshareFlags::NEWUSER, || {
                let _ = child::close_from(0);
                libc::sleep(Self::LIFETIME_SECONDS) as i32
            })
        }?);
        for map in ["uid_map", "gid_map"] {
            set(holder.about().join(map), ids.map())?;
        }
        keep(&holder.about(), USER, folder)?;
        Ok(holder)
    }

    fn about(&self) -> PathBuf {
        format!("/proc/{}", self.0).into()
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        if kill_process(self.0, Signal::KILL).is_ok() {
            let _ = child::wait(self.0);
        }
    }
}

#[allow(unsafe_code)]
fn raise_loopback() -> io::Result<()> {
    let socket = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    let request = libc::ifreq {
        ifr_name: b"lo\0\0\0\0\0\0\0\0\0\0\0\0\0\0".map(|byte| byte as _),
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ },
    };
    // SAFETY: the kernel reads one `ifreq`, which outlives the call.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })
}
