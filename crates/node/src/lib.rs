//! The agent that runs a node's pods. Internal to Bulkhead.
//!
//! [`run`] is the whole interface. The public modules hold the logic that needs no server, and are
//! public so that it can be tested from tables.
//!
//! - `api` is the node's client. [`machine`] uses it to keep the Node and its Lease, and
//!   [`tunnel`] to let the server fetch logs and open streams.
//! - `roster` watches the node's pods, asks the [`ledger`] whether a new one fits, and keeps a
//!   worker for each. [`pod`] is that worker: a state machine, and the status that follows.
//! - A worker makes [`volumes`] and each [`container`] from the pod and its [`sources`], keeps its
//!   files in the data [`folder`] and its [`logs`] outside, and tells of it all in [`events`].
//! - [`network`] connects the pods, and gives them Services and DNS.
//! - [`eviction`] ends the pods that the node cannot afford, as the [`Settings`] say.
//! - `engine` opens the built-in runtime or a CRI socket, once [`preflight`] has passed.
//! - `process` sets up the agent's own process, from which the built-in runtime's containers inherit.
//! - `credential` takes up a renewed certificate, and notices that the node has been revoked.
//! - `clean_up` stops the pods that have no worker, and `images` removes the images that none uses.
//! - [`remains`] removes what an agent has left on the machine, for `bulkhead reset`.

mod agent;
mod api;
mod backoff;
mod clean_up;
mod confidential;
pub mod container;
mod credential;
mod engine;
pub mod events;
pub mod eviction;
pub mod folder;
mod images;
pub mod ledger;
pub mod logs;
pub mod machine;
pub mod network;
pub mod pod;
mod process;
pub mod remains;
mod roster;
mod settings;
pub mod sources;
pub mod tunnel;
pub mod volumes;

use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use self::agent::Agent;
pub use self::confidential::Confidential;
pub use self::engine::preflight;
use self::events::Recorder;
use self::folder::DataFolder;
use self::ledger::Ledger;
use self::logs::Logs;
use self::machine::registration::{self, Readiness};
use self::machine::{Machine, lease};
use self::network::Network;
use self::roster::{Directory, Roster};
pub use self::settings::Settings;
use self::sources::budget::Budget;

/// What an agent needs to know.
#[derive(Clone, Debug)]
pub struct Config {
    /// Holds the server's address and the node's certificate.
    pub kubeconfig: PathBuf,
    /// The agent's own folder, which is made if need be.
    pub data_dir: PathBuf,
    /// The name in the node's certificate.
    pub node_name: String,
    /// How to run the process that minds a container.
    pub shim: runtime::shim::Command,
    pub settings: Settings,
}

/// What becomes of the pods when the agent stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// They keep running, and the next agent adopts them.
    LeavePods,
    /// They are stopped and leave no mount, link or cgroup. The next agent finds them as after a
    /// reboot.
    StopPods,
}

/// Why the agent could not start, or could not stop its pods. Each message is one whole line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the node's kubeconfig {} cannot be used: {reason}", path.display())]
    Kubeconfig { path: PathBuf, reason: String },
    #[error("the node's data folder {} cannot be used: {cause}", path.display())]
    Folder { path: PathBuf, cause: io::Error },
    #[error("cannot keep logs in {}: {cause}; choose another --log-root", path.display())]
    Logs { path: PathBuf, cause: io::Error },
    #[error("another agent is using {}: stop it, or choose another data folder", path.display())]
    InUse { path: PathBuf },
    #[error("{0}")]
    Flags(&'static str),
    #[error(transparent)]
    Runtime(#[from] runtime::Error),
    #[error(
        "some of the pods' containers, mounts or links may remain; start and stop the node again: {0}"
    )]
    CleanUp(String),
    #[error("node {0} has been revoked, so its pods were stopped; to return, it must enrol again")]
    Revoked(String),
}

/// Runs the agent until `stop` says how to end, or the node is revoked. It needs root, and
/// outlasts any loss of the server.
pub async fn run(config: Config, stop: impl Future<Output = Stop>) -> Result<(), Error> {
    process::prepare();
    let client = api::Client::new(&config.kubeconfig).await;
    let client =
        client.map_err(|reason| Error::Kubeconfig { path: config.kubeconfig.clone(), reason })?;
    let folder = DataFolder::open(&config.data_dir).await?;
    let settings = config.settings;
    let logs = Logs::open(&settings.log_root)?;
    let log_mark = remains::places::Places::note(folder.path(), &settings).mark();
    folder.pods().unwrap_or_default().iter().for_each(|uid| logs.claim(uid, &log_mark));
    let runtime = engine::open(&folder.runtime(), config.shim, &settings).await?;
    let network = Network::open(&settings.network, &folder, &*runtime).await?;
    let (events, sending_events) = Recorder::new(client.clone(), config.node_name.clone());
    let machine = Arc::new(Machine::measure(config.node_name, folder.path(), &*runtime, &settings));
    let agent = Arc::new(Agent {
        sources: sources::Watches::new(client.clone(), settings.secret_memory),
        secret_memory: Budget::new(settings.secret_memory),
        ledger: Mutex::new(Ledger::new(machine.allocatable)),
        actions: TaskTracker::new(),
        settings,
        client,
        machine,
        folder,
        logs,
        log_mark,
        runtime,
        events,
        network,
    });

    let directory = Directory::default();
    let mut roster = Roster::new(agent.clone(), directory.clone());
    let readiness = watch::Sender::new(Readiness::default());
    let (register, registered) = watch::channel(None);
    let mut presence = pin!(
        futures::future::join4(
            registration::maintain(
                &agent.client,
                &agent.machine,
                agent.folder.volumes().id(),
                readiness.subscribe(),
                register
            ),
            lease::renew(&agent.client, &agent.machine.name, registered.clone()),
            tunnel::maintain(&agent, &directory, &readiness, registered),
            sending_events,
        )
        .then(|_| std::future::pending::<Infallible>())
    );

    let upkeep = futures::future::join4(
        eviction::relieve(&agent, &directory, &readiness),
        eviction::enforce_limits(&agent, &directory),
        images::clean_up(&agent),
        engine::tend(&agent, &readiness),
    );

    let name = &agent.machine.name;
    let (how, outcome) = tokio::select! {
        how = stop => (how, Ok(())),
        () = credential::until_revoked(&agent.client, &config.kubeconfig, name) => {
            (Stop::StopPods, Err(Error::Revoked(name.clone())))
        }
        (never, ..) = upkeep => match never {},
        never = network::run(&agent) => match never {},
        never = volumes::store::discard_released(&agent) => match never {},
        never = roster.follow(&readiness) => match never {},
        never = &mut presence => match never {},
    };
    if how == Stop::LeavePods {
        engine::close(&agent).await;
        return Ok(());
    }
    // The server hears of this if it can, but is not waited for.
    readiness.send_modify(|readiness| readiness.stopping = true);
    let stopping = stop_pods(&agent, roster, matches!(outcome, Err(Error::Revoked(_))));
    tokio::select! {
        stopped = stopping => stopped.and(outcome),
        never = presence => match never {},
    }
}

async fn stop_pods(agent: &Agent, roster: Roster, is_revoked: bool) -> Result<(), Error> {
    roster.dismiss().await;
    let forgotten = if is_revoked { clean_up::forget_pods(agent).await } else { Ok(()) };
    let stopped = clean_up::stop_everything(agent).await.and(forgotten);
    stopped.map_err(|failure| Error::CleanUp(failure.to_string()))
}
