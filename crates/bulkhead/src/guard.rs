//! `bulkhead guard`: [`init`] fills a [`folder`], and [`serve`] answers the API server from it.

mod folder;
mod init;
mod serve;

use anyhow::Result;
use tracing::level_filters::LevelFilter;

pub(crate) const AFTER_HELP: &str = "\
Run it on each machine that has a kube-apiserver. Start in audit mode, and read its log.

Examples:
  bulkhead guard init --dir /etc/bulkhead-guard --listen 127.0.0.1:7443
  bulkhead guard run --dir /etc/bulkhead-guard --kubeconfig /etc/bulkhead-guard/guard.kubeconfig
  bulkhead guard init --dir /etc/bulkhead-guard --listen 127.0.0.1:7443 --mode enforce";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write the guard's certificates and the API server's configuration, or change the mode
    #[command(after_help = "\
Examples:
  bulkhead guard init --dir /etc/bulkhead-guard --listen 127.0.0.1:7443
  bulkhead guard init --dir /etc/bulkhead-guard --listen 127.0.0.1:7443 --mode enforce")]
    Init(init::Arguments),
    /// Answer the API server's webhook calls, in the foreground
    #[command(after_help = "\
Examples:
  bulkhead guard run --dir /etc/bulkhead-guard --kubeconfig /etc/bulkhead-guard/guard.kubeconfig
  bulkhead guard run --config /etc/bulkhead/guard.yaml")]
    Run(serve::Arguments),
}

pub(crate) fn run(command: Command, log: LevelFilter) -> Result<()> {
    match command {
        Command::Init(arguments) => init::run(&arguments),
        Command::Run(arguments) => serve::run(&arguments, log),
    }
}
