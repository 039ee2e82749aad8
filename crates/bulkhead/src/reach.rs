//! `bulkhead reach`: what the loss of a node exposes.
//!
//! Objects come from a [`cluster`] or from [`files`], and long lists of them through [`listing`].
//! `policy::reach` judges. The report is printed as [`text`] or JSON, and drawn as a [`page`].

mod cluster;
mod files;
mod listing;
mod page;
mod progress;
mod text;

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use policy::Rules;
use policy::reach::{self, Level, Origin, Report};
use serde::Serialize;

use self::progress::Progress;
use crate::client::{self, Format, Outcome};
use crate::terminal;

pub(crate) const AFTER_HELP: &str = "\
Verdicts, the worst last: contained, other-nodes (changes other nodes or their pods), secrets (reads
Secrets that its pods do not use), admin. It only reads, and asks for no Secret's contents.

Examples:
  bulkhead reach                      # every node of the current cluster
  bulkhead reach edge-1               # one node, with all that it can read and change
  bulkhead reach --html reach.html    # also draw the paths, stock beside scoped
  helm template app ./chart -n app | bulkhead reach -f - -n app --stock --fail-on secrets";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The node to judge [default: all]
    node: Option<String>,
    /// Judge manifests instead of a cluster: a file, a folder, or - for standard input
    #[arg(long, short, value_name = "PATH", conflicts_with_all = ["kubeconfig", "context"])]
    filename: Vec<PathBuf>,
    /// The namespace of manifests that name none [default: the one that their bindings suggest]
    #[arg(long, short, requires = "filename")]
    namespace: Option<String>,
    /// Judge by stock Kubernetes' rules, as is done anyway for a cluster that is not Bulkhead
    #[arg(long)]
    stock: bool,
    /// Exit with 1 at this verdict or worse, and otherwise with 2 if something could not be read
    #[arg(long, value_name = "LEVEL")]
    fail_on: Option<Threshold>,
    /// With --fail-on, also exit with 2 if a right is not judged
    #[arg(long, requires = "fail_on")]
    strict: bool,
    /// Also write the report as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    client: client::Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Threshold {
    OtherNodes,
    Secrets,
    Admin,
}

/// A report, and what it is of.
#[derive(Serialize)]
struct Judged {
    source: String,
    #[serde(flatten)]
    report: Report,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Outcome> {
    let mut progress = Progress::new();
    let (source, origin, snapshot) = if arguments.filename.is_empty() {
        arguments.client.run(async |client| {
            let origin = cluster::identify(client).await?;
            Ok((client.server.clone(), origin, cluster::read(client, origin, &mut progress).await?))
        })?
    } else {
        let (paths, namespace) = (&arguments.filename, arguments.namespace.as_deref());
        (files::title(paths), Origin::Files, files::read(paths, namespace, &mut progress)?)
    };
    let is_stock = arguments.stock || matches!(origin, Origin::Stock { .. });
    let rules = if is_stock { Rules::Stock } else { Rules::Scoped };
    let report = reach::judge(snapshot, arguments.node.as_deref(), rules, |done, all| {
        progress.show(format_args!("Judging nodes: {}%", 100 * done / all));
    })?;
    drop(progress);

    let judged = Judged { source, report };
    match arguments.client.output {
        Format::Text => text::lines(&judged).into_iter().for_each(terminal::say),
        Format::Json => terminal::json(&judged),
    }
    if let Some(path) = &arguments.html {
        fs::write(path, page::render(&judged)?)
            .map_err(|error| anyhow!("cannot write {}: {error}", path.display()))?;
    }
    arguments.fail_on.map_or(Ok(Outcome::Yes), |it| gate(&judged.report, it, arguments.strict))
}

/// A verdict that may be too good never passes in silence.
fn gate(report: &Report, threshold: Threshold, is_strict: bool) -> Result<Outcome> {
    let limit = match threshold {
        Threshold::OtherNodes => Level::OtherNodes,
        Threshold::Secrets => Level::Secrets,
        Threshold::Admin => Level::Admin,
    };
    if report.verdict >= limit {
        return Ok(Outcome::No);
    }
    ensure!(report.complete, "cannot rule out {limit}: {}", report.gaps.join("; "));
    if report.chosen().nodes.iter().any(|node| node.unjudged) {
        let doubt = "some rights change shared objects to an effect that is not judged";
        ensure!(!is_strict, "cannot rule out {limit}: {doubt}; the report lists them");
        terminal::warning(format_args!(
            "{doubt}; the report lists them, and --strict fails on them"
        ));
    }
    Ok(Outcome::Yes)
}

/// Reads as `1 node` or `2 nodes`.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
