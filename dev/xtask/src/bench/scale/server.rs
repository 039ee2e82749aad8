//! The server under trial, and the waiting on it, which ends if it dies, swells or falls behind.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use testkit::cluster::Cluster;
use testkit::process::{Process, Signal};

use super::Arguments;
use crate::bench::load::dialer::Dialer;
use crate::bench::{MEBIBYTE, idle, progress};

/// Not among the ports that clients are given, or one of them could take it during a restart.
const ADDRESS: &str = "127.0.0.1:6443";
const POLL: Duration = Duration::from_millis(50);
const NEWS: Duration = Duration::from_secs(10);

pub(super) struct Server {
    process: Process,
    /// Its folder and its command line.
    cluster: Cluster,
    ceiling: f64,
    patience: Duration,
    /// The most MiB that it has held since this was last reset.
    pub(super) peak: f64,
}

/// How a stage stands.
pub(super) enum Stage<T> {
    /// How far it has come, in words.
    At(String),
    Done(T),
}

impl Server {
    /// Starts it with no controllers, and returns the administrator's way to it.
    pub(super) fn start(binary: &Path, arguments: &Arguments) -> Result<(Self, Dialer)> {
        let mut cluster = Cluster::new(binary, &["--no-node"]);
        cluster.listen_on(ADDRESS);
        let mut process = Process::spawn(cluster.command().arg("--no-controllers"));
        process.wait_for_line("KUBECONFIG=");
        let admin = Dialer::from_kubeconfig(&cluster.kubeconfig())?;
        let patience = Duration::from_secs(arguments.patience.into());
        let ceiling = arguments.memory_ceiling.into();
        Ok((Self { process, cluster, ceiling, patience, peak: 0.0 }, admin))
    }

    /// Kills it and starts it with its controllers. Returns the moment between the two.
    pub(super) fn restart(&mut self) -> Instant {
        self.process.signal(Signal::KILL);
        self.process.finish();
        let start = Instant::now();
        self.process = Process::spawn(&mut self.cluster.command());
        start
    }

    pub(super) fn mebibytes(&self) -> f64 {
        self.process.resident_bytes() as f64 / MEBIBYTE
    }

    pub(super) fn cpu_time(&self) -> Duration {
        self.process.cpu_time()
    }

    /// Waits for a stage that takes at least the time `due`.
    pub(super) fn wait<T>(
        &mut self,
        what: &str,
        due: Duration,
        mut stage: impl FnMut() -> Stage<T>,
    ) -> Result<T> {
        progress(format_args!("  {what}"));
        let (start, mut told) = (Instant::now(), Instant::now());
        loop {
            if let Some(status) = self.process.status() {
                let log = self.process.stderr();
                bail!("{what}: the server ended ({status}): {}", log.lines().last().unwrap_or(""));
            }
            let (mebibytes, ceiling) = (self.mebibytes(), self.ceiling);
            self.peak = self.peak.max(mebibytes);
            let at = match stage() {
                Stage::At(at) => at,
                Stage::Done(outcome) => return Ok(outcome),
            };
            let state = format!("{at} after {:.0?}, in {mebibytes:.0} MiB", start.elapsed());
            ensure!(mebibytes <= ceiling, "{what}: past --memory-ceiling {ceiling}, at {state}");
            let is_in_time = start.elapsed() < due + self.patience;
            ensure!(is_in_time, "{what}: the server did not keep up (--patience), at {state}");
            if told.elapsed() > NEWS {
                progress(format_args!("    {state}"));
                told = Instant::now();
            }
            idle(POLL);
        }
    }
}
