//! `bulkhead doctor`: whether a machine is fit to run Bulkhead, and how to mend it.
//!
//! Each module looks at one thing, and judges what it saw in a pure function. Looking only reads:
//! no port is bound, no lock taken, and no connection made.

mod certificates;
mod cgroups;
mod clock;
mod folder;
mod kernel;
mod nftables;
mod overlay;
mod ports;
mod swap;
mod verdict;

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use self::folder::Folder;
use self::verdict::{Status, Verdict};
use crate::client::{Format, Outcome};
use crate::{terminal, up};

pub(crate) const AFTER_HELP: &str = "\
It changes nothing and contacts nobody. It exits with 1 if there is a fault or a warning.

Examples:
  sudo bulkhead doctor
  bulkhead doctor --no-node --data-dir ./cluster --listen 0.0.0.0:8443
  bulkhead doctor -o json";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The data folder of a server or a node [default: the usual ones of `up` and `join`]
    #[arg(long, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    /// Where the API server is to listen [default: as at its last start, else 127.0.0.1:6443]
    #[arg(long, value_name = "ADDR:PORT", value_parser = up::parse_address)]
    listen: Option<SocketAddr>,
    /// Leave out what only a machine that runs pods needs
    #[arg(long)]
    no_node: bool,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Outcome> {
    let Arguments { data_dir, listen, no_node, output } = arguments;
    let folders = Folder::chosen(data_dir.as_deref())?;
    let mut verdicts = Vec::new();
    if !no_node {
        verdicts.extend([kernel::check_version(), kernel::check_rights(), cgroups::check()]);
        verdicts.extend([overlay::check(&folders), nftables::check()]);
    }
    verdicts.extend(ports::check(&folders, *listen, !no_node));
    verdicts.extend([swap::check(), clock::check()]);
    verdicts.extend(folders.iter().flat_map(certificates::check));

    output.print(&json!({"checks": verdicts}), lines(&verdicts));
    Ok(if verdicts.iter().any(Verdict::is_finding) { Outcome::No } else { Outcome::Yes })
}

fn lines(verdicts: &[Verdict]) -> Vec<String> {
    let rows = verdicts.iter().flat_map(|Verdict { check, status, message, remedy }| {
        let remedy = remedy.iter().map(|it| [String::new(), String::new(), format!("-> {it}")]);
        [[status.word().into(), (*check).into(), message.clone()]].into_iter().chain(remedy)
    });
    let count = |status| verdicts.iter().filter(|verdict| verdict.status == status).count();
    let [faults, warnings, unchecked] =
        [Status::Fault, Status::Warning, Status::Unchecked].map(count);
    let summary = format!("Faults: {faults}. Warnings: {warnings}. Not checked: {unchecked}.");
    terminal::table(rows).into_iter().chain([summary]).collect()
}
