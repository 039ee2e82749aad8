//! Namespaces that keep a test off the machine's own network and mounts.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::panic::resume_unwind;
use std::process::Command;
use std::{io, thread};

use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::net::{AddressFamily, SocketType};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};

use crate::needs;
use crate::process::Process;

/// Moves the calling thread into a network with only loopback, and a private copy of the mounts.
///
/// Threads and processes that it starts afterwards follow it; those started before do not. So call
/// it first: in a `#[tokio::test]` of the default flavour, or before building a threaded runtime.
/// Without root the test is skipped: `need!(isolation::enter());`.
#[allow(unsafe_code)]
pub fn enter() -> Option<()> {
    needs::root()?;
    // SAFETY: the table of file descriptors stays shared with the other threads.
    if let Err(error) = unsafe { unshare_unsafe(UnshareFlags::NEWNET | UnshareFlags::NEWNS) } {
        return needs::skip(&format!("it needs to create namespaces: {error}"));
    }
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .expect("the owner of a mount namespace may make it private");
    // A node that is started without `cluster::node_flags` must not write the machine's logs.
    let _ = mount("tmpfs", "/var/log", "tmpfs", MountFlags::empty(), None);
    raise_loopback().expect("the owner of a network namespace may raise its loopback");
    Some(())
}

#[allow(unsafe_code)]
fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ };
    let request = libc::ifreq { ifr_name, ifr_ifru };
    // SAFETY: this request reads one `ifreq`, which outlives the call.
    let status = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// A second machine's network, with a cable to the test's own and to nothing else.
pub struct Neighbour(File);

impl Neighbour {
    /// The test's end of the cable.
    pub const HOME: &str = "192.0.2.1";
    /// The neighbour's end.
    pub const ADDRESS: &str = "192.0.2.2";

    /// Call [`enter`] first. Skips the test where there is no `ip`.
    pub fn new() -> Option<Self> {
        let program = needs::program("ip")?;
        let ip = |line: &str| {
            let finished = Process::spawn(Command::new(&program).args(line.split(' '))).finish();
            assert_eq!(finished.code, Some(0), "ip {line}: {}", finished.stderr);
        };
        let home = rustix::thread::gettid().as_raw_nonzero();
        let make = || {
            enter()?;
            ip(&format!("link add eth0 up type veth peer name cable netns {home}"));
            ip(&format!("address add {}/24 dev eth0", Self::ADDRESS));
            File::open("/proc/thread-self/ns/net").ok()
        };
        let network =
            thread::scope(|scope| scope.spawn(make).join()).expect("a network can be made")?;
        ip(&format!("address add {}/24 dev cable", Self::HOME));
        ip("link set cable up");
        Some(Self(network))
    }

    /// Does `work` in the neighbour's network, where the threads and processes that it starts stay.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let visit = || {
            move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network))
                .expect("root may enter a network that it made");
            work()
        };
        thread::scope(|scope| scope.spawn(visit).join())
            .unwrap_or_else(|panic| resume_unwind(panic))
    }
}
