//! `bulkhead scope suggest`: reads manifests or an [`audit`] log, and prints what
//! `policy::suggest` makes of them.

mod audit;

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use policy::suggest::{Account, Log, Manifests, Suggestion};

use crate::manifests::{self, Depth, Manifest};
use crate::terminal;

pub(crate) const AFTER_HELP: &str = "\
It prints one NodeScope for each account, and asks no cluster. Before you apply one, read the rules
that are marked LEAVES THE NODE, and the comments that are marked CHECK.

Examples:
  helm template agent ./chart -n ops | bulkhead scope suggest -f - -n ops
  bulkhead scope suggest --audit-log /var/lib/bulkhead/audit --account ops/agent > scope.yaml";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print the tightest NodeScope for an add-on's roles, or for what an audit log shows it doing
    #[command(after_help = AFTER_HELP)]
    Suggest(Arguments),
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("source").required(true).args(["filename", "audit_log"])))]
pub(crate) struct Arguments {
    /// The add-on's manifests: a file, a folder, or - for standard input
    #[arg(long, short, value_name = "PATH")]
    filename: Vec<PathBuf>,
    /// An audit log of Bulkhead or of stock Kubernetes: a file, a folder, or - for standard input
    #[arg(long, value_name = "PATH", num_args = 1..)]
    audit_log: Vec<PathBuf>,
    /// The service account to scope [default: each DaemonSet's, or the only one in the log]
    #[arg(long, value_name = "NAMESPACE/NAME")]
    account: Vec<Account>,
    /// The namespace of manifests that name none [default: the one that their bindings suggest]
    #[arg(long, short, conflicts_with = "audit_log")]
    namespace: Option<String>,
    /// Also allow the requests in the log that a NodeScope refused
    #[arg(long, conflicts_with = "filename")]
    include_refused: bool,
    /// The mode of the NodeScope
    #[arg(long, default_value = "enforce", ignore_case = true)]
    mode: Mode,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Mode {
    Enforce,
    Audit,
}

pub(crate) fn run(Command::Suggest(arguments): &Command) -> Result<()> {
    let suggestions = if arguments.filename.is_empty() {
        let mut log = Log::new(&arguments.account, arguments.include_refused);
        audit::read(&arguments.audit_log, &mut log)?;
        log.suggest()?
    } else {
        from_manifests(arguments)?
    };
    for (index, suggestion) in suggestions.iter().enumerate() {
        if index > 0 {
            terminal::say("---");
        }
        suggestion.yaml(arguments.mode == Mode::Enforce).into_iter().for_each(terminal::say);
    }
    // Whoever pipes the result into kubectl sees no comment.
    for suggestion in &suggestions {
        let warn = |text: &str| terminal::warning(format_args!("{}: {text}", suggestion.account()));
        suggestion.gaps().iter().for_each(|gap| warn(gap));
        match suggestion.leaving() {
            0 => {}
            1 => warn("1 rule leaves the node."),
            count => warn(&format!("{count} rules leave the node.")),
        }
    }
    Ok(())
}

fn from_manifests(arguments: &Arguments) -> Result<Vec<Suggestion>> {
    let mut all = Manifests::new(apiserver::default_roles(true));
    for Manifest { place, object } in manifests::read(&arguments.filename, Depth::Recursive)? {
        all.add(object).map_err(|fault| anyhow!("{place}: {fault}"))?;
    }
    Ok(all.suggest(&arguments.account, arguments.namespace.as_deref())?)
}
