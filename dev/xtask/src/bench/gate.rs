//! The gate on the embedded store beside one member of etcd, both with their defaults.

mod client;

use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use store::etcd::proto::PutRequest;
use testkit::etcd::{self, Etcd};
use testkit::gate::Gate;

use self::client::Client;
use super::{Binary, MEBIBYTE, NO_STOCK};

/// How many clients write at once, and how many writes they make together.
const LOADS: [(usize, usize); 3] = [(1, 3000), (32, 30_000), (256, 100_000)];
const CLIENTS_PER_CONNECTION: usize = 32;
/// The file is measured this many times during the overwrites.
const READINGS: usize = 50;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    binary: Binary,
    /// How many keys are written, over and over.
    #[arg(long, default_value = "10000")]
    keys: std::num::NonZeroUsize,
    /// The size of each value.
    #[arg(long, default_value_t = 256)]
    value_bytes: usize,
    /// How many more writes the gate takes while its files are measured.
    #[arg(long, default_value_t = 1_000_000)]
    overwrites: usize,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let binary = arguments.binary.isolated()?;
    let thread = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let write = |url: &str, clients, writes| thread.block_on(arguments.write(url, clients, writes));
    let etcd = Etcd::start(etcd::Options::default()).context(NO_STOCK)?;
    let gate = Gate::start(binary, &["--data-dir=.", "--listen-client-urls=http://127.0.0.1:0"]);

    let mut out = io::stdout().lock();
    writeln!(out, "{:32}{:>10}{:>10}{:>10}", "", "gate", "etcd", "ratio")?;
    let mut row = |name: &str, ours: f64, theirs: f64| {
        writeln!(out, "{name:32}{ours:10.0}{theirs:10.0}{:9.2}×", ours / theirs)
    };
    for (clients, writes) in LOADS {
        let ours = write(&gate.url, clients, writes)?;
        let theirs = write(&etcd.endpoints()[0], clients, writes)?;
        row(&format!("synced writes/s, {clients} at once"), ours, theirs)?;
    }
    let resident = [&gate.process, etcd.process(0)].map(|it| it.resident_bytes() as f64 / MEBIBYTE);
    row("resident MiB afterwards", resident[0], resident[1])?;
    drop(etcd);

    let mut sizes = Vec::new();
    for _ in 0..READINGS {
        write(&gate.url, 256, arguments.overwrites / READINGS)?;
        sizes.push(gate.disk_bytes() as f64 / MEBIBYTE);
    }
    let peak = |sizes: &[f64]| format!("{:.0}", sizes.iter().copied().fold(0.0, f64::max));
    let peaks = Vec::from_iter(sizes.chunks(READINGS / 5).map(peak)).join(", ");
    let Arguments { overwrites, keys, value_bytes, .. } = arguments;
    let resident = gate.process.resident_bytes() as f64 / MEBIBYTE;
    writeln!(out, "The gate's files at their largest in each fifth of {overwrites} overwrites:")?;
    writeln!(out, "{peaks} MiB. It then held {resident:.0} MiB of memory.")?;
    Ok(writeln!(out, "{keys} keys, with values of {value_bytes} bytes.")?)
}

impl Arguments {
    /// Returns the writes a second. Each client waits for one answer before it asks again.
    async fn write(&self, url: &str, clients: usize, writes: usize) -> Result<f64> {
        let connect = |_| Client::connect(url);
        let connections =
            try_join_all((0..clients.div_ceil(CLIENTS_PER_CONNECTION)).map(connect)).await?;
        let template = PutRequest::new("", vec![b'v'; self.value_bytes]);
        let client = |number: usize| {
            let mut connection = connections[number / CLIENTS_PER_CONNECTION].clone();
            let (template, keys) = (template.clone(), self.keys);
            tokio::spawn(async move {
                for write in (number..writes).step_by(clients) {
                    // A prime stride, so that neighbouring writes are not to neighbouring keys.
                    let key = format!("/registry/leases/bench/key-{}", write * 7919 % keys).into();
                    connection.put(&PutRequest { key, ..template.clone() }).await?;
                }
                Ok(())
            })
        };
        let start = Instant::now();
        try_join_all((0..clients).map(client)).await?.into_iter().collect::<Result<()>>()?;
        Ok(writes as f64 / start.elapsed().as_secs_f64())
    }
}
