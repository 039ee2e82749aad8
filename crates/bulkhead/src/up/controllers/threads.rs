//! Threads for the controllers, apart from the server's.
//!
//! Taking in a large cluster keeps a controller busy for a second at a time, and no request should
//! have to wait behind that.

use std::io;
use std::num::NonZeroUsize;

use tokio::runtime::{Builder, EnterGuard, Runtime};

const MOST: usize = 2;

/// It is `None` only while it is dropped.
pub(super) struct Threads(Option<Runtime>);

impl Threads {
    /// They take at most half of the cores.
    pub(super) fn start() -> io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads((cores / 2).clamp(1, MOST)).thread_name("controllers").enable_time();
        Ok(Self(Some(builder.build()?)))
    }

    /// Until the guard is dropped, tasks are spawned on them.
    pub(super) fn enter(&self) -> Option<EnterGuard<'_>> {
        self.0.as_ref().map(Runtime::enter)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // This runs in a task, which must not wait for threads.
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
