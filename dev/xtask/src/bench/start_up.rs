//! How long an empty control plane takes to become ready on a new folder, and what it then holds.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use testkit::cluster::Cluster;
use testkit::stock::{Component, Stock};

use super::{Binary, MEBIBYTE, NO_STOCK, idle};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    binary: Binary,
    #[command(flatten)]
    starts: Starts,
}

#[derive(clap::Args)]
pub(super) struct Starts {
    /// How many times to start each. The medians are printed.
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,
    /// How many seconds after being ready memory is read.
    #[arg(long, default_value_t = 5)]
    settle: u64,
}

/// One start.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) seconds: f64,
    pub(super) mebibytes: f64,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let binary = arguments.binary.isolated()?;
    let [ours, server, whole] = arguments.starts.measure(&binary)?;
    let mut out = io::stdout().lock();
    writeln!(out, "{:44}{:>10}{:>13}{:>10}{:>10}", "", "ready", "resident", "time", "memory")?;
    for (name, Sample { seconds, mebibytes }) in [
        ("bulkhead up --no-node", ours),
        ("etcd and kube-apiserver", server),
        ("those, the controller manager and scheduler", whole),
    ] {
        let (time, memory) = (seconds / ours.seconds, mebibytes / ours.mebibytes);
        writeln!(out, "{name:44}{seconds:8.3} s{mebibytes:9.1} MiB{time:9.1}×{memory:9.1}×")?;
    }
    let Starts { runs, settle } = arguments.starts;
    Ok(writeln!(out, "Medians of {runs} runs; memory {settle} s after ready.")?)
}

impl Starts {
    /// The medians of Bulkhead, of stock's store and server, and of its whole control plane.
    pub(super) fn measure(&self, binary: &Path) -> Result<[Sample; 3]> {
        let settle = Duration::from_secs(self.settle);
        let (mut ours, mut server, mut whole) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..self.runs.get() {
            ours.push(start_bulkhead(binary, settle));
            let stock = start_stock(settle).context(NO_STOCK)?;
            server.push(stock[0]);
            whole.push(stock[1]);
        }
        Ok([ours, server, whole].map(|samples| median(&samples)))
    }
}

fn start_bulkhead(binary: &Path, settle: Duration) -> Sample {
    let start = Instant::now();
    let mut cluster = Cluster::start(binary, &["--no-node"]);
    let ready = start.elapsed();
    idle(settle);
    Sample::new(ready, cluster.process().resident_bytes())
}

/// The store and the server, and then the whole control plane.
fn start_stock(settle: Duration) -> Option<[Sample; 2]> {
    let start = Instant::now();
    let stock = Stock::start(&[])?;
    let serving = start.elapsed();
    let kubeconfig = stock.kubeconfig();
    let mut components =
        [Component::controller_manager(&kubeconfig, &[])?, Component::scheduler(&kubeconfig, &[])?];
    components.iter_mut().for_each(Component::wait_until_ready);
    let ready = start.elapsed();
    idle(settle);
    let server = stock.resident_bytes();
    let clients: u64 = components.iter_mut().map(|each| each.process().resident_bytes()).sum();
    Some([Sample::new(serving, server), Sample::new(ready, server + clients)])
}

fn median(samples: &[Sample]) -> Sample {
    let middle = |figure: fn(&Sample) -> f64| {
        let mut figures: Vec<_> = samples.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    };
    Sample { seconds: middle(|each| each.seconds), mebibytes: middle(|each| each.mebibytes) }
}

impl Sample {
    fn new(ready: Duration, bytes: u64) -> Self {
        Self { seconds: ready.as_secs_f64(), mebibytes: bytes as f64 / MEBIBYTE }
    }
}
