//! `bulkhead reset`: removes what a server or a node has made on this machine.
//!
//! Each [`target`] is recognised and locked, and its [`contents`] sorted into what goes and what
//! stays, before the [`listing`] is shown. Nothing is changed until the answer is yes, and then only
//! if the folder is still in its [`place`].

mod contents;
mod listing;
mod place;
mod target;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use tracing::level_filters::LevelFilter;

use self::target::Target;
use crate::client::Outcome;
use crate::{logging, terminal, usual_folders};

pub(crate) const AFTER_HELP: &str = "\
It lists what will go, and asks. The data of local volumes goes too, and nothing can be undone.
Stop `bulkhead up` or `join` first.

Examples:
  sudo bulkhead reset
  sudo bulkhead reset --data-dir ./cluster --yes";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The data folder of a server or a node [default: that of `up`, and for root that of `join` too]
    #[arg(long, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    /// Do not ask
    #[arg(long)]
    yes: bool,
}

pub(crate) fn run(arguments: &Arguments, log: LevelFilter) -> Result<Outcome> {
    logging::start(log);
    let thread = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    thread.block_on(reset(arguments))
}

async fn reset(Arguments { data_dir, yes }: &Arguments) -> Result<Outcome> {
    let mut targets = Vec::new();
    for folder in folders(data_dir.as_ref())? {
        match Target::take(&folder).await? {
            Some(target) => targets.push(target),
            None => terminal::say(format_args!("Nothing to remove in {}.", folder.display())),
        }
    }
    if targets.is_empty() {
        return Ok(Outcome::Yes);
    }
    targets.iter().flat_map(listing::of).for_each(terminal::say);
    if !yes && !is_confirmed()? {
        terminal::say("Nothing was changed.");
        return Ok(Outcome::No);
    }
    for target in &targets {
        target.remove().await?;
        terminal::say(format_args!("Reset {}.", target.root.display()));
    }
    Ok(Outcome::Yes)
}

fn folders(given: Option<&PathBuf>) -> Result<Vec<PathBuf>> {
    if let Some(given) = given {
        return Ok(vec![given.clone()]);
    }
    // Whoever has set one of these has a cluster in mind that may not be the usual one.
    for variable in ["BULKHEAD_DATA_DIR", "BULKHEAD_CONFIG"] {
        ensure!(
            std::env::var_os(variable).is_none(),
            "{variable} is set, and reset does not read it; name the folder with --data-dir \
             (nothing was changed)"
        );
    }
    let joined = rustix::process::geteuid().is_root().then(|| usual_folders::NODE.into());
    Ok([usual_folders::own()?].into_iter().chain(joined).collect())
}

fn is_confirmed() -> Result<bool> {
    ensure!(
        io::stdin().is_terminal(),
        "there is no terminal to ask at; give --yes to remove all this (nothing was changed)"
    );
    terminal::log("This cannot be undone. Type yes to go on:");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim() == "yes")
}
