//! Access, as people ask about it and as operators follow it.

mod audit;
mod connection;
mod explanations;
mod kubectl;
mod webhook;

use std::path::Path;
use std::process::Command;

use testkit::process::{Finished, Process};

use crate::BULKHEAD;

/// The binary with these words, and nothing in its environment.
fn command(words: &str) -> Command {
    let mut command = Command::new(BULKHEAD);
    command.env_clear().env("HOME", "/nonexistent").args(words.split(' '));
    command
}

fn run(kubeconfig: &Path, words: &str) -> Finished {
    Process::spawn(command(words).env("KUBECONFIG", kubeconfig)).finish()
}

/// Writes the kubeconfig `from` to `to`, changed by `edit`.
fn edit_kubeconfig(from: &Path, to: &Path, edit: impl FnOnce(&mut serde_json::Value)) {
    let text = std::fs::read(from).unwrap();
    let mut config = objects::codec::decode(&text, objects::codec::Format::Yaml).unwrap().value;
    edit(&mut config);
    std::fs::write(to, config.to_string()).unwrap();
}
