//! The real kubectl.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::needs;
use crate::process::{Finished, Process};

/// kubectl for one kubeconfig, with a home and a cache of its own.
pub struct Kubectl {
    program: PathBuf,
    kubeconfig: PathBuf,
    home: TempDir,
}

impl Kubectl {
    /// Skips the test where there is no kubectl.
    pub fn new(kubeconfig: &Path) -> Option<Self> {
        let program = needs::program("kubectl")?;
        let home = TempDir::new().expect("a temporary folder");
        Some(Self { program, kubeconfig: kubeconfig.to_owned(), home })
    }

    /// Starts it in the background, for `get -w` and `logs -f`.
    pub fn spawn(&self, arguments: &[&str]) -> Process {
        Process::spawn(self.command(arguments).stdin(Stdio::null()))
    }

    /// Runs it to its end, whether it succeeds or not.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Finished {
        self.spawn(arguments).finish()
    }

    /// Runs it to its end with `input` as its standard input.
    #[track_caller]
    pub fn run_with_input(&self, arguments: &[&str], input: &str) -> Finished {
        let mut file = tempfile::tempfile().expect("a temporary file");
        file.write_all(input.as_bytes()).and_then(|()| file.rewind()).expect("room on the disk");
        Process::spawn(self.command(arguments).stdin(file)).finish()
    }

    /// Runs it and returns its standard output. Fails the test if it fails.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        succeeded(arguments, self.run(arguments))
    }

    /// Runs `apply -f` on a manifest. Fails the test if it fails.
    #[track_caller]
    pub fn apply(&self, manifest: &str) -> String {
        let arguments = ["apply", "-f", "-"];
        succeeded(&arguments, self.run_with_input(&arguments, manifest))
    }

    /// The command, for a test that gives it streams or variables of its own.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().env("HOME", self.home.path()).env("KUBECONFIG", &self.kubeconfig);
        command.args(arguments);
        command
    }
}

#[track_caller]
fn succeeded(arguments: &[&str], finished: Finished) -> String {
    let Finished { code, stdout, stderr } = finished;
    assert_eq!(code, Some(0), "kubectl {} failed:\n{stdout}{stderr}", arguments.join(" "));
    stdout
}
