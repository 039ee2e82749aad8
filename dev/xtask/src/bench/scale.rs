//! One server under many simulated agents: what it costs, how soon they hear of a write, and how
//! soon they are all back after a restart.

mod server;
mod trial;

use std::io::{self, Write};

use anyhow::{Result, ensure};
use clap::value_parser;

use super::load::layout::{MOST_NODES, MOST_PODS_PER_NODE};
use super::{Binary, load, progress, verdict};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    binary: Binary,
    /// The sizes of cluster to try, one after another.
    #[arg(long, value_delimiter = ',', default_value = "500,5000")]
    #[arg(value_parser = value_parser!(u16).range(1..=MOST_NODES))]
    nodes: Vec<u16>,
    /// How many pods each node has.
    #[arg(long, default_value_t = 30)]
    #[arg(value_parser = value_parser!(u16).range(1..=MOST_PODS_PER_NODE as i64))]
    pods_per_node: u16,
    /// How many Secrets each node watches. Each pod has one, so there are no more than pods.
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u16).range(1..))]
    secrets: u16,
    /// How many Services there are in all, or one for each Deployment if that is fewer.
    #[arg(long, default_value_t = 20)]
    services: usize,
    /// Leave out the watch of NodePeers, to see the cost of all else.
    #[arg(long)]
    no_peers: bool,
    /// How many pods change each second.
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..=100_000))]
    rate: u32,
    /// For how many seconds they change.
    #[arg(long, default_value_t = 60, value_parser = value_parser!(u32).range(1..=3600))]
    seconds: u32,
    /// Give up when the server holds more MiB than this.
    #[arg(long, value_name = "MIB", default_value_t = 8192)]
    memory_ceiling: u32,
    /// Give up when a stage is this many seconds late.
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    patience: u32,
}

/// What one size has shown so far.
#[derive(Default)]
struct Findings {
    figures: Vec<Figure>,
    /// What went wrong, and makes the run fail.
    faults: Vec<String>,
    /// What went wrong because the server was restarted.
    retries: Vec<String>,
}

struct Figure {
    name: &'static str,
    value: f64,
    /// What it must stay under.
    target: Option<f64>,
}

impl Findings {
    fn add(&mut self, name: &'static str, value: f64, target: Option<f64>) {
        progress(format_args!("  {name}: {value:.1}"));
        self.figures.push(Figure { name, value, target });
    }

    fn get(&self, name: &str) -> Option<&Figure> {
        self.figures.iter().find(|figure| figure.name == name)
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    // A node has one connection for its requests and one for its tunnel.
    load::allow_connections(2 * usize::from(*arguments.nodes.iter().max().unwrap_or(&0)))?;
    let binary = arguments.binary.isolated()?;
    let mut sizes = Vec::new();
    for &nodes in &arguments.nodes {
        progress(format_args!("{nodes} nodes"));
        let mut findings = Findings::default();
        if let Err(error) = trial::run(arguments, &binary, nodes.into(), &mut findings) {
            progress(format_args!("  gave up: {error:#}"));
            findings.faults.push(format!("gave up: {error:#}"));
        }
        sizes.push((nodes, findings));
    }

    let mut out = io::stdout().lock();
    write_table(&mut out, &sizes)?;
    let Arguments { pods_per_node, rate, seconds, no_peers, .. } = arguments;
    let peers = if *no_peers { " Unlike agents, the nodes did not watch their peers." } else { "" };
    writeln!(out, "{pods_per_node} pods a node; {rate} changes a second for {seconds} s.{peers}")?;
    for (nodes, Findings { faults, retries, .. }) in &sizes {
        for (heading, lines) in [("Retried around the restart", retries), ("FAULTS", faults)] {
            if !lines.is_empty() {
                writeln!(out, "\n{heading}, at {nodes} nodes:\n  {}", lines.join("\n  "))?;
            }
        }
    }
    ensure!(sizes.iter().all(|(_, it)| it.faults.is_empty()), "the run had faults; see above");
    Ok(())
}

/// The last column is how many times larger a figure is at the last size than at the first.
fn write_table(out: &mut impl Write, sizes: &[(u16, Findings)]) -> io::Result<()> {
    let mut rows: Vec<&Figure> = Vec::new();
    for figure in sizes.iter().flat_map(|(_, findings)| &findings.figures) {
        if rows.iter().all(|row| row.name != figure.name) {
            rows.push(figure);
        }
    }
    write!(out, "{:52}{:>8}", "", "target")?;
    sizes.iter().try_for_each(|(nodes, _)| write!(out, "{nodes:>6} nodes{:7}", ""))?;
    writeln!(out, "{:>8}", "growth")?;
    for Figure { name, target, .. } in rows {
        write!(out, "{name:52}{:>8}", target.map_or(String::new(), |it| format!("< {it}")))?;
        let values = Vec::from_iter(sizes.iter().map(|(_, it)| Some(it.get(name)?.value)));
        for value in &values {
            let Some(value) = *value else {
                write!(out, "{:>12}{:7}", "-", "")?;
                continue;
            };
            write!(out, "{value:12.1} {:6}", target.map_or("", |target| verdict(value < target)))?;
        }
        match values[..] {
            [Some(first), .., Some(last)] if first > 0.0 => writeln!(out, "{:7.1}×", last / first)?,
            _ => writeln!(out)?,
        }
    }
    Ok(())
}
