//! A Kubernetes-compatible cluster in one binary, where losing a node loses only that node.
//!
//! This crate is the command line and the wiring between the others.
//!
//! - [`up`] runs the control plane, and starts this binary again as the node's [`agent`]. The agent
//!   in turn starts it as each container's shim, and the [`example`] runs it in a pod.
//! - [`invite`], [`join`] and [`revoke`] add and remove other machines, through [`enrolment`].
//! - [`api`] is how commands talk to a cluster, and [`kubeconfig`] how they let others do so.
//!   Those that a person points at a running cluster start from [`client`].
//! - [`store_gate`] serves a store to etcd's clients, and administers it.
//! - [`guard`] brings node scoping to a stock cluster.
//! - [`access`] has a cluster explain its decisions, and [`reach`] says what a lost node exposes.
//! - [`scope`] suggests NodeScopes, from manifests or from an audit log.
//! - [`backup`], [`restore`] and [`keys`] look after what a cluster has stored.
//! - [`doctor`] checks a machine, and [`reset`] clears one.
//! - [`configuration`] takes flags from a file and the environment; [`completions`] lists them.
//! - All that people read goes through [`terminal`], the lines of [`logging`] included.

mod access;
mod agent;
mod api;
mod backup;
mod client;
mod completions;
mod configuration;
mod doctor;
mod enrolment;
mod etcd;
mod example;
mod guard;
mod invite;
mod join;
mod keys;
mod kubeconfig;
mod logging;
mod manifests;
mod period;
mod reach;
mod reset;
mod restore;
mod revoke;
mod scope;
mod store_gate;
mod strangers;
mod terminal;
#[cfg(test)]
mod tests;
mod tls;
mod up;
mod usual_folders;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use crate::client::Outcome;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The exit status for an error. 1 is kept for an answer of "no".
const ERROR: u8 = 2;
/// The only argument of a container's shim.
const SHIM: &str = "shim";

const AFTER_HELP: &str = "\
Examples:
  bulkhead up --example    # a cluster on this machine, and what its node is refused
  bulkhead reach           # what a lost node would expose, in the cluster that kubectl uses
  bulkhead help join       # a command's flags and examples";

/// A Kubernetes-compatible cluster in one binary, where losing a node loses only that node.
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    /// How much to log on standard error: off, error, warn, info, debug or trace
    #[arg(long, global = true, env = "BULKHEAD_LOG", default_value = "warn", value_name = "LEVEL")]
    #[arg(display_order = 100)]
    log: LevelFilter,
    /// How to write the lines on standard error
    #[arg(long, global = true, env = "BULKHEAD_LOG_FORMAT", default_value = "text")]
    #[arg(value_name = "FORMAT", display_order = 101)]
    log_format: logging::Format,
    #[arg(skip)]
    origins: configuration::Origins,
}

#[derive(Subcommand)]
enum Command {
    /// Run a cluster in the foreground: store, API server, controllers and a local node
    #[command(after_help = up::AFTER_HELP)]
    Up(Box<up::Arguments>),
    /// Print a token that lets one machine join the cluster as a node
    #[command(after_help = invite::AFTER_HELP)]
    Invite(invite::Arguments),
    /// Run this machine as a node of a cluster, in the foreground
    #[command(after_help = join::AFTER_HELP)]
    Join(join::Arguments),
    /// Cut a node off and list the Secrets to rotate, or revoke a client certificate
    #[command(after_help = revoke::AFTER_HELP)]
    Revoke(revoke::Arguments),
    /// Serve a store to etcd's clients, with permissions for single calls
    #[command(subcommand, after_help = store_gate::AFTER_HELP)]
    Store(store_gate::Command),
    /// Hold DaemonSets' tokens to their nodes on a stock Kubernetes cluster
    #[command(subcommand, after_help = guard::AFTER_HELP)]
    Guard(guard::Command),
    /// Say whether a request is allowed, and why
    #[command(after_help = access::can_i::AFTER_HELP)]
    CanI(access::can_i::Arguments),
    /// List everyone who may make a request, and through what
    #[command(after_help = access::who_can::AFTER_HELP)]
    WhoCan(access::who_can::Arguments),
    /// Show what the loss of a node would expose, in any cluster or in manifests
    #[command(after_help = reach::AFTER_HELP)]
    Reach(reach::Arguments),
    /// Write the NodeScope that an add-on needs
    #[command(subcommand, after_help = scope::AFTER_HELP)]
    Scope(scope::Command),
    /// Save the running cluster in one file, in which Secrets stay sealed
    #[command(after_help = backup::AFTER_HELP)]
    Backup(backup::Arguments),
    /// Replace a stopped cluster with a backup, or put one on a new machine or store
    #[command(after_help = restore::AFTER_HELP)]
    Restore(restore::Arguments),
    /// Rotate and show the keys that seal Secrets
    #[command(after_help = keys::AFTER_HELP)]
    Keys(keys::Arguments),
    /// Issue a short-lived credential for a named user
    #[command(after_help = kubeconfig::issue::AFTER_HELP)]
    Kubeconfig(kubeconfig::issue::Arguments),
    /// Check this machine, and say how to mend what is wrong
    #[command(after_help = doctor::AFTER_HELP)]
    Doctor(doctor::Arguments),
    /// Remove what Bulkhead has made on this machine, after asking
    #[command(after_help = reset::AFTER_HELP)]
    Reset(reset::Arguments),
    /// Print the script with which a shell completes commands and flags
    #[command(after_help = completions::AFTER_HELP)]
    Completions(completions::Arguments),
    #[command(hide = true)]
    Agent(agent::Arguments),
    #[command(hide = true)]
    Example(example::Arguments),
}

fn main() -> ExitCode {
    // It forks containers, which is sound only while this is the process's one thread. It goes
    // ahead of the parser, whose tables every container would pay for in memory.
    if std::env::args_os().skip(1).eq([SHIM]) {
        return runtime::shim::main(|| mimalloc::collect(true));
    }
    run()
}

/// Apart from [`main`], so that a shim does not touch the stack that the other commands need.
#[inline(never)]
fn run() -> ExitCode {
    let parsed = configuration::parse(std::env::args_os().collect(), &|it| std::env::var_os(it));
    let CommandLine { command, log, log_format, origins } = match parsed {
        Ok(parsed) => parsed,
        Err(mistake) if mistake.use_stderr() => {
            mistake.to_string().lines().for_each(terminal::log);
            return ExitCode::from(ERROR);
        }
        Err(help) => help.exit(),
    };
    log_format.choose();
    let _ = tls::provider().install_default();
    let outcome = match command {
        Command::Up(arguments) => up::run(*arguments, log).map(|()| Outcome::Yes),
        Command::Invite(arguments) => invite::run(&arguments),
        Command::Join(arguments) => join::run(arguments, &origins, log).map(|()| Outcome::Yes),
        Command::Revoke(arguments) => revoke::run(&arguments),
        Command::Store(command) => store_gate::run(command, log),
        Command::Guard(command) => guard::run(command, log).map(|()| Outcome::Yes),
        Command::CanI(arguments) => access::can_i::run(&arguments),
        Command::WhoCan(arguments) => access::who_can::run(&arguments),
        Command::Reach(arguments) => reach::run(&arguments),
        Command::Scope(command) => scope::run(&command).map(|()| Outcome::Yes),
        Command::Backup(arguments) => backup::run(&arguments),
        Command::Restore(arguments) => restore::run(&arguments),
        Command::Keys(arguments) => keys::run(&arguments),
        Command::Kubeconfig(arguments) => kubeconfig::issue::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::Reset(arguments) => reset::run(&arguments, log),
        Command::Completions(arguments) => completions::run(&arguments).map(|()| Outcome::Yes),
        Command::Agent(arguments) => return agent::run(arguments, log),
        Command::Example(arguments) => example::run(&arguments).map(|()| Outcome::Yes),
    };
    match outcome {
        Ok(outcome) => outcome.into(),
        Err(error) => {
            terminal::error(error);
            ExitCode::from(ERROR)
        }
    }
}
