//! How soon a pod runs and sees a changed Secret, and what idle pods cost the node.
//!
//! There is no peer: a kubelet needs a container engine, which the test kit does not install.

use std::fs;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::cluster::{Cluster, traces};
use testkit::process::Pid;
use testkit::registry::{Access, Image, Registry};
use testkit::wait;

use super::{Binary, MEBIBYTE, idle};

const DEFAULT: &str = "/api/v1/namespaces/default";
const SETTLING: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    binary: Binary,
    /// How many pods to start, one after another. Each has a Secret of its own, and a token.
    #[arg(long, default_value = "50")]
    pods: NonZeroUsize,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let binary = arguments.binary.isolated()?;
    let registry = Registry::start(Access::Open);
    let image = registry.push("busybox:1", &Image::busybox().context("busybox is missing")?);
    let cluster = Cluster::start(binary, &[]);
    let admin = cluster.admin();
    admin.wait_for(&format!("{DEFAULT}/serviceaccounts/default"), "made", Value::is_object);
    // The first pod waits for the node and the image.
    start(&cluster, &admin, &image, "first");
    admin.delete(&format!("{DEFAULT}/pods/first?gracePeriodSeconds=0")).ok();

    let names: Vec<_> = (0..arguments.pods.get()).map(|index| format!("pod-{index}")).collect();
    let starts = names.iter().map(|name| start(&cluster, &admin, &image, name)).collect();
    let containers = names.iter().map(|name| container(&cluster, name));
    let containers = containers.collect::<Option<Vec<_>>>().context("a container has ended")?;
    let updates = names.iter().zip(&containers).map(|(name, pid)| update(&admin, name, *pid));
    let updates = updates.collect();
    idle(SETTLING);

    let mut out = io::stdout().lock();
    writeln!(out, "{:40}{:>12}{:>12}{:>12}", "", "median", "slowest", "target")?;
    write_times(&mut out, "From a pod's creation to Running", starts, 300)?;
    write_times(&mut out, "From a Secret's update to its pod", updates, 100)?;
    let shims: Option<Vec<_>> = containers.into_iter().map(parent).collect();
    let (agents, shims) = (cluster.agents(), shims.context("a shim has ended")?);
    writeln!(out, "\n{:40}{:>12}{:>12}{:>12}", "", "PSS", "resident", "target")?;
    write_memory(&mut out, "The agent", &agents, 1, 30)?;
    write_memory(&mut out, "Each container's shim", &shims, shims.len(), 2)?;
    write_memory(&mut out, "All together", &[agents, shims].concat(), 1, 30 + 2 * names.len())?;
    let note = "PSS counts once the pages that processes share, such as the binary's";
    Ok(writeln!(out, "{} pods, idle for {SETTLING:?}. {note}.", names.len())?)
}

/// From before the pod is created until a watch says that it runs. That includes its scheduling.
fn start(cluster: &Cluster, admin: &Client, image: &str, name: &str) -> Duration {
    let secret = json!({"metadata": {"name": name}, "stringData": {"key": "old"}});
    admin.post(&format!("{DEFAULT}/secrets"), &secret).ok();
    let container = json!({
        "name": "app",
        "image": image,
        "command": ["sh", "-c", "trap exit TERM; sleep 1000 & wait", mark(cluster, name)],
        "volumeMounts": [{"name": "secret", "mountPath": "/secret"}],
    });
    let volume = json!({"name": "secret", "secret": {"secretName": name}});
    let spec = json!({"containers": [container], "volumes": [volume]});
    let pod = json!({"metadata": {"name": name}, "spec": spec});
    let mut changes =
        admin.watch(&format!("{DEFAULT}/pods?watch=true&fieldSelector=metadata.name={name}"));
    let began = Instant::now();
    admin.post(&format!("{DEFAULT}/pods"), &pod).ok();
    changes.find(|change| change["object"]["status"]["phase"] == "Running");
    began.elapsed()
}

/// From before the Secret is written until the file has changed, as the container sees it.
fn update(admin: &Client, name: &str, container: Pid) -> Duration {
    let file = format!("/proc/{}/root/secret/key", container.as_raw_nonzero());
    let began = Instant::now();
    admin.merge(&format!("{DEFAULT}/secrets/{name}"), &json!({"stringData": {"key": "new"}})).ok();
    wait::until("the update", || fs::read(&file).is_ok_and(|value| value == b"new"));
    began.elapsed()
}

/// An argument that only this pod's shell has.
fn mark(cluster: &Cluster, name: &str) -> String {
    cluster.scratch().join(name).display().to_string()
}

fn container(cluster: &Cluster, name: &str) -> Option<Pid> {
    let marked = traces::processes_with_argument(mark(cluster, name).as_ref());
    marked.iter().copied().find(|pid| parent(*pid).is_some_and(|it| !marked.contains(&it)))
}

fn parent(process: Pid) -> Option<Pid> {
    Pid::from_raw(figure(process, "status", "PPid:")?.try_into().ok()?)
}

fn figure(process: Pid, file: &str, name: &str) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{}/{file}", process.as_raw_nonzero())).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

fn write_times(
    out: &mut impl Write,
    name: &str,
    mut times: Vec<Duration>,
    target: u32,
) -> Result<()> {
    times.sort();
    let [median, slowest] =
        [times.len() / 2, times.len() - 1].map(|at| times[at].as_secs_f64() * 1e3);
    Ok(writeln!(out, "{name:40}{median:9.1} ms{slowest:9.1} ms{target:9} ms")?)
}

fn write_memory(
    out: &mut impl Write,
    name: &str,
    processes: &[Pid],
    among: usize,
    target: usize,
) -> Result<()> {
    let mebibytes = |name| -> Result<f64> {
        let each = processes.iter().map(|process| figure(*process, "smaps_rollup", name));
        let kibibytes = each.sum::<Option<u64>>().context("a process has ended")?;
        Ok(kibibytes as f64 * 1024.0 / MEBIBYTE / among as f64)
    };
    let (shared_out, resident) = (mebibytes("Pss:")?, mebibytes("Rss:")?);
    Ok(writeln!(out, "{name:40}{shared_out:8.1} MiB{resident:8.1} MiB{target:8} MiB")?)
}
