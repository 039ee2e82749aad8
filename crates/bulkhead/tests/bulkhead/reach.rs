//! `bulkhead reach`.

mod addons;
mod files;
mod live;
mod proofs;

use std::ffi::OsStr;
use std::process::Command;

use objects::meta::Meta;
use serde_json::Value;
use testkit::process::{Finished, Process};

use crate::BULKHEAD;

/// The command, with nothing in its environment that could lead to a cluster.
fn command(arguments: &[&dyn AsRef<OsStr>]) -> Command {
    let mut command = Command::new(BULKHEAD);
    command.env_clear().env("HOME", "/nonexistent").arg("reach").args(arguments);
    command
}

fn run(arguments: &[&dyn AsRef<OsStr>]) -> Finished {
    Process::spawn(&mut command(arguments)).finish()
}

/// The JSON report, which must be complete.
#[track_caller]
fn report(arguments: &[&dyn AsRef<OsStr>]) -> Value {
    let printed = crate::fixtures::succeed(command(arguments).args(["-o", "json"]));
    let report: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(report["complete"], true, "{}", report["gaps"]);
    report
}

/// A node's entry in one judgement.
#[track_caller]
fn node<'a>(judgement: &'a Value, name: &str) -> &'a Value {
    judgement.items("/nodes").iter().find(|node| node["name"] == name).expect("it was judged")
}

/// The level and the kind of first step of each of a node's findings.
fn findings<'a>(judgement: &'a Value, name: &str) -> Vec<(&'a str, &'a str)> {
    let ids = node(judgement, name).items("/findings").iter();
    let all = ids.map(|id| judgement.at(&format!("/findings/{id}")));
    all.map(|finding| (finding.text("/level"), finding.text("/path/0/kind"))).collect()
}
