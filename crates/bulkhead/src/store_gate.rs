//! `bulkhead store`: [`serve`] runs the gate, and [`admin`] does for it what etcdctl cannot.

mod admin;
mod retention;
mod serve;

use anyhow::Result;
use tracing::level_filters::LevelFilter;

use crate::client::Outcome;

pub(crate) const AFTER_HELP: &str = "\
Users, roles and ranges of keys are managed with etcdctl.

Examples:
  bulkhead store serve --data-dir ./gate
  bulkhead store grant kubernetes --preset kube-apiserver
  bulkhead store auth enable";

const AUTH_HELP: &str = "\
Examples:
  bulkhead store auth enable --dry-run
  bulkhead store auth enable";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Serve the etcd v3 API, from a store in a folder or in front of an etcd cluster
    #[command(after_help = "\
Examples:
  bulkhead store serve --data-dir ./gate
  bulkhead store serve --etcd-endpoints http://127.0.0.1:2379 --listen-client-urls http://127.0.0.1:2479
  bulkhead store serve --config /etc/bulkhead/gate.yaml")]
    Serve(Box<serve::Arguments>),
    /// Let a role make single calls, such as KV/Compact, or give it a preset
    #[command(after_help = "\
Examples:
  bulkhead store grant kubernetes --preset kube-apiserver --user root:PASSWORD
  bulkhead store grant backups Maintenance/Snapshot --user root:PASSWORD")]
    Grant(admin::Change),
    /// Take calls, or a preset, from a role
    #[command(after_help = "\
Examples:
  bulkhead store revoke backups Maintenance/Snapshot --user root:PASSWORD")]
    Revoke(admin::Change),
    /// List the roles, with their ranges of keys and their calls
    #[command(after_help = "\
Examples:
  bulkhead store roles --user root:PASSWORD")]
    Roles(admin::Options),
    /// Manage authentication
    #[command(subcommand, after_help = AUTH_HELP)]
    Auth(Auth),
}

#[derive(clap::Subcommand)]
pub(crate) enum Auth {
    /// Turn authentication on, and warn of each recent client that this breaks
    #[command(after_help = AUTH_HELP)]
    Enable {
        /// Only warn, and exit with 1 if there is anything to warn of
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        options: admin::Options,
    },
}

pub(crate) fn run(command: Command, log: LevelFilter) -> Result<Outcome> {
    match command {
        Command::Serve(arguments) => serve::run(*arguments, log),
        Command::Grant(change) => change.grant(),
        Command::Revoke(change) => change.revoke(),
        Command::Roles(options) => options.list_roles(),
        Command::Auth(Auth::Enable { dry_run, options }) => options.enable_authentication(dry_run),
    }
}
