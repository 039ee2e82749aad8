//! `bulkhead store serve`, as a process.
//!
//! Call [`isolation::enter`](crate::isolation::enter) first.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::process::Process;

/// A running gate. Dropping it kills it.
pub struct Gate {
    /// Its process.
    pub process: Process,
    /// The first URL that it serves.
    pub url: String,
    command: Command,
    folder: TempDir,
}

impl Gate {
    /// Starts it in a folder of its own, which `--data-dir .` names, and waits until it serves.
    pub fn start(binary: impl AsRef<OsStr>, flags: &[&str]) -> Self {
        let folder = TempDir::new().expect("a temporary folder");
        let mut command = Command::new(binary);
        command.env_clear().current_dir(&folder).stdin(Stdio::null());
        command.args(["store", "serve", "--bcrypt-cost=4"]).args(flags);
        let (process, url) = serve(&mut command);
        Self { process, url, command, folder }
    }

    /// Kills it without warning, lets `meanwhile` at the store's folder, and starts it again.
    pub fn restart(&mut self, meanwhile: impl FnOnce(&Path)) {
        self.process.kill();
        meanwhile(&self.store());
        (self.process, self.url) = serve(&mut self.command);
    }

    /// The size of the embedded store's files.
    pub fn disk_bytes(&self) -> u64 {
        let files = fs::read_dir(self.store()).expect("the gate has a store");
        files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum()
    }

    fn store(&self) -> PathBuf {
        self.folder.path().join("store")
    }
}

fn serve(command: &mut Command) -> (Process, String) {
    let mut process = Process::spawn(command);
    let line = process.wait_for_line("Serving etcd's API on ");
    (process, line.rsplit(' ').next().unwrap_or_default().to_owned())
}
