//! `bulkhead up`: a whole cluster in the foreground.
//!
//! Whatever can be refused is tried before anything is written: the [`arguments`], the
//! [`manifests`], the port in [`endpoint`], and the data [`folder`]. Then come the server, the
//! [`controllers`] and the agent of the [`local_node`], and the [`report`] follows them up.
//! [`renewal`] keeps the certificates fresh from then on.

mod access;
mod advertised;
mod arguments;
mod controllers;
mod endpoint;
mod folder;
mod local_node;
mod location;
mod manifests;
mod renewal;
mod report;
mod restart;
mod sharing;

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use apiserver::Server;
use jiff::Timestamp;
use node::Stop;
use rustix::process::{
    DumpableBehavior, Resource, Rlimit, getrlimit, set_dumpable_behavior, setrlimit,
};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::level_filters::LevelFilter;

pub(crate) use self::arguments::{AFTER_HELP, Arguments, parse_address, parse_node_name};
use self::controllers::Controllers;
use self::endpoint::Endpoint;
pub(crate) use self::folder::{DataFolder, refuse_strangers};
pub(crate) use self::location::Location;
use self::manifests::Manifests;
use self::renewal::Renewal;
pub(crate) use self::renewal::{AUTHORITY_NOTICE, NEW_CLUSTER};
use self::report::{LocalNode, Report};
pub(crate) use self::restart::RestartPause;
use crate::agent::supervisor::Supervisor;
use crate::api::Api;
use crate::{agent, join, logging, terminal};

/// Each thread has a heap of its own, and a control plane's requests are short.
const MAX_WORKER_THREADS: usize = 4;

pub(crate) fn run(arguments: Arguments, log: LevelFilter) -> Result<()> {
    logging::start(log);
    let manifests = Manifests::read(&arguments.apply, arguments.example)?;
    serve_secrets(up(&arguments, manifests, log))
}

/// Runs a server that holds secrets in its memory.
pub(crate) fn serve_secrets(server: impl Future<Output = Result<()>>) -> Result<()> {
    // A core dump would put the keys and every Secret on the disk.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // Each node has two connections, and the usual soft limit is 1,024.
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let threads = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.min(MAX_WORKER_THREADS))
        // In a herd the workers' own queues never empty. With the defaults, a task that the network
        // or the store has woken can then wait for a second.
        .global_queue_interval(2)
        .event_interval(11)
        .enable_all()
        .build()?;
    threads.block_on(server)
}

async fn up(arguments: &Arguments, manifests: Manifests, log: LevelFilter) -> Result<()> {
    let mut signals = Signals::new()?;
    let webhook = arguments.access.webhook().await?;
    let (endpoint, listener) =
        Endpoint::bind(arguments.listen, arguments.advertise_address.clone())?;
    let location = &arguments.location;
    location.check_sealing_keys().await?;
    let folder = DataFolder::lock(&location.data_dir()?)?;
    let etcd = arguments.sharing.etcd.open().await?;
    let (sharing, compactor) =
        etcd.as_ref().map(|etcd| arguments.sharing.prepare(etcd, &endpoint)).unzip();
    let options = store::Options { history_age: arguments.store_history, ..Default::default() };
    let (authority, store) = folder.open(etcd, options, location.sealing_key.is_empty()).await?;
    let authority = Arc::new(authority);

    let wanted = if arguments.no_controllers { Vec::new() } else { ::controllers::all() };
    let mut config = apiserver::Config::new(store.clone(), authority.clone());
    config.sealing_keys.clone_from(&location.sealing_key);
    controllers::enrol(&wanted, &mut config);
    config.pod_range = arguments.pod_range;
    config.stock_controllers = arguments.no_controllers;
    config.audit = Some(arguments.access.audit(folder.audit()));
    config.webhook = webhook;
    config.shares = config.shares.times(arguments.share_scale);
    let candidate = sharing.as_ref().map(|sharing| sharing.id.clone());
    config.sharing = sharing;
    config.endpoint = endpoint.for_pods();
    let mut server = Server::start(config).await?;
    if let Some(compactor) = compactor.flatten() {
        tokio::spawn(compactor.run());
    }
    let pending = server.wait_for("controllers");
    let admin = folder.admin_kubeconfig();
    let renewal = Renewal::begin(&authority, &endpoint, &arguments.tls_san, &admin)?;
    server.listen(listener, renewal.serving())?;
    tokio::spawn(renewal.keep_fresh(Timestamp::now, renewal::INTERVAL));
    let api = Api::new(kube::Client::new(server.connect_as_server(), "default"));

    let controllers =
        Controllers::start(wanted, candidate, &server, &api, &authority, arguments).await?;
    let agent = (!arguments.no_node).then(|| agent::Arguments {
        kubeconfig: folder.node_kubeconfig(),
        data_dir: folder.node(),
        node_name: arguments.node_name(),
        settings: arguments.node.clone(),
    });
    if let Some(agent) = &agent {
        let credential = local_node::certify(&api, &agent.node_name).await?;
        let user = policy::Identity::node(&agent.node_name).name;
        endpoint.kubeconfig(&authority, user, credential).write(&agent.kubeconfig)?;
        tokio::spawn(join::renewal::keep_fresh(agent.kubeconfig.clone()));
    }
    pending.done();
    let kubeconfig = admin.display().to_string();
    terminal::say(format_args!("export KUBECONFIG={}", terminal::shell_word(&kubeconfig)));

    let started = Timestamp::now();
    let supervisor = agent.clone().map(|agent| Supervisor::start(agent, log)).transpose()?;
    let node = agent.zip(supervisor.as_ref().map(Supervisor::given_up));
    let node = node.map(|(agent, given_up)| LocalNode { agent, started, given_up });
    let report = tokio::spawn(Report { api, node }.run(manifests));

    let (how, mut outcome) = tokio::select! {
        how = signals.next() => (how, Ok(())),
        error = server.failed() => (Stop::LeavePods, Err(error.into())),
    };
    report.abort();
    server.withdraw();
    let notice = tokio::time::sleep(std::time::Duration::from_secs(arguments.shutdown_delay));
    if let Some(supervisor) = supervisor {
        outcome = outcome.and(stop_node(supervisor, how, &mut signals).await);
    }
    controllers.stop().await;
    tokio::select! {
        () = notice, if outcome.is_ok() => {}
        _ = signals.next(), if outcome.is_ok() => {}
        else => {}
    }
    server.stop().await;
    outcome.and(store.close().await.map_err(Into::into))
}

/// The server still answers meanwhile, so the node can say that it is going.
async fn stop_node(supervisor: Supervisor, how: Stop, signals: &mut Signals) -> Result<()> {
    if !supervisor.given_up().is_cancelled() {
        terminal::say(match how {
            Stop::StopPods => "Stopping the pods.",
            Stop::LeavePods => "Leaving the pods running; the next start adopts them.",
        });
    }
    let impatient = async {
        // One Ctrl-C can arrive twice: from the terminal, and from a parent that passes it on.
        let echoes = async {
            loop {
                signals.next().await;
            }
        };
        let _ = tokio::time::timeout(Signals::ECHO, echoes).await;
        signals.interrupt.recv().await;
    };
    tokio::select! {
        stopped = supervisor.stop(how) => stopped,
        () = impatient => Err(anyhow!("interrupted again: the agent will finish by itself")),
    }
}

/// Ctrl-C ends the cluster. SIGTERM is what a service manager sends to restart it.
pub(crate) struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    const ECHO: std::time::Duration = std::time::Duration::from_millis(500);

    pub(crate) fn new() -> Result<Self> {
        let interrupt = signal(SignalKind::interrupt())?;
        Ok(Self { interrupt, terminate: signal(SignalKind::terminate())? })
    }

    pub(crate) async fn next(&mut self) -> Stop {
        tokio::select! {
            _ = self.interrupt.recv() => Stop::StopPods,
            _ = self.terminate.recv() => Stop::LeavePods,
        }
    }
}
