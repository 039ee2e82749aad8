//! `bulkhead completions`: a script that teaches a shell the commands and their flags.

use std::io::{self, Write};

use anyhow::{Result, anyhow};
use clap::Command;

use crate::configuration;

pub(crate) const AFTER_HELP: &str = "\
The package and the tarball bring these scripts with them.

Examples:
  bulkhead completions bash > ~/.local/share/bash-completion/completions/bulkhead
  bulkhead completions zsh > ~/.zfunc/_bulkhead     # a folder in $fpath
  bulkhead completions fish > ~/.config/fish/completions/bulkhead.fish";

const NAME: &str = "bulkhead";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The shell that will read it
    shell: Shell,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

pub(crate) fn run(Arguments { shell }: &Arguments) -> Result<()> {
    let shell = match shell {
        Shell::Bash => clap_complete::Shell::Bash,
        Shell::Zsh => clap_complete::Shell::Zsh,
        Shell::Fish => clap_complete::Shell::Fish,
    };
    // The generator would offer hidden commands too.
    let all = configuration::definition();
    let mut offered = Command::new(NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments())
        .subcommands(all.get_subcommands().filter(|it| !it.is_hide_set()));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut offered, NAME, &mut script);
    match io::stdout().write_all(&script) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow!("cannot write the script: {error}"))
        }
        _ => Ok(()),
    }
}
