//! The requests that each server gets, and what they cost it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use testkit::process::Process;
use testkit::stock::Stock;
use tokio::time::sleep;

use super::Arguments;
use crate::bench::MEBIBYTE;
use crate::bench::load::agent::Watch;
use crate::bench::load::dialer::Dialer;
use crate::bench::load::in_parallel;
use crate::bench::load::layout::{Layout, Node, node_name};
use crate::bench::load::link::Link;
use crate::bench::load::record::{Record, Times};
use crate::bench::load::scan::Needle;

/// The client, whose only rights come from a role.
pub(super) const USER: &str = "bench";
pub(super) const GROUP: &str = "benchmarks";
const PODS: &str = "/api/v1/pods";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const APPS: usize = 10;
/// How long a watch, a binding or an event is waited for.
const PATIENCE: Duration = Duration::from_secs(60);
static RUNNING: Needle = Needle::new(r#""phase":"Running""#);

pub(super) struct Server<'a> {
    pub(super) admin: Dialer,
    pub(super) user: Dialer,
    /// Which signs its nodes' certificates, where Bulkhead enrols them.
    pub(super) stock: Option<&'a Stock>,
    pub(super) processes: Vec<&'a Process>,
}

pub(super) struct Figures {
    /// Creates, status patches, gets and lists.
    pub(super) requests: [Cost; 4],
    pub(super) mebibytes_written: f64,
    pub(super) mebibytes_read: f64,
    pub(super) pod_bytes: usize,
}

/// Of one kind of request.
pub(super) struct Cost {
    pub(super) cpu_milliseconds: f64,
    pub(super) per_second: f64,
    pub(super) answers: Times,
    pub(super) events: Times,
    pub(super) throttled: u64,
}

impl Server<'_> {
    pub(super) fn measure(self, arguments: &Arguments) -> Result<Figures> {
        let thread = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        thread.block_on(self.load(arguments))
    }

    async fn load(&self, arguments: &Arguments) -> Result<Figures> {
        let (pods, at_once) = (arguments.pods.get(), arguments.at_once.get());
        let layout = Layout { nodes: arguments.nodes.into(), pods, apps: APPS, services: 0 };
        let record = &Arc::new(Record::default());
        let [admin, user] = &[&self.admin, &self.user].map(|it| Link::new(it.clone(), record));
        grant(admin, user).await?;
        let mut teams = Vec::new();
        for team in 0..layout.teams() {
            teams.push(layout.found_team(admin, team).await?);
        }
        let mut nodes = Vec::new();
        for number in 0..layout.nodes {
            let node = self.add_node(admin, number).await?;
            tokio::spawn(Watch::of_pods(&node, 0).follow(node.clone()));
            nodes.push(node);
        }
        let are_watching = eventually(async || record.streams().0 == layout.nodes).await;
        ensure!(are_watching, "not all nodes could watch: {}", record.take_faults().join("; "));

        let create = async |number| {
            let pod = layout.pod(number);
            pod.create(user, &teams[pod.team], true).await
        };
        let report = async |number| {
            let pod = layout.pod(number);
            pod.report(&nodes[pod.node], true).await
        };
        let read = async |number: usize| {
            let path = layout.pod(number % pods).path();
            let pod = user.get(&path).await?;
            ensure!(RUNNING.count(&pod) == 1, "{path} lacks the status that it was given");
            Ok(pod.len())
        };
        let list = async |_| {
            let listed = user.list(PODS).await?.items();
            ensure!(listed == pods, "a list had {listed} of {pods} pods");
            Ok(())
        };
        let creates = self.cost(record, pods, at_once, create).await?;
        let patches = self.cost(record, pods, at_once, report).await?;
        let mebibytes_written = self.mebibytes();
        let gets = self.cost(record, arguments.gets.get(), at_once, &read).await?;
        let lists = self.cost(record, arguments.lists.get(), 1, list).await?;
        Ok(Figures {
            requests: [creates, patches, gets, lists],
            mebibytes_written,
            mebibytes_read: self.mebibytes(),
            pod_bytes: read(0).await?,
        })
    }

    async fn add_node(&self, admin: &Link, number: usize) -> Result<Arc<Node>> {
        let Some(stock) = self.stock else { return Node::enrol(admin, number).await };
        let user = format!("system:node:{}", node_name(number));
        let dialer = Dialer::from_kubeconfig(&stock.kubeconfig_for(&user, "system:nodes"))?;
        Node::register(admin, number, dialer).await
    }

    /// The processor time runs until the last event has arrived. Any fault voids the figures.
    async fn cost<T>(
        &self,
        record: &Record,
        count: usize,
        at_once: usize,
        request: impl AsyncFn(usize) -> Result<T>,
    ) -> Result<Cost> {
        let used = || self.processes.iter().map(|process| process.cpu_time()).sum::<Duration>();
        let request = &request;
        let timed = |number| async move {
            let start = Instant::now();
            request(number).await.map(|_| start.elapsed())
        };
        record.take_throttled();
        let (before, start) = (used(), Instant::now());
        let answers = in_parallel(count, at_once, timed).await?;
        let per_second = count as f64 / start.elapsed().as_secs_f64();
        eventually(async || record.awaited_events() == 0).await;
        let cpu_milliseconds = (used() - before).as_secs_f64() * 1000.0 / count as f64;
        let (events, throttled) = (record.take_delays(), record.take_throttled());
        let faults = record.take_faults();
        ensure!(faults.is_empty(), "{}", faults.join("; "));
        Ok(Cost { cpu_milliseconds, per_second, answers: Times::new(answers), events, throttled })
    }

    fn mebibytes(&self) -> f64 {
        self.processes.iter().map(|process| process.resident_bytes()).sum::<u64>() as f64 / MEBIBYTE
    }
}

/// Binds the client to its role, and sees that this is what lets it in.
async fn grant(admin: &Link, user: &Link) -> Result<()> {
    let is_refused = user.list(PODS).await.is_err_and(|failure| failure.is(403));
    ensure!(is_refused, "a client with no role did not get 403, so authorization is not measured");
    let metadata = json!({"name": USER});
    let rule =
        json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["create", "get", "list"]});
    let role = json!({"metadata": metadata, "rules": [rule]});
    admin.create(&format!("{RBAC}/clusterroles"), &role).await?;
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": USER},
        "subjects": [{"kind": "User", "name": USER}],
    });
    admin.create(&format!("{RBAC}/clusterrolebindings"), &binding).await?;
    let is_let_in = eventually(async || user.list(PODS).await.is_ok()).await;
    ensure!(is_let_in, "the client's role never took effect");
    Ok(())
}

async fn eventually(holds: impl AsyncFn() -> bool) -> bool {
    let start = Instant::now();
    while !holds().await {
        if start.elapsed() > PATIENCE {
            return false;
        }
        sleep(Duration::from_millis(5)).await;
    }
    true
}
