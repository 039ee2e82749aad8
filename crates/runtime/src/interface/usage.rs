use std::time::Duration;

/// What a container, or a pod as a whole, consumes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The working set: all that is charged to it, less the cached files that it has not used
    /// lately.
    pub memory_bytes: u64,
    /// The processor time since it started.
    pub cpu: Duration,
    /// Threads included.
    pub processes: u64,
}

/// What some files take on their disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DiskUsage {
    pub bytes: u64,
    pub inodes: u64,
}
