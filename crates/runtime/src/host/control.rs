//! The named pipe between the engine and a shim.
//!
//! The shim holds the only reading end for as long as it lives. So the pipe also tells whether it
//! is alive and when it ends, with no process id that could have been reused.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, OFlags, mknodat, open};
use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::layout::container_file::CONTROL;

const FLAGS: OFlags = OFlags::NONBLOCK.union(OFlags::CLOEXEC);

/// What the engine can tell a shim. Older shims outlive an upgrade, so the bytes are fixed.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Order {
    Stop = b's',
    Kill = b'k',
}

/// The shim's end.
pub(crate) struct Orders(pub(crate) File);

impl Orders {
    pub(crate) fn create(container: &Path) -> io::Result<Self> {
        let path = container.join(CONTROL);
        mknodat(CWD, &path, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?;
        // Being a writer too keeps the pipe from reporting its end whenever the engine lets go.
        Ok(Self(open(&path, OFlags::RDWR | FLAGS, Mode::empty())?.into()))
    }

    /// The next order, if one is waiting.
    pub(crate) fn take(&self) -> Option<Order> {
        let mut byte = [0];
        (&self.0).read_exact(&mut byte).ok()?;
        [Order::Stop, Order::Kill].into_iter().find(|order| *order as u8 == byte[0])
    }
}

/// The engine's end.
pub(crate) struct LiveShim(File);

impl LiveShim {
    /// `None` if the container's shim has ended.
    pub(crate) fn find(container: &Path) -> io::Result<Option<Self>> {
        match open(container.join(CONTROL), OFlags::WRONLY | FLAGS, Mode::empty()) {
            Ok(pipe) => Ok(Some(Self(pipe.into()))),
            Err(Errno::NXIO | Errno::NOENT) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) fn send(&self, order: Order) -> io::Result<()> {
        match (&self.0).write_all(&[order as u8]) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result,
        }
    }

    #[allow(unsafe_code)]
    pub(crate) async fn ended(self) -> io::Result<()> {
        // SAFETY: the file owns its descriptor, and is handed over with it.
        let pipe = unsafe { AsyncFd::register_with_interest(self.0, Interest::ERROR) }?;
        pipe.ready(Interest::ERROR).await.map(drop)
    }
}
