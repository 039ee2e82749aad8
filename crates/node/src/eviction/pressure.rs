//! The conditions by which a node says that it is short of something. No I/O.

use std::time::Duration;

use tokio::time::Instant;

use super::Signal;

/// One of those conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pressure {
    Memory,
    Disk,
    Processes,
}

impl Pressure {
    pub(crate) const ALL: [Self; 3] = [Self::Memory, Self::Disk, Self::Processes];

    pub(crate) fn condition(self) -> &'static str {
        ["MemoryPressure", "DiskPressure", "PIDPressure"][self as usize]
    }

    /// The condition's status, reason and message.
    pub(crate) fn report(self, holds: bool) -> [&'static str; 3] {
        match (self, holds) {
            (Self::Memory, true) => ["True", "KubeletHasInsufficientMemory", "memory is short"],
            (Self::Memory, false) => ["False", "KubeletHasSufficientMemory", "memory suffices"],
            (Self::Disk, true) => ["True", "KubeletHasDiskPressure", "the disk is nearly full"],
            (Self::Disk, false) => ["False", "KubeletHasNoDiskPressure", "the disk has room"],
            (Self::Processes, true) => {
                ["True", "KubeletHasInsufficientPID", "process ids are short"]
            }
            (Self::Processes, false) => ["False", "KubeletHasSufficientPID", "process ids suffice"],
        }
    }
}

/// Those that hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pressures([bool; 3]);

impl Pressures {
    pub(crate) fn has(self, pressure: Pressure) -> bool {
        self.0[pressure as usize]
    }

    /// Each that holds.
    pub fn iter(self) -> impl Iterator<Item = Pressure> {
        Pressure::ALL.into_iter().filter(move |pressure| self.has(*pressure))
    }
}

/// When each pressure was last seen. It lingers, so that the node does not flap in and out of it.
#[derive(Debug)]
pub struct Sightings {
    linger: Duration,
    last: [Option<Instant>; 3],
}

impl Sightings {
    /// None so far.
    pub fn new(linger: Duration) -> Self {
        Self { linger, last: [None; 3] }
    }

    /// Takes the signals that are below their thresholds now, and returns what to report.
    pub fn note(&mut self, short: &[Signal], now: Instant) -> Pressures {
        for signal in short {
            self.last[signal.pressure() as usize] = Some(now);
        }
        Pressures(self.last.map(|seen| seen.is_some_and(|seen| now - seen <= self.linger)))
    }
}
