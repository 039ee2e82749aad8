//! The stages that one size of cluster goes through.
//!
//! The nodes share one thread. The administrator has another, so as not to queue behind them in the
//! client. The calling thread minds the server.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::FutureExt;
use http::Method;
use serde_json::json;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{interval, sleep};

use super::server::{Server, Stage};
use super::{Arguments, Findings};
use crate::bench::load::agent::Watch;
use crate::bench::load::layout::{Layout, Node};
use crate::bench::load::link::Link;
use crate::bench::load::record::{Record, Times};
use crate::bench::load::scan::Needle;
use crate::bench::load::{hog, in_parallel};

const MEMORY_TARGET: Option<f64> = Some(2048.0);
/// How many writes are under way while the cluster is filled.
const WRITERS: usize = 64;
/// How many streams are being opened at once, the first time.
const OPENING: usize = 64;
/// How long an event may be late before it counts as lost.
const LOST_AFTER: Duration = Duration::from_secs(30);
/// A watch from a forgotten version is accepted and then ended, so it must last to count.
const LASTING: Duration = Duration::from_secs(2);
const PROBE_INTERVAL: Duration = Duration::from_millis(100);
const DEFAULT_NAMESPACE: &str = "/api/v1/namespaces/default";
static TAINTED: Needle = Needle::new(r#""key":"node.kubernetes.io/"#);
static READY: Needle = Needle::new(r#""readyReplicas":"#);

struct Trial<'a> {
    arguments: &'a Arguments,
    findings: &'a mut Findings,
    layout: Layout,
    admin: Arc<Link>,
    record: Arc<Record>,
    nodes: Arc<[Arc<Node>]>,
    /// How many watches and tunnels all the nodes have.
    streams: usize,
    /// How far the task of the present stage has come.
    done: Arc<AtomicUsize>,
    node_thread: Runtime,
    admin_thread: Runtime,
    server: Server,
}

pub(super) fn run(
    arguments: &Arguments,
    binary: &Path,
    nodes: usize,
    findings: &mut Findings,
) -> Result<()> {
    let pods = nodes * usize::from(arguments.pods_per_node);
    let apps = arguments.secrets.min(arguments.pods_per_node).into();
    let mut layout = Layout { nodes, pods, apps, services: 0 };
    layout.services = arguments.services.min(layout.teams() * apps);
    let (server, admin) = Server::start(binary, arguments)?;
    let record = Arc::new(Record::default());
    let mut trial = Trial {
        arguments,
        findings,
        layout,
        admin: Arc::new(Link::new(admin, &record)),
        record,
        nodes: Arc::default(),
        streams: 0,
        done: Arc::default(),
        node_thread: thread()?,
        admin_thread: thread()?,
        server,
    };
    let stages = [
        Trial::fill,
        Trial::start_controllers,
        Trial::connect,
        Trial::hold,
        Trial::hogs,
        Trial::herd,
    ];
    stages.into_iter().try_for_each(|stage| {
        let outcome = stage(&mut trial);
        trial.findings.faults.extend(trial.record.take_faults());
        outcome
    })
}

impl Trial<'_> {
    /// Writes the cluster as it would be after its controllers and nodes had done their work.
    fn fill(&mut self) -> Result<()> {
        let (layout, done, start) = (self.layout, self.done.clone(), Instant::now());
        // A connection is served by the thread that made it, so this is not the usual one.
        let admin = Link::new(self.admin.dialer.clone(), &self.record);
        let task = self.node_thread.spawn(async move {
            let (admin, done) = (&admin, &done);
            let enrol = |number| Node::enrol(admin, number);
            let mut nodes = in_parallel(layout.nodes, WRITERS, enrol).await?;
            nodes.sort_by_key(|node| node.number);
            let found = |team| layout.found_team(admin, team).map(move |it| Ok((team, it?)));
            let mut teams = in_parallel(layout.teams(), WRITERS, found).await?;
            teams.sort_by_key(|(team, _)| *team);
            let (teams, all) = (&teams, &nodes);
            let start_pod = |number| async move {
                let pod = layout.pod(number);
                pod.create(admin, &teams[pod.team].1, false).await?;
                pod.report(&all[pod.node], false).await?;
                Ok(done.fetch_add(1, Relaxed))
            };
            in_parallel(layout.pods, WRITERS, start_pod).await?;
            Ok(nodes)
        });
        self.nodes = self.finish("creating nodes and pods", layout.pods, task)?.into();
        self.findings.add("creating the nodes and pods, s", start.elapsed().as_secs_f64(), None);
        self.findings.add("  memory then, with no controllers, MiB", self.server.mebibytes(), None);
        Ok(())
    }

    fn start_controllers(&mut self) -> Result<()> {
        let start = self.server.restart();
        self.first_answer()?;
        self.nodes.iter().for_each(|node| drop(self.node_thread.spawn(node.clone().renew_lease())));
        let (admin, layout, done) = (self.admin.clone(), self.layout, self.done.clone());
        let deployments = layout.teams() * layout.apps;
        let task = self.admin_thread.spawn(async move {
            loop {
                let ready = READY.count(&admin.get("/apis/apps/v1/deployments").await?);
                let untainted = layout.nodes.saturating_sub(tainted_nodes(&admin).await?);
                let slices = admin.list("/apis/discovery.k8s.io/v1/endpointslices").await?.items();
                let roots = "/api/v1/configmaps?fieldSelector=metadata.name%3Dkube-root-ca.crt";
                let roots = admin.list(roots).await?.items();
                done.store(ready + untainted, Relaxed);
                if ready + untainted == deployments + layout.nodes
                    && slices >= layout.services
                    && roots >= layout.teams()
                {
                    return Ok(());
                }
                sleep(Duration::from_secs(2)).await;
            }
        });
        let what = "waiting for the controllers to find nodes and Deployments ready";
        self.finish(what, deployments + layout.nodes, task)?;
        self.findings.add("until the controllers catch up, s", start.elapsed().as_secs_f64(), None);
        self.findings.add("  memory then, with no watches, MiB", self.server.mebibytes(), None);
        Ok(())
    }

    /// Opens the nodes' watches and tunnels, no faster than the server takes them.
    fn connect(&mut self) -> Result<()> {
        let (layout, with_peers, start) = (self.layout, !self.arguments.no_peers, Instant::now());
        let each = Watch::all(&self.nodes[0], layout, with_peers).len() + 1;
        let (nodes, record) = (self.nodes.clone(), self.record.clone());
        self.streams = each * nodes.len();
        self.node_thread.spawn(async move {
            for node in nodes.iter() {
                while record.streams().0 + OPENING < node.number * each {
                    sleep(Duration::from_millis(1)).await;
                }
                tokio::spawn(node.clone().keep_tunnel());
                for watch in Watch::all(node, layout, with_peers) {
                    tokio::spawn(watch.follow(node.clone()));
                }
            }
        });
        let seconds = self.all_watching(start)?.as_secs_f64();
        self.findings.add("opening all watches and tunnels in turn, s", seconds, None);
        Ok(())
    }

    /// The steady state.
    fn hold(&mut self) -> Result<()> {
        let Arguments { rate, seconds, .. } = *self.arguments;
        self.record.take_throttled();
        self.server.peak = 0.0;
        let meter = self.meter();
        let acknowledged = self.change((rate * seconds) as usize, rate)?;
        let [elapsed, server, client] = self.since(meter);
        let delays = self.events()?;
        let findings = &mut *self.findings;
        findings.add("steady: most memory, MiB", self.server.peak, MEMORY_TARGET);
        findings.add("  the server's CPU, % of a core", 100.0 * server / elapsed, None);
        findings.add("  the nodes' thread busy, %", 100.0 * client / elapsed, None);
        findings.add("  changes made a second", acknowledged as f64 / elapsed, None);
        findings.add("  write to event, p50, ms", delays.percentile(50), None);
        findings.add("  write to event, p99, ms", delays.percentile(99), Some(50.0));
        findings.add("  answers of 429", self.record.take_throttled() as f64, None);
        self.check_cluster()
    }

    /// The steady state again, beside three nodes that misbehave.
    fn hogs(&mut self) -> Result<()> {
        let Arguments { rate, seconds, .. } = *self.arguments;
        let (hogs_thread, theirs) = (thread()?, Arc::new(Record::default()));
        let (admin, first) = (Link::new(self.admin.dialer.clone(), &theirs), self.layout.nodes);
        let before = self.server.mebibytes();
        self.server.peak = before;
        self.record.take_throttled();
        let task = hogs_thread.spawn(async move { hog::unleash(&admin, first).await });
        self.finish("starting the hogs", 1, task)?;
        let meter = self.meter();
        self.change((rate * seconds) as usize, rate)?;
        let [elapsed, server, _] = self.since(meter);
        let delays = self.events()?;
        drop(hogs_thread);
        let findings = &mut *self.findings;
        findings.add("beside hogs: memory added, MiB", self.server.peak - before, None);
        findings.add("  the server's CPU then, % of a core", 100.0 * server / elapsed, None);
        findings.add("  write to event then, p99, ms", delays.percentile(99), Some(50.0));
        findings.add("  answers of 429 to the hogs", theirs.take_throttled() as f64, None);
        findings.add("  answers of 429 to the others", self.record.take_throttled() as f64, None);
        self.check_cluster()
    }

    fn herd(&mut self) -> Result<()> {
        self.server.peak = 0.0;
        let (start, busy) = (self.server.restart(), self.meter().2);
        let is_over = Arc::new(AtomicBool::new(false));
        let answered = self.first_answer()? - start;
        self.findings.add("restart: until the first answer, s", answered.as_secs_f64(), None);
        let probing =
            self.admin_thread.spawn(probe(self.admin.clone(), self.layout, is_over.clone()));
        let back = self.all_watching(start);
        is_over.store(true, Relaxed);
        let [_, server, client] = self.since((start, Duration::ZERO, busy));
        let mut probes = self.admin_thread.block_on(probing)?;
        self.findings.retries = self.record.take_faults();
        if let Ok(back) = back {
            self.findings.add("  until all nodes watch again, s", back.as_secs_f64(), Some(30.0));
            // Those made while the watches proved that they last would flatter the figure.
            let last = (start + back).max(probes.first().map_or(start, |first| first.sent));
            probes.retain(|probe| probe.sent <= last);
        }
        for failure in probes.iter().filter_map(|probe| probe.failure.as_ref()) {
            self.record.note_fault("an administrator's request failed after the restart", failure);
        }
        let times = Times::new(probes.iter().map(|probe| probe.took).collect());
        let findings = &mut *self.findings;
        findings.add("  an administrator's requests meanwhile", times.count() as f64, None);
        findings.add("  their p50, ms", times.percentile(50), None);
        findings.add("  their p99, ms", times.percentile(99), Some(1000.0));
        findings.add("  most memory, MiB", self.server.peak, MEMORY_TARGET);
        findings.add("  the server's CPU, s", server, None);
        findings.add("  the nodes' thread busy, s", client, None);
        findings.add("  answers of 429 to the herd", self.record.take_throttled() as f64, None);
        back?;
        // An event for each node shows that its watch is not merely open.
        self.change(self.layout.nodes, self.arguments.rate.max(500))?;
        self.events()?;
        self.check_cluster()
    }

    /// Changes pods on the clock, whether or not earlier changes are answered, and node by node.
    /// Returns how many were acknowledged.
    fn change(&mut self, count: usize, rate: u32) -> Result<usize> {
        let (layout, done) = (self.layout, self.done.clone());
        let (admin, nodes) = (self.admin.clone(), self.nodes.clone());
        let period = Duration::from_secs(1) / rate;
        let task = self.admin_thread.spawn(async move {
            let (mut clock, mut writes) = (interval(period), JoinSet::new());
            for number in (0..layout.pods).cycle().take(count) {
                clock.tick().await;
                let (pod, admin, done) = (layout.pod(number), admin.clone(), done.clone());
                let node = nodes[pod.node].clone();
                writes.spawn(async move {
                    let is_status = number % 2 == 0;
                    let written = if is_status {
                        pod.report(&node, true).await
                    } else {
                        pod.annotate(&admin).await
                    };
                    match written {
                        Ok(()) => _ = done.fetch_add(1, Relaxed),
                        Err(error) => {
                            admin.record.note_fault("a change failed", format!("{error:#}"))
                        }
                    }
                });
            }
            writes.join_all().await;
            Ok(done.load(Relaxed))
        });
        self.finish_after("changing pods", period * count as u32, count, task)
    }

    fn events(&mut self) -> Result<Times> {
        let start = Instant::now();
        self.server.wait("waiting for the last events", LOST_AFTER, || {
            match self.record.awaited_events() {
                left if left > 0 && start.elapsed() < LOST_AFTER => {
                    Stage::At(format!("{left} left"))
                }
                _ => Stage::Done(self.record.take_delays()),
            }
        })
    }

    /// Sees that the controllers took no node for lost, and neither added nor removed pods.
    fn check_cluster(&mut self) -> Result<()> {
        let (admin, pods) = (self.admin.clone(), self.layout.pods);
        let task = self.admin_thread.spawn(async move {
            let tainted = tainted_nodes(&admin).await?;
            ensure!(tainted == 0, "{tainted} nodes were taken for lost");
            let listed = admin.list("/api/v1/pods").await?.items();
            ensure!(listed == pods, "there are {listed} pods where {pods} were made");
            Ok(())
        });
        if let Err(error) = self.finish("checking the cluster", 1, task) {
            self.record.note_fault("the cluster did not check out", format!("{error:#}"));
        }
        Ok(())
    }

    fn first_answer(&mut self) -> Result<Instant> {
        let admin = self.admin.clone();
        let task = self.admin_thread.spawn(async move {
            // An attempt from before the server listened may stand behind all nodes. Timing from its
            // answer would leave the worst of the herd out of what the administrator meets.
            let (mut clock, mut attempts) = (interval(PROBE_INTERVAL), JoinSet::new());
            loop {
                tokio::select! {
                    Some(Ok(true)) = attempts.join_next() => return Ok(Instant::now()),
                    _ = clock.tick() => {
                        let link = Link::new(admin.dialer.clone(), &admin.record);
                        attempts.spawn(async move { link.get(DEFAULT_NAMESPACE).await.is_ok() });
                    }
                }
            }
        });
        self.finish("restarting the server", 1, task)
    }

    /// The time from `start` until the last stream was opened.
    fn all_watching(&mut self, start: Instant) -> Result<Duration> {
        let all = self.streams;
        self.server.wait("opening watches and tunnels", LASTING, || match self.record.streams() {
            (open, Some(last)) if open == all && last > start && last.elapsed() > LASTING => {
                Stage::Done(last - start)
            }
            (open, _) => Stage::At(format!("{open} of {all}")),
        })
    }

    fn finish<T>(&mut self, what: &str, total: usize, task: JoinHandle<Result<T>>) -> Result<T> {
        self.finish_after(what, Duration::ZERO, total, task)
    }

    fn finish_after<T>(
        &mut self,
        what: &str,
        due: Duration,
        total: usize,
        mut task: JoinHandle<Result<T>>,
    ) -> Result<T> {
        let outcome = self.server.wait(what, due, || match (&mut task).now_or_never() {
            Some(outcome) => Stage::Done(outcome),
            None => Stage::At(format!("{} of {total}", self.done.load(Relaxed))),
        });
        self.done.store(0, Relaxed);
        outcome??
    }

    /// The time, the server's processor time, and how long the nodes' thread has been busy.
    fn meter(&self) -> (Instant, Duration, Duration) {
        let busy = self.node_thread.metrics().worker_total_busy_duration(0);
        (Instant::now(), self.server.cpu_time(), busy)
    }

    /// Those three, in seconds since an earlier reading.
    fn since(&self, earlier: (Instant, Duration, Duration)) -> [f64; 3] {
        let now = self.meter();
        [now.0 - earlier.0, now.1 - earlier.1, now.2 - earlier.2].map(|time| time.as_secs_f64())
    }
}

fn thread() -> io::Result<Runtime> {
    Builder::new_multi_thread().worker_threads(1).enable_all().build()
}

async fn tainted_nodes(admin: &Link) -> Result<usize> {
    Ok(TAINTED.count(&admin.get("/api/v1/nodes").await?))
}

/// One request of an administrator's.
struct Probe {
    sent: Instant,
    took: Duration,
    failure: Option<String>,
}

/// Reads a pod and creates a ConfigMap by turns, on the clock, each on a new connection as kubectl
/// does. Returns them in the order in which they were sent.
async fn probe(admin: Arc<Link>, layout: Layout, is_over: Arc<AtomicBool>) -> Vec<Probe> {
    let (mut clock, mut probes) = (interval(PROBE_INTERVAL), JoinSet::new());
    for number in (0..).take_while(|_| !is_over.load(Relaxed)) {
        clock.tick().await;
        let link = Link::new(admin.dialer.clone(), &admin.record);
        probes.spawn(async move {
            let sent = Instant::now();
            let answer = if number % 2 == 0 {
                link.get(&layout.pod(number % layout.pods).path()).await
            } else {
                let object = json!({"metadata": {"name": format!("probe-{number}")}});
                let path = format!("{DEFAULT_NAMESPACE}/configmaps");
                link.call(Method::POST, &path, object.to_string()).await
            };
            Probe { sent, took: sent.elapsed(), failure: answer.err().map(|it| it.to_string()) }
        });
    }
    let mut probes = probes.join_all().await;
    probes.sort_by_key(|probe| probe.sent);
    probes
}
