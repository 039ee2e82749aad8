//! Namespaces that keep a test off the machine's own network and mounts.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::panic::resume_unwind;
use std::{io, thread};

use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind, mount_change};
use rustix::net::{AddressFamily, SocketType};
use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

use crate::needs;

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
    // Nor may a node ask the machine's name servers.
    let _ = mount_bind("/dev/null", "/etc/resolv.conf");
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

/// The network, mounts and host name of another machine, which last as long as this does.
pub(crate) struct Namespaces([File; 3]);

impl Namespaces {
    /// New ones, with a copy of the calling thread's mounts, in which `prepare` has run.
    #[allow(unsafe_code)]
    pub(crate) fn new(host_name: &str, prepare: impl FnOnce() + Send) -> Self {
        on_a_thread(|| {
            enter().expect("the test has made namespaces before");
            // SAFETY: the table of file descriptors stays shared with the other threads.
            unsafe { unshare_unsafe(UnshareFlags::NEWUTS) }.expect("root may have a host name");
            rustix::system::sethostname(host_name.as_bytes()).expect("the host name is valid");
            prepare();
            let open = |kind| File::open(format!("/proc/thread-self/ns/{kind}"));
            Self(["net", "mnt", "uts"].map(|kind| open(kind).expect("a thread has namespaces")))
        })
    }

    /// Does `work` in them. The threads, processes and sockets that it makes stay there.
    #[allow(unsafe_code)]
    pub(crate) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        on_a_thread(|| {
            // SAFETY: as above. Only a thread with a root of its own may change its mounts.
            unsafe { unshare_unsafe(UnshareFlags::FS) }.expect("a thread may have its own root");
            for namespace in &self.0 {
                move_into_link_name_space(namespace.as_fd(), None)
                    .expect("root may enter namespaces that it made");
            }
            work()
        })
    }

    /// A path by which other programs can name the network.
    pub(crate) fn network(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.0[0].as_raw_fd())
    }
}

/// The thread bears the test's name, for the report of a skip or a failure.
fn on_a_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let named = thread::Builder::new().name(thread::current().name().unwrap_or("a test").into());
    thread::scope(|scope| named.spawn_scoped(scope, work).expect("a thread can be started").join())
        .unwrap_or_else(|panic| resume_unwind(panic))
}
