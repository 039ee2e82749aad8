//! Benchmarks that measure Bulkhead and stock Kubernetes in the same run.

mod compare;
mod decision;
mod gate;
mod load;
mod pods;
mod reach;
mod rollout;
mod scale;
mod start_up;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Subcommand;
use testkit::isolation;

const MEBIBYTE: f64 = 1024.0 * 1024.0;
const NO_STOCK: &str = "stock is missing; scripts/test installs it";

#[derive(Subcommand)]
pub(crate) enum Benchmark {
    /// Start-up, memory and the cost of each kind of request, held to their targets. Needs root.
    Compare(compare::Arguments),
    /// Synced writes a second and memory of the gate and of etcd, and the gate's file under a
    /// million overwrites. Needs root.
    Gate(gate::Arguments),
    /// Time until a pod runs and sees a changed Secret, and the memory of idle pods. Needs root.
    Pods(pods::Arguments),
    /// Time of one authorization decision in a large cluster. It has no peer.
    Decision,
    /// Time of `bulkhead reach` on a snapshot of a large cluster. It has no peer.
    Reach(reach::Arguments),
    /// Time to bind a large Deployment to simulated nodes, and the cost of idling. Needs root.
    Rollout(rollout::Arguments),
    /// One server under thousands of simulated agents, and their return after a restart. Needs root.
    Scale(scale::Arguments),
    /// Time to /readyz and resident memory of an empty control plane. Needs root.
    StartUp(start_up::Arguments),
}

pub(crate) fn run(benchmark: &Benchmark) -> Result<()> {
    match benchmark {
        Benchmark::Compare(arguments) => compare::run(arguments),
        Benchmark::Gate(arguments) => gate::run(arguments),
        Benchmark::Pods(arguments) => pods::run(arguments),
        Benchmark::Decision => decision::run(),
        Benchmark::Reach(arguments) => reach::run(arguments),
        Benchmark::Rollout(arguments) => rollout::run(arguments),
        Benchmark::Scale(arguments) => scale::run(arguments),
        Benchmark::StartUp(arguments) => start_up::run(arguments),
    }
}

#[derive(clap::Args)]
struct Binary {
    /// The binary to measure, from a release build.
    #[arg(long, value_name = "PATH")]
    bulkhead: PathBuf,
}

impl Binary {
    /// Finds it, and moves this thread into a network of its own in which to run it.
    fn isolated(&self) -> Result<PathBuf> {
        let given = &self.bulkhead;
        let binary = given.canonicalize().with_context(|| format!("no {}", given.display()))?;
        isolation::enter()
            .context("the benchmark runs in a network namespace, which needs root")?;
        Ok(binary)
    }
}

/// Says how far a long run has come, apart from its figures.
fn progress(news: impl Display) {
    let _ = writeln!(io::stderr(), "{news}");
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

fn idle(time: Duration) {
    #[expect(clippy::disallowed_methods, reason = "the idle time is what is being measured")]
    std::thread::sleep(time);
}
