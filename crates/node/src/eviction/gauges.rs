//! How much the machine has left, and how much each pod uses.

use std::fs;
use std::path::{Path, PathBuf};

use runtime::DiskUsage;

use super::Signal;
use super::limits::DiskUse;
use crate::agent::Agent;
use crate::folder::PodFolder;
use crate::pod::worker::Snapshot;
use crate::volumes::plain;

pub(crate) struct Level {
    pub(crate) left: u64,
    pub(crate) capacity: u64,
}

pub(crate) fn machine(signal: Signal, data_folder: &Path) -> Option<Level> {
    let disk = || rustix::fs::statvfs(data_folder).ok();
    match signal {
        Signal::Memory => {
            let table = fs::read_to_string("/proc/meminfo").ok()?;
            let bytes = |name| Some(number_after(&table, name)? * 1024);
            Some(Level { left: bytes("MemAvailable:")?, capacity: bytes("MemTotal:")? })
        }
        Signal::Disk => disk().map(|disk| Level {
            left: disk.f_bavail * disk.f_frsize,
            capacity: disk.f_blocks * disk.f_frsize,
        }),
        Signal::Inodes => disk().map(|disk| Level { left: disk.f_favail, capacity: disk.f_files }),
        Signal::Processes => {
            let read = |path, before| number_after(&fs::read_to_string(path).ok()?, before);
            let ids = read("/proc/sys/kernel/pid_max", "")?;
            let capacity = ids.min(read("/proc/sys/kernel/threads-max", "")?);
            Some(Level { left: capacity.saturating_sub(read("/proc/loadavg", "/")?), capacity })
        }
    }
    // Some file systems have no fixed number of inodes, and report none.
    .filter(|level| level.capacity > 0)
}

fn number_after(text: &str, before: &str) -> Option<u64> {
    text.split_once(before)?.1.split_whitespace().next()?.parse().ok()
}

/// What cannot be measured counts as nothing.
pub(super) async fn pod(agent: &Agent, pod: &Snapshot, folder: &PodFolder, signal: Signal) -> u64 {
    let usage = async || agent.runtime.sandbox_usage(pod.state.sandbox()?).await.ok();
    match signal {
        Signal::Memory => usage().await.map_or(0, |usage| usage.memory_bytes),
        Signal::Processes => usage().await.map_or(0, |usage| usage.processes),
        Signal::Disk => disk(agent, pod, folder).await.bytes(),
        Signal::Inodes => disk(agent, pod, folder).await.inodes,
    }
}

pub(super) async fn disk(agent: &Agent, snapshot: &Snapshot, folder: &PodFolder) -> DiskUse {
    let Snapshot { pod, state, .. } = snapshot;
    let etc = measure(Some(folder.etc())).await.map_or(0, |usage| usage.bytes);
    let mut used = DiskUse { etc, ..DiskUse::default() };
    for (name, runs) in &state.history().containers {
        let layer = match &runs.latest.id {
            Some(id) => agent.runtime.disk_usage(id).await.ok(),
            None => None,
        };
        let logs = measure(agent.logs.folder(pod, name).ok()).await;
        let message = measure(folder.termination_message(name).ok()).await;
        for DiskUsage { bytes, inodes } in [layer, logs, message].into_iter().flatten() {
            *used.containers.entry(name.clone()).or_default() += bytes;
            used.inodes += inodes;
        }
    }
    let volumes: Vec<_> = plain::on_disk(pod).map(|(name, _)| name).collect();
    for name in volumes {
        if let Some(DiskUsage { bytes, inodes }) = measure(folder.volume(name).ok()).await {
            used.volumes.insert(name.to_owned(), bytes);
            used.inodes += inodes;
        }
    }
    used
}

async fn measure(path: Option<PathBuf>) -> Option<DiskUsage> {
    let path = path?;
    tokio::task::spawn_blocking(move || runtime::measure_tree(&path)).await.ok()?.ok()
}
