//! The agent's own process, which is the same whichever command has started it.

use rustix::process::{
    DumpableBehavior, Resource, Rlimit, getrlimit, set_dumpable_behavior, setrlimit,
};

/// Some hosts allow a billion, and some programs close every descriptor up to their limit.
const MOST_OPEN_FILES: u64 = 1 << 20;

pub(crate) fn prepare() {
    // A core dump would put every Secret in memory on a disk. Only a bad argument fails this.
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    // When memory runs out the kernel is to kill any container first. Some hosts do not allow this.
    let _ = std::fs::write("/proc/self/oom_score_adj", "-999");
    // The usual soft limit of 1,024 is too low for a full node, and for many a container.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = Some(maximum.unwrap_or(u64::MAX).min(MOST_OPEN_FILES));
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}
