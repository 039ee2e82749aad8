//! What the processes of a cgroup may consume.

use std::io;

use super::Cgroup;
use crate::Resources;
use crate::host::{if_present, set};

pub(crate) const CPU_PERIOD_MICROS: u64 = 100_000;
/// The bounds that the kernel puts on each setting.
const CPU_QUOTA_MICROS: (u64, u64) = (1000, 1 << 43);
const CPU_SHARES: (u64, u64) = (2, 262_144);
const HIGHEST_CPU_WEIGHT: u64 = 10_000;
const MOST_PROCESSES: u64 = 1 << 22;

pub(crate) fn cpu_shares(millis: u64) -> u64 {
    (millis.saturating_mul(1024) / 1000).clamp(CPU_SHARES.0, CPU_SHARES.1)
}

/// In microseconds of each period.
pub(crate) fn cpu_quota(millis: u64) -> u64 {
    (millis.saturating_mul(CPU_PERIOD_MICROS) / 1000).clamp(CPU_QUOTA_MICROS.0, CPU_QUOTA_MICROS.1)
}

impl Cgroup {
    pub(crate) fn limit(&self, resources: Resources) -> io::Result<()> {
        let unified = self.is_unified();
        if let Some(bytes) = resources.memory_limit_bytes {
            self.set(if unified { "memory.max" } else { "memory.limit_in_bytes" }, bytes)?;
            // Without swap accounting these are missing. The second is for memory and swap together.
            if_present(match unified {
                true => self.set("memory.swap.max", 0),
                false => self.set("memory.memsw.limit_in_bytes", bytes),
            })?;
        }
        if let Some(millis) = resources.cpu_request_millis {
            let ((least, most), shares) = (CPU_SHARES, cpu_shares(millis));
            let weight = 1 + (shares - least) * (HIGHEST_CPU_WEIGHT - 1) / (most - least);
            if unified { self.set("cpu.weight", weight) } else { self.set("cpu.shares", shares) }?;
        }
        if let Some(millis) = resources.cpu_limit_millis {
            // The period is the kernel's default in both versions.
            self.set(if unified { "cpu.max" } else { "cpu.cfs_quota_us" }, cpu_quota(millis))?;
        }
        resources.pids_limit.map_or(Ok(()), |most| self.set("pids.max", most.min(MOST_PROCESSES)))
    }

    /// Has the kernel kill all its processes when it kills one for want of memory. Version 1 cannot.
    pub(crate) fn perish_together(&self) -> io::Result<()> {
        if self.is_unified() {
            if_present(self.set("memory.oom.group", 1))?;
        }
        Ok(())
    }

    pub(super) fn set(&self, name: &str, value: impl ToString) -> io::Result<()> {
        let named = |error: io::Error| io::Error::new(error.kind(), format!("{name}: {error}"));
        set(self.file(name)?, value).map_err(named)
    }
}
