//! How long a large Deployment takes to be bound to simulated nodes, and what the control plane
//! costs while nothing happens, before and after.

use std::collections::HashSet;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use testkit::client::Client;
use testkit::cluster::Cluster;
use testkit::fleet::Fleet;
use testkit::process::Process;
use testkit::stock::{Component, Stock};

use super::{Binary, MEBIBYTE, NO_STOCK, idle};

/// That of real nodes.
const HEARTBEAT: Duration = Duration::from_secs(10);
const PODS_PER_NODE: usize = 110;
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
/// By default stock's controllers hold themselves to 20 requests a second, and its scheduler to 50.
const UNTHROTTLED: [&str; 2] = ["--kube-api-qps=10000", "--kube-api-burst=10000"];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    binary: Binary,
    /// How many nodes to simulate.
    #[arg(long, default_value_t = 100)]
    nodes: usize,
    /// How many pods the Deployment has.
    #[arg(long, default_value_t = 1000)]
    replicas: usize,
    /// For how many seconds the cost of idling is measured, after half as many to settle.
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    idle: u64,
    /// Measure Bulkhead only.
    #[arg(long)]
    no_stock: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { nodes, replicas, .. } = *arguments;
    ensure!(
        replicas <= nodes * PODS_PER_NODE,
        "a node takes {PODS_PER_NODE} pods; give more --nodes"
    );
    let binary = arguments.binary.isolated()?;
    let mut out = io::stdout().lock();
    writeln!(
        out,
        "{:24}{:>10}{:>10}{:>24}{:>24}",
        "", "bound", "Ready", "idle, empty", "idle, loaded"
    )?;

    let mut cluster = Cluster::start(binary, &["--no-node"]);
    let figures = measure(arguments, &cluster.admin(), &[cluster.process()]);
    writeln!(out, "{:24}{figures}", "bulkhead up --no-node")?;
    drop(cluster);

    let stocks = [("stock", &[][..]), ("stock, no rate limits", &UNTHROTTLED)];
    for (name, flags) in stocks.into_iter().filter(|_| !arguments.no_stock) {
        writeln!(out, "{name:24}{}", measure_stock(arguments, flags).context(NO_STOCK)?)?;
    }
    let note = "Idle cost is resident memory and the share of one core, the store included.";
    Ok(writeln!(out, "{replicas} replicas on {nodes} simulated nodes. {note}")?)
}

fn measure_stock(arguments: &Arguments, flags: &[&str]) -> Option<String> {
    let stock = Stock::start(&[])?;
    let mut manager = Component::controller_manager(&stock.kubeconfig(), flags)?;
    let mut scheduler = Component::scheduler(&stock.kubeconfig(), flags)?;
    manager.wait_until_ready();
    scheduler.wait_until_ready();
    let [store, server] = stock.processes();
    Some(measure(
        arguments,
        &stock.admin(),
        &[store, server, manager.process(), scheduler.process()],
    ))
}

/// One row of figures.
fn measure(arguments: &Arguments, admin: &Client, processes: &[&Process]) -> String {
    admin.wait_for("/api/v1/namespaces/default/serviceaccounts/default", "there", |_| true);
    let window = Duration::from_secs(arguments.idle);
    let empty = idle_cost(processes, window);

    let fleet = Fleet::start(admin, HEARTBEAT);
    let names = Vec::from_iter((0..arguments.nodes).map(|number| format!("node-{number}")));
    names.iter().for_each(|name| fleet.register(name, &[], &[]));
    names.iter().for_each(|name| fleet.wait_until_ready(name));
    let [bound, ready] = roll_out(admin, arguments.replicas).map(|time| time.as_secs_f64());
    format!("{bound:8.2} s{ready:8.2} s{empty}{}", idle_cost(processes, window))
}

/// The times from the Deployment's creation until every pod is bound, and until it says all are Ready.
fn roll_out(admin: &Client, replicas: usize) -> [Duration; 2] {
    let metadata = json!({"name": "web", "labels": {"app": "web"}});
    let requests = json!({"cpu": "10m", "memory": "16Mi"});
    let container = json!({"name": "main", "image": "app:1", "resources": {"requests": requests}});
    let template =
        json!({"metadata": {"labels": metadata["labels"]}, "spec": {"containers": [container]}});
    let selector = json!({"matchLabels": metadata["labels"]});
    let spec = json!({"replicas": replicas, "selector": selector, "template": template});

    let watch = || {
        admin.watch("/api/v1/namespaces/default/pods?watch=true&fieldSelector=spec.nodeName!%3D")
    };
    let mut placed = watch();
    let start = Instant::now();
    admin.post(DEPLOYMENTS, &json!({"metadata": metadata, "spec": spec})).ok();
    let mut uids = HashSet::new();
    while uids.len() < replicas {
        match placed.next() {
            Some(event) => {
                uids.extend(event["object"]["metadata"]["uid"].as_str().map(String::from))
            }
            // Stock closes a watch that falls behind. The next one starts with every bound pod.
            None => placed = watch(),
        }
    }
    let bound = start.elapsed();
    drop(placed);
    admin.wait_for(&format!("{DEPLOYMENTS}/web"), "Ready", |it| {
        it["status"]["readyReplicas"] == replicas
    });
    [bound, start.elapsed()]
}

fn idle_cost(processes: &[&Process], window: Duration) -> String {
    let used = || processes.iter().map(|process| process.cpu_time()).sum::<Duration>();
    idle(window / 2);
    let before = used();
    idle(window);
    let percent = 100.0 * (used() - before).div_duration_f64(window);
    let bytes: u64 = processes.iter().map(|process| process.resident_bytes()).sum();
    format!("{:11.1} MiB{percent:8.2}%", bytes as f64 / MEBIBYTE)
}
