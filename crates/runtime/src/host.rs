//! The machine and the data folder, as the engines and the shims use them.

pub(crate) mod account;
pub(crate) mod cgroup;
pub(crate) mod child;
pub(crate) mod control;
pub(crate) mod handover;
pub(crate) mod ids;
pub(crate) mod layout;
pub(crate) mod mount;
pub(crate) mod namespaces;
pub(crate) mod preflight;
pub(crate) mod program;
pub(crate) mod record;
pub(crate) mod root;
pub(crate) mod sysctls;
pub(crate) mod tree;
pub(crate) mod turns;

use std::fs::{self, File};
use std::io::{self, Write};
use std::panic;
use std::path::Path;

use tokio::task::JoinHandle;

/// Runs blocking work off the async threads. It goes on if the caller gives up.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    outcome(tokio::task::spawn_blocking(work)).await
}

/// Waits for a task, and passes its panic on.
pub(crate) async fn outcome<T>(task: JoinHandle<T>) -> T {
    match task.await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(reason)) => panic::resume_unwind(reason),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Differs each time the machine starts.
pub(crate) fn boot_id() -> io::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
}

/// Writes to one of the kernel's own files, which takes its value in one piece and is never made.
pub(crate) fn set(path: impl AsRef<Path>, value: impl ToString) -> io::Result<()> {
    File::options().write(true).open(path)?.write_all(value.to_string().as_bytes())
}

/// Turns "not found" into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// The outcome of a C call that returns -1 and sets `errno`.
pub(crate) fn checked(status: impl Into<i64>) -> io::Result<()> {
    if status.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
