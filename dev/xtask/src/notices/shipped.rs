//! Which of other people's crates go into the binary, as Cargo tells it.

use std::collections::BTreeSet;
use std::env;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use objects::meta::Meta;
use serde_json::Value;

pub(super) struct Crate {
    name: String,
    version: String,
    /// An SPDX expression.
    pub(super) licence: Option<String>,
    pub(super) authors: Vec<String>,
    pub(super) folder: PathBuf,
}

/// What the current workspace's default members link or are built with, by name.
pub(super) fn crates(target: &str) -> Result<Vec<Crate>> {
    // The metadata's own graph also has what only the features of tests and tools bring in.
    let tree = cargo(&["tree", "--target", target, "--edges=normal,build", "--prefix=none"])?;
    let wanted = BTreeSet::from_iter(tree.lines().filter_map(|line| {
        let (name, rest) = line.split_once(" v")?;
        Some((name, rest.split(' ').next()?))
    }));
    // Build scripts and macros run here, whatever the target.
    let platforms = [target, "host-tuple"].map(|it| format!("--filter-platform={it}"));
    let metadata = cargo(&["metadata", "--format-version=1", &platforms[0], &platforms[1]])?;
    let metadata: Value = serde_json::from_str(&metadata)?;

    let mut crates = Vec::new();
    for (name, version) in wanted {
        let mut packages = metadata.items("/packages").iter();
        let package = packages
            .find(|package| package["name"] == name && package["version"] == version)
            .with_context(|| format!("cargo metadata does not know {name} {version}"))?;
        if !metadata.items("/workspace_members").contains(&package["id"]) {
            crates.push(Crate {
                name: name.to_owned(),
                version: version.to_owned(),
                licence: package["license"].as_str().map(str::to_owned),
                authors: package.texts("/authors").map(str::to_owned).collect(),
                folder: Path::new(package.text("/manifest_path")).with_file_name(""),
            });
        }
    }
    Ok(crates)
}

fn cargo(arguments: &[&str]) -> Result<String> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(arguments).args(["--locked", "--color=never"]).stderr(Stdio::inherit());
    let output = cargo.output().context("cannot run cargo")?;
    ensure!(output.status.success(), "cargo {} failed", arguments[0]);
    Ok(String::from_utf8(output.stdout)?)
}

impl fmt::Display for Crate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}
