//! What the processes of a cgroup have consumed.

use std::time::Duration;
use std::{fs, io};

use super::Cgroup;
use crate::Usage;

impl Cgroup {
    pub(crate) fn usage(&self) -> io::Result<Usage> {
        let (charged, idle, cpu) = if self.is_unified() {
            (
                self.number("memory.current", "")?,
                self.number("memory.stat", "inactive_file ")?,
                Duration::from_micros(self.number("cpu.stat", "usage_usec ")?),
            )
        } else {
            (
                self.number("memory.usage_in_bytes", "")?,
                self.number("memory.stat", "total_inactive_file ")?,
                Duration::from_nanos(self.number("cpuacct.usage", "")?),
            )
        };
        let processes = self.number("pids.current", "")?;
        Ok(Usage { memory_bytes: charged.saturating_sub(idle), cpu, processes })
    }

    /// Whether the kernel has killed one of its processes for want of memory.
    pub(crate) fn saw_oom_kill(&self) -> bool {
        let file = if self.is_unified() { "memory.events" } else { "memory.oom_control" };
        self.number(file, "oom_kill ").is_ok_and(|kills| kills > 0)
    }

    /// The number on the line of a file that starts with `label`.
    fn number(&self, name: &str, label: &str) -> io::Result<u64> {
        let text = fs::read_to_string(self.file(name)?)?;
        let number = text.lines().find_map(|line| line.strip_prefix(label)?.parse().ok());
        number.ok_or_else(|| io::Error::other(format!("{name} lacks the number {label:?}")))
    }
}
