//! The same client against Bulkhead and against stock, with the targets that Bulkhead is held to.

mod session;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use authority::{Authority, Subject};
use testkit::cluster::Cluster;
use testkit::stock::Stock;

use self::session::{Figures, GROUP, Server, USER};
use super::load::dialer::Dialer;
use super::load::layout::{MOST_NODES, MOST_PODS_PER_NODE};
use super::start_up::Starts;
use super::{Binary, NO_STOCK, load, progress, verdict};

/// The kinds of request in the order in which they are made, and by what each must be cheaper.
const REQUESTS: [(&str, f64); 4] =
    [("pod create", 10.0), ("status patch", 10.0), ("get", 10.0), ("list of all pods", 20.0)];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    binary: Binary,
    #[command(flatten)]
    starts: Starts,
    /// How many pods are created, and then patched.
    #[arg(long, default_value = "3000")]
    pods: NonZeroUsize,
    /// How many nodes watch their pods.
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..=MOST_NODES))]
    nodes: u16,
    /// How many times one pod is read.
    #[arg(long, default_value = "15000")]
    gets: NonZeroUsize,
    /// How many times all pods are listed, one list after another.
    #[arg(long, default_value = "50")]
    lists: NonZeroUsize,
    /// How many creates, patches or gets are under way at once.
    #[arg(long, default_value = "16")]
    at_once: NonZeroUsize,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let (pods, nodes) = (arguments.pods, usize::from(arguments.nodes));
    ensure!(
        pods.get() <= nodes * MOST_PODS_PER_NODE,
        "a node takes {MOST_PODS_PER_NODE} pods; give more --nodes"
    );
    load::allow_connections(nodes)?;
    let binary = arguments.binary.isolated()?;
    progress("Starting each control plane");
    let [our_start, _, their_start] = arguments.starts.measure(&binary)?;

    progress("Loading Bulkhead");
    let mut cluster = Cluster::start(&binary, &["--no-node", "--no-controllers"]);
    let admin = Dialer::from_kubeconfig(&cluster.kubeconfig())?;
    let subject = Subject { name: USER.into(), groups: vec![GROUP.into()] };
    let authority = Authority::open(cluster.data_dir().join("keys"))?;
    let user = admin.showing(&authority.issue_client(&subject, Duration::from_hours(24))?)?;
    let server = Server { admin, user, stock: None, processes: vec![cluster.process()] };
    let ours = server.measure(arguments).context("Bulkhead")?;
    drop(cluster);

    progress("Loading stock");
    let stock = Stock::start(&[]).context(NO_STOCK)?;
    let server = Server {
        admin: Dialer::from_kubeconfig(&stock.kubeconfig())?,
        user: Dialer::from_kubeconfig(&stock.kubeconfig_for(USER, GROUP))?,
        stock: Some(&stock),
        processes: stock.processes().into(),
    };
    let theirs = server.measure(arguments).context("stock")?;

    let mut out = io::stdout().lock();
    writeln!(out, "{:40}{:>10}{:>10}{:>10}{:>8}", "", "Bulkhead", "stock", "ratio", "target")?;
    let mut row = |name: &str, ours: f64, theirs: f64, target: f64| {
        write!(out, "{name:40}{ours:10.3}{theirs:10.3}")?;
        if ours == 0.0 {
            return writeln!(out, "  too little to measure");
        }
        let (ratio, target_text) = (theirs / ours, format!("1/{target}"));
        let ratio_text = format!("1/{ratio:.1}");
        writeln!(out, "{ratio_text:>10}{target_text:>8}  {}", verdict(ratio >= target))
    };
    row("start to ready, with controllers, s", our_start.seconds, their_start.seconds, 20.0)?;
    row("idle memory, with controllers, MiB", our_start.mebibytes, their_start.mebibytes, 10.0)?;
    for (index, (name, target)) in REQUESTS.into_iter().enumerate() {
        let [ours, theirs] = [&ours, &theirs].map(|it| it.requests[index].cpu_milliseconds);
        row(&format!("CPU per {name}, ms"), ours, theirs, target)?;
    }
    row("memory with those pods, MiB", ours.mebibytes_written, theirs.mebibytes_written, 5.0)?;
    row("and after the gets and lists, MiB", ours.mebibytes_read, theirs.mebibytes_read, 5.0)?;
    write_speeds(&mut out, [("Bulkhead", &ours), ("stock", &theirs)])?;
    let (at_once, [our_bytes, their_bytes]) =
        (arguments.at_once, [ours.pod_bytes, theirs.pod_bytes]);
    writeln!(out, "{pods} pods, {nodes} node watches, {at_once} requests at once.")?;
    Ok(writeln!(
        out,
        "A pod is {our_bytes} bytes of JSON from Bulkhead, {their_bytes} from stock."
    )?)
}

fn write_speeds(out: &mut impl Write, servers: [(&str, &Figures); 2]) -> io::Result<()> {
    write!(out, "\n{:28}", "")?;
    for heading in ["a second", "p50 ms", "p99 ms", "429s", "event p50", "event p99"] {
        write!(out, "{heading:>10}")?;
    }
    for (index, (name, _)) in REQUESTS.into_iter().enumerate() {
        for (server, figures) in servers {
            let it = &figures.requests[index];
            let [p50, p99] = [50, 99].map(|percent| it.answers.percentile(percent));
            write!(out, "\n{name:18}{server:10}{:10.1}{p50:10.2}{p99:10.2}", it.per_second)?;
            write!(out, "{:10}", it.throttled)?;
            if it.events.count() > 0 {
                write!(out, "{:10.2}{:10.2}", it.events.percentile(50), it.events.percentile(99))?;
            }
        }
    }
    writeln!(out, "\n")
}
