//! What a new release owes the users of earlier ones.
//!
//! `upgrades/releases/` holds an archive of what each minor release wrote, made by [`recording`].
//! Every build must go on [`opening`] them all, refuse what is [`newer`] than itself, and tell
//! [`agents`] of other versions what to do.

mod agents;
mod newer;
mod opening;
mod recording;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::cluster::Cluster;
use testkit::gate::Gate;

use crate::BULKHEAD;
use crate::fixtures::succeed;
use crate::gate::Shell;

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bulkhead/upgrades");

/// With these nothing but the server itself changes an object.
const STILL: &[&str] = &["--no-node", "--no-controllers"];
/// The joined node's kubeconfig names it.
const LISTEN: &str = "127.0.0.1:6443";
const GUARD_LISTEN: &str = "127.0.0.1:7443";
const GATE_FLAGS: &[&str] = &["--data-dir=.", "--listen-client-urls=http://127.0.0.1:0"];

const SHOP: &str = "/api/v1/namespaces/shop";

fn archive_of_this_release() -> PathBuf {
    let (major, minor) = (env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"));
    format!("{HERE}/releases/{major}.{minor}.tar.gz").into()
}

fn archives() -> Vec<PathBuf> {
    let entries = fs::read_dir(format!("{HERE}/releases")).unwrap();
    let archives = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    assert!(archives.contains(&archive_of_this_release()), "record this release: see {HERE}");
    archives
}

/// A cluster that has not been started, with the archive's data folder. All else that the archive
/// holds is in its scratch folder.
fn unpack(archive: &Path) -> Cluster {
    let mut cluster = Cluster::new(BULKHEAD, &[]);
    cluster.listen_on(LISTEN);
    let mut tar = Command::new("tar");
    succeed(tar.args(["--no-same-owner", "-xzf"]).arg(archive).arg("-C").arg(cluster.scratch()));
    cluster
}

fn up(cluster: &mut Cluster, flags: &[&str]) {
    cluster.up_with(cluster.command().args(flags));
}

fn read_json(cluster: &Cluster, name: &str) -> Value {
    serde_json::from_slice(&fs::read(cluster.scratch().join(name)).unwrap()).unwrap()
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

fn copy(from: &Path, to: &Path) {
    succeed(Command::new("cp").arg("-a").args([from, to]));
}

fn guard(cluster: &Cluster, arguments: &[&str]) -> Command {
    let mut command = Command::new(BULKHEAD);
    command.arg("guard").args(arguments).arg("--dir").arg(cluster.scratch().join("guard"));
    command
}

/// All that a gate holds, as its root sees it.
fn survey_gate(gate: &Gate) -> Option<Value> {
    let root = Shell::at(gate)?.as_user("root:root-password");
    let ask = |line: &str| serde_json::from_str::<Value>(&root.run(line)).unwrap();
    let (keys, users) = (ask("etcdctl get / --prefix -w json"), ask("etcdctl user list -w json"));
    let roles_of = |user| (user, ask(&format!("etcdctl user get {user} -w json"))["roles"].take());
    Some(json!({
        "revision": keys["header"]["revision"],
        "keys": keys["kvs"],
        "leases": ask("etcdctl lease list -w json")["leases"],
        "users": Value::from_iter(users.texts("/users").map(roles_of)),
        "roles": ask("store roles -o json"),
    }))
}
