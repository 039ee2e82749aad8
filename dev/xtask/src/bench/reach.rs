//! How long `bulkhead reach` takes on a snapshot of a large cluster, from its start to its exit.

mod snapshot;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use objects::meta::Meta;
use serde_json::Value;

use super::{Binary, MEBIBYTE};

const TARGET: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    binary: Binary,
    /// How many nodes there are. Each has 30 pods.
    #[arg(long, default_value_t = 5000)]
    nodes: usize,
    /// Leave the snapshot and the reports in this folder.
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
}

pub(super) fn run(Arguments { binary, nodes, keep }: &Arguments) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = keep.as_deref().unwrap_or(scratch.path());
    fs::create_dir_all(folder)?;
    let [input, json, page] =
        ["snapshot.json", "reach.json", "reach.html"].map(|it| folder.join(it));
    let mut file = BufWriter::new(File::create(&input)?);
    let pods = snapshot::write(&mut file, *nodes)?;
    file.flush()?;

    let mut command = Command::new(&binary.bulkhead);
    command.args(["reach", "-o", "json", "-f"]).arg(&input).arg("--html").arg(&page);
    let start = Instant::now();
    let status = command.stdout(File::create(&json)?).status().context("cannot run the binary")?;
    let time = start.elapsed();
    ensure!(status.success(), "bulkhead reach ended with {status}");

    let mut out = io::stdout().lock();
    let size = fs::metadata(&input)?.len() as f64 / MEBIBYTE;
    writeln!(out, "{nodes} nodes and {pods} pods, in {size:.0} MiB of JSON: {time:.2?}")?;
    let report: Value = serde_json::from_slice(&fs::read(&json)?)?;
    for rules in ["stock", "scoped"] {
        let judged = report[rules].items("/nodes");
        ensure!(judged.len() == *nodes, "only {} nodes were judged", judged.len());
        let counts = ["admin", "secrets", "other-nodes", "contained"].map(|level| {
            format!("{} {level}", judged.iter().filter(|node| node["verdict"] == level).count())
        });
        let findings = report[rules].items("/findings").len();
        writeln!(out, "{rules:8}{}; {findings} findings", counts.join(", "))?;
    }
    ensure!(report["complete"] == true, "the snapshot has gaps: {}", report["gaps"]);
    ensure!(time < TARGET, "that is not under {TARGET:?}");
    Ok(())
}
